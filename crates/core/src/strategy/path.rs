//! A strategy's read-only view of a branch.

use std::cell::Cell;
use std::ops::{Deref, Range};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Finish, Landings, Limits, TokenRecord};
use crate::model::HiddenStates;
use crate::sampling::{Distribution, Logits, Rng};
use crate::text::{History, Token};

/// Which earlier text counts: `all`, `output`, or the name of a field of the prompt's template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
pub enum Scope {
    /// The prompt and the output.
    #[default]
    All,
    /// The output alone.
    Output,
    /// One field of the prompt's template.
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

/// What the models gave for the text so far, beyond the first one's logits.
#[derive(Default)]
pub(crate) struct Inputs {
    pub hidden_states: Option<HiddenStates>,
    pub second_logits: Vec<(String, Logits)>,
}

/// What the paths of all a chain's links have in common.
#[derive(Clone, Copy)]
pub(crate) struct BranchView<'a> {
    pub history: &'a History,
    pub records: &'a imbl::Vector<TokenRecord>,
    pub limits: &'a Limits,
    pub rng: &'a Rng,
    pub landings: &'a Landings,
    pub frontier: usize,
    pub ending: Option<Finish>,
    pub can_look_further: bool,
    pub inputs: Option<&'a Inputs>,
}

impl BranchView<'_> {
    /// The earliest position that a cut can go back to: it never reopens finished thinking.
    pub fn earliest_cut(&self) -> usize {
        self.frontier.max(self.history.phase_start(self.history.len() - 1))
    }
}

/// Each place where a link's code runs tosses its own coins.
#[derive(Clone, Copy)]
pub(crate) enum Hook {
    Start,
    Adjust,
    Accept,
    Probability,
    RepairPosition,
    Cut,
    Repair,
    RepairAdjust,
}

impl Hook {
    /// The name of its coin, and the number of its first toss. Changing these would change texts.
    fn coin(self) -> (u64, u64) {
        match self {
            Self::Start => (0, 0),
            Self::Adjust => (1, 0),
            Self::Accept => (2, 0),
            Self::Probability => (3, 0),
            Self::RepairPosition => (3, 1),
            Self::Cut => (4, 0),
            Self::Repair => (5, 0),
            Self::RepairAdjust => (6, 0),
        }
    }
}

/// A read-only view of the text so far, for strategies, cuts and repairs. It has all the methods of [`History`].
pub struct Path<'a> {
    view: BranchView<'a>,
    link: usize,
    coin: u64,
    tosses: Cell<u64>,
    output_start: usize,
}

impl<'a> Path<'a> {
    pub(crate) fn new(view: BranchView<'a>, link: usize, link_coin: u64, hook: Hook) -> Self {
        let (coin, tosses) = hook.coin();
        Self {
            view,
            link,
            coin: link_coin ^ coin,
            tosses: Cell::new(tosses),
            output_start: view.history.prompt_len(),
        }
    }

    /// The same view, in which all before `position` counts as prompt.
    pub(crate) fn with_output_from(&self, position: usize) -> Self {
        Self { output_start: position, tosses: self.tosses.clone(), ..*self }
    }

    /// The position of the output's first token. To a strategy held to the answer, the thinking is part of the prompt.
    pub fn prompt_len(&self) -> usize {
        self.output_start
    }

    /// The tokens from there on.
    pub fn output(&self) -> &'a [Token] {
        &self.view.history.tokens()[self.output_start..]
    }

    /// Their bytes.
    pub fn output_text(&self) -> &'a [u8] {
        self.view.history.text_of(self.output_start..self.len())
    }

    /// What was noted of the token at `position`, which must be in the output.
    pub fn record(&self, position: usize) -> &'a TokenRecord {
        let index =
            position.checked_sub(self.view.history.prompt_len()).expect("the prompt's tokens have no record");
        &self.view.records[index]
    }

    /// The earliest position that can still be taken back. The text before it is final.
    pub fn frontier(&self) -> usize {
        self.view.earliest_cut()
    }

    /// In `adjust`, the hidden state of every token so far. The strategy's `needs` must ask for them.
    pub fn hidden_states(&self) -> &'a HiddenStates {
        let states = self.view.inputs.and_then(|inputs| inputs.hidden_states.as_ref());
        states.expect("hidden states are for `adjust`, in a strategy whose `needs` ask for them")
    }

    /// In `adjust`, a second model's logits for the next token. The strategy's `needs` must name it.
    pub fn logits_of(&self, model: &str) -> &'a [f32] {
        let mut rows = self.view.inputs.into_iter().flat_map(|inputs| &inputs.second_logits);
        let row = rows.find(|(name, _)| name == model);
        &row.expect("a second model is for `adjust`, in a strategy whose `needs` name it").1
    }

    /// Whether the newest token ends the text, unless a rewind takes it back.
    pub fn is_ending(&self) -> bool {
        self.view.ending.is_some()
    }

    /// Why it does. Past `max_tokens` that stays `Length`, until the text would have ended by itself.
    pub fn ending(&self) -> Option<Finish> {
        self.view.ending
    }

    /// The offset where the text would end for a stop string: one that is complete, or else only begun.
    pub fn stop_start(&self) -> Option<usize> {
        let begun = self.view.limits.held_back(self.output_text());
        self.view.limits.stop_offset(self).or((begun > 0).then(|| self.text().len() - begun))
    }

    /// Whether the text could end by itself, with end-of-sequence or a stop string.
    pub fn can_end(&self) -> bool {
        let has_eos = !self.view.limits.ban_eos && !self.vocabulary().end_tokens().is_empty();
        has_eos || !self.view.limits.stop.is_empty()
    }

    /// Whether the text is at or past `max_tokens`, and an undecided strategy would get another token.
    pub fn can_look_further(&self) -> bool {
        self.view.can_look_further
    }

    /// Where this strategy's last rewind landed, of those that no other has since gone back beyond.
    pub fn last_rewind(&self) -> Option<usize> {
        self.view.landings.last(self.link)
    }

    /// How often a rewind has landed on `position`.
    pub fn retries(&self, position: usize) -> u32 {
        self.view.landings.count(position)
    }

    /// True with the given probability. The coin is this strategy's own, and disturbs no draw.
    pub fn coin(&self, probability: f64) -> bool {
        self.view.rng.toss(self.next_coin(), probability)
    }

    /// A token drawn from `distribution` with noise of this strategy's own, unless it has none.
    pub fn sample(&self, distribution: &Distribution) -> Option<Token> {
        self.view.rng.sample(self.next_coin(), distribution)
    }

    fn next_coin(&self) -> [u64; 2] {
        let toss = self.tosses.get();
        self.tosses.set(toss + 1);
        [self.coin, toss]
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
        self.view.history
    }
}
