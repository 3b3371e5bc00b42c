//! What happens after a match: where the text goes back to, and what changes there.

mod cut;
mod decision;
mod ledger;
mod repair;

pub use cut::Cut;
pub(crate) use decision::{Decider, Decision, Detector};
pub(crate) use ledger::{Ban, Ledger};
pub(crate) use repair::AfterRewind;
pub use repair::{Repair, Site};
