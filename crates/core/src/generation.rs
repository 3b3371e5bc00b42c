use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{History, Limits, Step, Token, complete_text};

/// Why a text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Eos,
    Length,
    Stop,
    /// The model's context is full.
    Context,
    /// No token was left, and no token could be taken back.
    DeadEnd,
    /// The draws ran out, and going on would have kept forbidden text.
    Budget,
    Error,
}

impl Finish {
    pub const ALL: [Self; 7] =
        [Self::Eos, Self::Length, Self::Stop, Self::Context, Self::DeadEnd, Self::Budget, Self::Error];

    pub fn name(self) -> &'static str {
        ["eos", "length", "stop", "context", "dead_end", "budget", "error"][self as usize]
    }
}

/// Text taken back. `from` and `to` are the history's length, prompt included, before and after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    /// The strategy that asked, or `dead_end`.
    pub by: String,
    pub from: usize,
    pub to: usize,
    pub discarded: String,
    /// The bytes of output that came before the cut.
    pub offset: usize,
}

/// One draw, as the model saw it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drawn {
    pub position: usize,
    pub token: Token,
    pub log_probability: f32,
    pub entropy: f32,
    pub kept: bool,
}

impl Drawn {
    pub(crate) fn new(position: usize, step: &Step) -> Self {
        let (log_probability, entropy) =
            (step.model.log_probability(step.token) as f32, step.model.entropy() as f32);
        Self { position, token: step.token, log_probability, entropy, kept: true }
    }
}

/// A finished text, and what it cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub text: String,
    /// The kept tokens, without end-of-sequence.
    pub tokens: Vec<Token>,
    pub finish: Finish,
    /// Every draw, discarded ones and end-of-sequence too.
    pub drawn: usize,
    /// Kept tokens that completed a match which could not be rewound.
    pub let_through: usize,
    pub rewinds: Vec<Rewind>,
    /// The offsets in `text` where the model's best token would have continued a word, but a penalty
    /// or a ban fell on it and another was taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mid_word_edits: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<Drawn>,
}

impl Generation {
    /// A text that cost nothing.
    pub fn of(text: String, tokens: Vec<Token>, finish: Finish) -> Self {
        let (drawn, let_through, rewinds, mid_word_edits, error, trace) = Default::default();
        Self { text, tokens, finish, drawn, let_through, rewinds, mid_word_edits, error, trace }
    }

    /// The text of a history that ended, at no cost yet.
    pub(crate) fn new(history: &History, finish: Finish, limits: &Limits) -> Self {
        let start = history.prompt_len();
        let (end, len) = match (finish, limits.stop_offset(history)) {
            (Finish::Stop, Some(stop)) => {
                let holder = history.position(stop);
                (stop, holder + usize::from(history.offset(holder) < stop))
            }
            _ => (history.text().len(), history.len() - usize::from(finish == Finish::Eos)),
        };
        let text = complete_text(&history.text()[history.offset(start)..end]).to_str_lossy().into_owned();
        Self::of(text, history.tokens()[start..len].to_vec(), finish)
    }

    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::of(String::new(), Vec::new(), Finish::Error) }
    }
}
