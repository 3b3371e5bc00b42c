//! What the engine asks of a language model, and the table model, which needs no weights.

mod definition;
mod device;
mod erased;
mod hidden;
mod second;
mod server;
mod stream;
mod table;

pub use definition::{Capacity, Extend, Extended, Model, Precision, Provenance};
pub use definition::{Request, Response, read_logits};
pub(crate) use device::unanswered;
pub use device::{Answer, Answers, DeviceRow, DeviceRows, Listed, Question, Row, Shortlist};
pub use erased::AnyModel;
pub(crate) use erased::{AnySnapshot, DynModel};
pub use hidden::{HiddenState, HiddenStates};
pub use second::SecondModel;
pub(crate) use server::no_whole_rows;
pub use server::{Abilities, Continuation, Seat, Served, Server, ServerModel};
pub use stream::Sink;
pub(crate) use stream::{Stream, Streams};
pub use table::TableModel;
pub(crate) use table::vocabulary_of;
