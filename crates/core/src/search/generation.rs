//! A finished text, and a glimpse of one in the making.

use std::sync::atomic::Ordering::Relaxed;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::Branch;
use crate::strategy::{Finish, Limits, Step};
use crate::text::{History, Token, complete_text};

/// Text taken back. `from` and `to` are the history's length, prompt included, before and after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    /// The strategy that asked, or `dead_end`.
    pub by: String,
    /// The length before.
    pub from: usize,
    /// The length after.
    pub to: usize,
    /// The text between them.
    pub discarded: String,
    /// The tokens between them. Records of format 1 lack these.
    #[serde(default)]
    pub tokens: Vec<Token>,
    /// The bytes of output that came before the cut.
    pub offset: usize,
}

/// One draw, as the model saw it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drawn {
    /// Its position, counted from the start of the prompt.
    pub position: usize,
    /// The token drawn.
    pub token: Token,
    /// The model's log-probability of it, in nats.
    pub log_probability: f32,
    /// The entropy of the model's prediction, in nats.
    pub entropy: f32,
    /// Whether it is in the final text.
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
    /// The output, without the prompt or a stop string.
    pub text: String,
    /// The kept tokens, without end-of-sequence.
    pub tokens: Vec<Token>,
    /// Why it ended.
    pub finish: Finish,
    /// Every draw, discarded ones and end-of-sequence too.
    pub drawn: usize,
    /// The rows of logits that it asked the models for, however many were shared, drafted or cached.
    #[serde(default)]
    pub rows: usize,
    /// Kept tokens that completed a match which could not be rewound.
    pub let_through: usize,
    /// Oldest first.
    pub rewinds: Vec<Rewind>,
    /// The offsets in `text` where the model's best token would have continued a word, but a penalty
    /// or a ban fell on it and another was taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mid_word_edits: Vec<usize>,
    /// The indices in `tokens` of those that a repair wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inserted: Vec<usize>,
    /// If the model thought: how many of `tokens` that took, with the marks around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking_tokens: Option<usize>,
    /// If the model thought: whether the thinking ended, and more than white space followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered: Option<bool>,
    /// What went wrong, if `finish` is `error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Every draw, if the job asked for a trace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<Drawn>,
}

/// A text in the making.
#[derive(Clone, Copy, Default)]
pub struct Progress<'a> {
    /// The output kept so far. Its last character may be unfinished.
    pub text: &'a [u8],
    /// How many tokens that is.
    pub tokens: usize,
    /// How many of its bytes are final, and so safe to stream.
    pub settled: usize,
    /// Oldest first.
    pub rewinds: &'a [Rewind],
}

impl Default for Generation {
    fn default() -> Self {
        Self::of(String::new(), Vec::new(), Finish::Length)
    }
}

impl Generation {
    /// A text that cost nothing.
    pub fn of(text: String, tokens: Vec<Token>, finish: Finish) -> Self {
        Self {
            text,
            tokens,
            finish,
            drawn: 0,
            rows: 0,
            let_through: 0,
            rewinds: Vec::new(),
            mid_word_edits: Vec::new(),
            inserted: Vec::new(),
            thinking_tokens: None,
            answered: None,
            error: None,
            trace: Vec::new(),
        }
    }

    /// The text of a history that ended, at no cost yet.
    fn of_history(history: &History, finish: Finish, limits: &Limits) -> Self {
        let start = history.prompt_len();
        let (end, len) = match (finish, limits.stop_offset(history)) {
            (Finish::Stop, Some(stop)) => {
                // The token in which the stop string begins stays if it also holds text from before it.
                let holder = history.position(stop);
                (stop, holder + usize::from(history.offset(holder) < stop))
            }
            _ => (history.text().len(), history.len() - usize::from(finish == Finish::Eos)),
        };
        let text = complete_text(&history.text()[history.offset(start)..end]).to_str_lossy().into_owned();
        let thinking = history.thinking();
        let answer_start = thinking.opened().map(|_| thinking.closed().map_or(len, |closed| closed.min(len)));
        let has_answer = |position| !history.text()[history.offset(position).min(end)..end].trim().is_empty();
        Self {
            thinking_tokens: answer_start.map(|position| position - start),
            answered: answer_start.map(has_answer),
            ..Self::of(text, history.tokens()[start..len].to_vec(), finish)
        }
    }

    /// An empty text that ended in `error`.
    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::of(String::new(), Vec::new(), Finish::Error) }
    }
}

impl Branch {
    /// The text, with all that its job has cost. One that has not ended is stopped.
    pub(crate) fn into_generation(mut self) -> Generation {
        self.stop();
        self.generation(self.finish.expect("it has been stopped"))
    }

    pub(crate) fn generation(&self, finish: Finish) -> Generation {
        let mut generation = Generation {
            drawn: self.shared.draws.load(Relaxed),
            rows: self.shared.rows.load(Relaxed),
            rewinds: self.rewinds.iter().map(|rewind| Rewind::clone(rewind)).collect(),
            trace: self.trace.iter().copied().collect(),
            ..Generation::of_history(&self.history, finish, self.limits())
        };
        let start = self.prompt_len();
        for (index, record) in self.records().enumerate() {
            generation.let_through += usize::from(record.is_let_through);
            if record.is_mid_word_edit {
                generation.mid_word_edits.push(self.text_of(start..start + index).len());
            }
            if record.is_inserted && index < generation.tokens.len() {
                generation.inserted.push(index);
            }
        }
        generation
    }
}
