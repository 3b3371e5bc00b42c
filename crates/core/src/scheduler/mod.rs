//! Continuous batching: many jobs share each pass of the model, and each rewinds on its own.

mod budget;
mod exchange;
mod pass;
mod queue;
mod rehearsal;
mod slot;

pub(crate) use queue::drive;
pub use queue::{Batching, Finished, Scheduler, generate};
