use std::sync::Arc;

use crate::beam::Beams;
use crate::controller::Controller;
use crate::{Draw, Generation, History, Job, Logits, Narrowing, Rewind, Shortlist, Vocabulary};

/// A text in the making.
#[derive(Clone, Copy, Default)]
pub struct Progress<'a> {
    /// The output kept so far. Its last character may be unfinished.
    pub text: &'a [u8],
    pub tokens: usize,
    /// How many of its bytes are final, and so safe to stream.
    pub settled: usize,
    pub rewinds: &'a [Rewind],
}

/// Turns logits into one text. This is all that the scheduler knows of a job.
pub(crate) trait Decoder: Send + Sync {
    /// The histories that need logits next. There are none once the text has ended.
    fn histories(&self) -> Vec<&History>;
    /// Takes the logits after each of those histories.
    fn step(&mut self, logits: &[Logits]);

    /// For logits on a device: how little of them the next step can do with. `None` is whole rows.
    fn narrowing(&mut self) -> Option<Narrowing> {
        None
    }

    /// Takes the answer to `narrowing`, instead of a whole row.
    fn step_narrowed(&mut self, logits: &Logits, _: Shortlist) {
        self.step(std::slice::from_ref(logits));
    }

    fn progress(&self) -> Progress<'_>;
    fn into_generation(self: Box<Self>) -> Generation;
}

pub(crate) fn decoder(job: Job, vocabulary: &Arc<Vocabulary>, context: usize) -> Box<dyn Decoder> {
    match job.chain.draw() {
        Draw::Sample | Draw::Best => Box::new(Controller::new(job, vocabulary, context)),
        Draw::Beams { width, length_penalty } => {
            Box::new(Beams::new(job, vocabulary, context, width, length_penalty))
        }
    }
}

/// Stands in for a job that failed before it began.
pub(crate) struct Unstarted;

impl Decoder for Unstarted {
    fn histories(&self) -> Vec<&History> {
        Vec::new()
    }

    fn step(&mut self, _: &[Logits]) {}

    fn progress(&self) -> Progress<'_> {
        Progress::default()
    }

    fn into_generation(self: Box<Self>) -> Generation {
        Generation::failed("it never began")
    }
}
