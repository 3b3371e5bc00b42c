use std::sync::Arc;

use bstr::ByteSlice;

use crate::dice::Dice;
use crate::{Candidates, Chain, Finish, History, Prompt, Result, Vocabulary, require};

/// When a text ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// Kept tokens. Discarded ones are refunded.
    pub max_tokens: usize,
    /// The draws after which nothing rewinds any more.
    pub max_draws: usize,
    /// The text ends just before the first of these.
    pub stop: Vec<String>,
    /// Never draw end-of-sequence, for texts of one length.
    pub ban_eos: bool,
}

impl Limits {
    pub fn new(max_tokens: usize) -> Self {
        let max_draws = max_tokens.saturating_mul(8).saturating_add(64);
        Self { max_tokens, max_draws, stop: Vec::new(), ban_eos: false }
    }

    pub fn check(&self) -> Result<()> {
        require!(
            self.stop.iter().all(|stop| !stop.is_empty()),
            "an empty `stop` would end every text at once"
        );
        Ok(())
    }

    pub(crate) fn apply_bans(&self, vocabulary: &Vocabulary, next: &mut Candidates) {
        let end_tokens = if self.ban_eos { vocabulary.end_tokens() } else { &[] };
        for &token in end_tokens.iter().chain(vocabulary.suppressed()) {
            next.ban(token);
        }
    }

    /// Why the text ends with its newest token, if it does.
    pub(crate) fn ending(&self, history: &History, context: usize) -> Option<Finish> {
        match history.output() {
            [.., last] if history.vocabulary().is_end(*last) => Some(Finish::Eos),
            _ if self.stop_offset(history).is_some() => Some(Finish::Stop),
            output if output.len() >= self.max_tokens => Some(Finish::Length),
            _ => (history.len() >= context).then_some(Finish::Context),
        }
    }

    /// Where in the text a stop string begins, if the newest token completed one.
    pub(crate) fn stop_offset(&self, history: &History) -> Option<usize> {
        let (output, newest) = (history.offset(history.prompt_len()), history.offset(history.len() - 1));
        let find = |stop: &String| {
            let from = (newest + 1).saturating_sub(stop.len()).max(output);
            history.text()[from..].find(stop).map(|at| from + at)
        };
        self.stop.iter().filter_map(find).min()
    }

    /// How many bytes at the end of `text` could be the beginning of a stop string.
    pub(crate) fn held_back(&self, text: &[u8]) -> usize {
        let begun = |stop: &String| (1..stop.len()).rfind(|&len| text.ends_with(&stop.as_bytes()[..len]));
        self.stop.iter().filter_map(begun).max().unwrap_or(0)
    }
}

/// One text to generate.
#[derive(Clone)]
pub struct Job {
    pub prompt: Arc<Prompt>,
    pub chain: Arc<Chain>,
    pub limits: Limits,
    pub seed: u64,
    /// How many times this prompt has come before, so that a duplicate draws differently.
    pub occurrence: u64,
    /// Record every draw.
    pub trace: bool,
}

impl Job {
    pub fn new(prompt: impl Into<Arc<Prompt>>, chain: impl Into<Arc<Chain>>, limits: Limits) -> Self {
        Self { prompt: prompt.into(), chain: chain.into(), limits, seed: 0, occurrence: 0, trace: false }
    }

    pub(crate) fn begin(&self, vocabulary: &Arc<Vocabulary>) -> (History, Dice) {
        let history = History::new(vocabulary.clone(), self.prompt.clone());
        let dice = Dice::new(self.seed, history.key(), self.occurrence);
        (history, dice)
    }
}
