use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::decoder::Decoder;
use crate::{Cache, Error, Logits, Result, Shortlist, failure, scan};

/// A job in the scheduler.
pub struct Slot<S, T> {
    pub tag: T,
    pub decoder: Box<dyn Decoder>,
    pub cache: Cache<S>,
    /// The most tokens that a history can reach, and the bytes of cache set aside for that.
    pub longest: usize,
    pub reserved: usize,
    pub rewinds: bool,
    /// A device's answer, for the next step.
    pub shortlist: Option<Shortlist>,
    /// Whether a device is working on such an answer.
    pub is_waiting: bool,
    pub error: Option<Error>,
}

/// A fault in someone's new strategy must not cost the other jobs.
pub fn contained<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        failure!("a strategy panicked: {}", message.unwrap_or("no message"))
    })
}

impl<S: Clone, T> Slot<S, T> {
    pub fn is_done(&self) -> bool {
        self.error.is_some() || self.decoder.histories().is_empty()
    }

    /// The logits for its next step, if it has one and they have been computed.
    pub fn rows(&self) -> Option<Vec<Logits>> {
        let rows = self.decoder.histories().into_iter().map(|history| self.cache.logits(history));
        (!self.is_done() && !self.is_waiting).then(|| rows.collect())?
    }

    /// Steps for as long as the logits are at hand.
    pub fn decode(&mut self) {
        while let Some(rows) = self.rows() {
            let stepped = match self.shortlist.take() {
                Some(shortlist) if scan::all_valid(&[shortlist.favourite.1]) => {
                    contained(|| self.decoder.step_narrowed(&rows[0], shortlist))
                }
                None if !rows.iter().all(Logits::is_here) => return,
                None if rows.iter().all(|row| scan::all_valid(row)) => contained(|| self.decoder.step(&rows)),
                _ => Err(failure!("the model gave a logit that is NaN or infinite")),
            };
            self.error = stepped.err();
        }
    }
}
