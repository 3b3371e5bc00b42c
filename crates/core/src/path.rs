use std::cell::Cell;
use std::ops::{Deref, Range};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dice::Dice;
use crate::{Finish, History, Limits};

/// Which earlier text counts: `all`, `output`, or the name of a field of the prompt's template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
pub enum Scope {
    #[default]
    All,
    Output,
    Field(String),
}

impl From<String> for Scope {
    fn from(name: String) -> Self {
        match name.as_str() {
            "all" => Self::All,
            "output" => Self::Output,
            _ => Self::Field(name),
        }
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::All => "all".to_owned(),
            Scope::Output => "output".to_owned(),
            Scope::Field(name) => name,
        }
    }
}

/// What the controller knows about this moment, beyond the text.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub dice: &'a Dice,
    /// By position, how often a rewind landed there.
    pub retries: &'a [u32],
    /// By link: where its rewinds landed.
    pub landings: &'a [Vec<usize>],
    pub ending: Option<Finish>,
    pub can_look_further: bool,
}

impl<'a> Moment<'a> {
    /// In the middle of a text that has never been rewound.
    pub fn plain(dice: &'a Dice) -> Self {
        Self { dice, retries: &[], landings: &[], ending: None, can_look_further: false }
    }
}

/// A strategy's read-only view of the text so far. It has all the methods of [`History`].
pub struct Path<'a> {
    history: &'a History,
    limits: &'a Limits,
    moment: Moment<'a>,
    link: usize,
    coin: u64,
    tosses: Cell<u64>,
}

impl<'a> Path<'a> {
    pub(crate) fn new(
        history: &'a History,
        limits: &'a Limits,
        moment: Moment<'a>,
        link: usize,
        coin: u64,
    ) -> Self {
        Self { history, limits, moment, link, coin, tosses: Cell::new(0) }
    }

    /// Whether the newest token ends the text, unless a rewind takes it back.
    pub fn is_ending(&self) -> bool {
        self.moment.ending.is_some()
    }

    /// Why it does. Past `max_tokens` that stays `Length`, until the text would have ended by itself.
    pub fn ending(&self) -> Option<Finish> {
        self.moment.ending
    }

    /// The offset where the text would end for a stop string: one that is complete, or else only begun.
    pub fn stop_start(&self) -> Option<usize> {
        let begun = self.limits.held_back(self.output_text());
        self.limits.stop_offset(self).or((begun > 0).then(|| self.text().len() - begun))
    }

    /// Whether the text could end by itself, with end-of-sequence or a stop string.
    pub fn can_end(&self) -> bool {
        let has_eos = !self.limits.ban_eos && !self.vocabulary().end_tokens().is_empty();
        has_eos || !self.limits.stop.is_empty()
    }

    /// Whether the text is at or past `max_tokens`, and an undecided strategy would get another token.
    pub fn can_look_further(&self) -> bool {
        self.moment.can_look_further
    }

    /// Where this strategy's last rewind landed, of those that no other has since gone back beyond.
    pub fn last_rewind(&self) -> Option<usize> {
        self.moment.landings.get(self.link)?.last().copied()
    }

    /// How often a rewind has landed on `position`.
    pub fn retries(&self, position: usize) -> u32 {
        self.moment.retries.get(position).copied().unwrap_or(0)
    }

    /// True with the given probability. The coin is this strategy's own, and disturbs no draw.
    pub fn coin(&self, probability: f64) -> bool {
        self.moment.dice.toss([self.coin, self.tosses.replace(self.tosses.get() + 1)], probability)
    }

    /// The positions that count as earlier text.
    pub fn scope(&self, scope: &Scope) -> Range<usize> {
        match scope {
            Scope::All => 0..self.len(),
            Scope::Output => self.prompt_len()..self.len(),
            Scope::Field(name) => self.prompt().field(name).unwrap_or(0..0),
        }
    }
}

impl Deref for Path<'_> {
    type Target = History;

    #[inline]
    fn deref(&self) -> &History {
        self.history
    }
}
