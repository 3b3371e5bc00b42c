//! Growing texts: the branch, its one step, and the searches that are written on it.

mod branch;
mod cache;
mod chain;
mod controller;
mod definition;
mod generation;
mod job;
mod lease;
mod mailbox;
mod next;
mod reading;
mod score;
mod served;
mod shaping;
mod shortlist;
mod step;

pub use branch::Branch;
pub use cache::Cache;
pub(crate) use cache::Computed;
pub use chain::{Chain, Link};
pub use definition::{Completion, Search};
pub use generation::{Drawn, Generation, Progress, Rewind};
pub use job::Job;
pub(crate) use lease::Leases;
pub(crate) use mailbox::{Mailbox, PendingQuestion, PendingRead, Shown};
pub use next::Next;
pub(crate) use reading::{FIRST_MODEL, MOST_AHEAD};
pub use score::{Score, scores};
