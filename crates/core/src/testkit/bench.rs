//! A branch that is fed logits by hand, for tests and benchmarks.

use std::sync::Arc;

use crate::sampling::Logits;
use crate::search::{Branch, Cache, Chain, Job, Next};
use crate::strategy::{Inputs, Limits, Match};
use crate::text::{Prompt, Token, Vocabulary};

/// Takes a chain's steps with no model, and reports its matches instead of rewinding.
pub struct Bench(Branch);

impl Bench {
    /// At the end of `prompt`, in a text with no limit.
    pub fn new(vocabulary: &Arc<Vocabulary>, chain: impl Into<Arc<Chain>>, prompt: Prompt) -> Self {
        let job = Job::new(prompt, chain, Limits::new(usize::MAX));
        Self(Branch::new(job, vocabulary, usize::MAX, Cache::default(), None))
    }

    /// What the chain leaves of `logits`.
    pub fn next(&self, logits: Logits) -> Next {
        self.0.shaped(logits, &Inputs::default())
    }

    /// As [`Branch::draw`].
    pub fn draw(&self, next: &mut Next) -> Option<Token> {
        self.0.draw(next)
    }

    /// Appends `token`, as if drawn from `next`, and returns the matches that it completes.
    pub fn push(&mut self, next: &mut Next, token: Token) -> Vec<Match> {
        self.0.reopen();
        self.0.push(next, token);
        self.0.matches().iter().map(|(_, found)| found.clone()).collect()
    }
}
