//! When and why a text ends.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::require;
use crate::text::{History, partial_match_len};

/// Why a text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// End-of-sequence was drawn.
    Eos,
    /// It has `max_tokens` tokens.
    Length,
    /// A stop string was completed.
    Stop,
    /// The model's context is full.
    Context,
    /// No token was left, and no token could be taken back.
    DeadEnd,
    /// The draws ran out, and going on would have kept forbidden text.
    Budget,
    /// A repair or a search ended it.
    Cut,
    /// The model or a strategy failed.
    Error,
}

impl Finish {
    /// As records write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Eos => "eos",
            Self::Length => "length",
            Self::Stop => "stop",
            Self::Context => "context",
            Self::DeadEnd => "dead_end",
            Self::Budget => "budget",
            Self::Cut => "cut",
            Self::Error => "error",
        }
    }
}

/// When a text ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// Kept tokens. Discarded ones are refunded.
    pub max_tokens: usize,
    /// The draws after which nothing rewinds any more.
    pub max_draws: usize,
    /// The text ends just before the first of these.
    pub stop: Vec<String>,
    /// Never draw end-of-sequence, for texts of one length, unless a mask allows nothing else.
    pub ban_eos: bool,
}

impl Limits {
    /// With the default budget of draws, and no stop strings.
    pub fn new(max_tokens: usize) -> Self {
        let max_draws = max_tokens.saturating_mul(8).saturating_add(64);
        Self { max_tokens, max_draws, stop: Vec::new(), ban_eos: false }
    }

    /// Refuses limits that make no sense.
    pub fn check(&self) -> Result<()> {
        require!(
            self.stop.iter().all(|stop| !stop.is_empty()),
            "an empty `stop` would end every text at once"
        );
        Ok(())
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
        self.stop.iter().filter_map(|stop| partial_match_len(text, stop.as_bytes())).max().unwrap_or(0)
    }
}
