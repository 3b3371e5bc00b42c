//! The choice of the next token, once the chain has shaped it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::branch::Shared;
use super::shortlist::Shortlisted;
use crate::model::no_whole_rows;
use crate::sampling::{Candidates, Distribution, Logits, Mask, TopTokens};
use crate::strategy::Step;
use crate::text::{History, Token};

/// What a model predicted for a branch's next token, and what the chain left of that.
pub struct Next {
    pub(super) shared: Arc<Shared>,
    pub(super) prediction: Prediction,
    pub(super) candidates: Candidates<'static>,
    pub(super) notes: Notes,
}

/// What shaping the candidates leaves for after the draw.
#[derive(Default)]
pub(super) struct Notes {
    /// The candidates as they reached each link that asked for them.
    pub own_inputs: Vec<(usize, Candidates<'static>)>,
    /// The masks that were not applied, since their repair has yet to learn them here.
    pub open_masks: Vec<Mask>,
}

impl Notes {
    pub fn own_input(&mut self, link: usize) -> Option<Distribution<'_>> {
        self.own_inputs.iter_mut().find(|(index, _)| *index == link).map(|(_, input)| input.distribution())
    }

    /// The probability of the tokens not taken that the open masks allow, if there are any such masks.
    pub fn allowed_others(&self, step: &Step) -> Option<f64> {
        if self.open_masks.is_empty() {
            return None;
        }
        let counts = |token| token != step.token && self.open_masks.iter().all(|mask| mask.allows(token));
        let normaliser = step.chain.log_normaliser();
        let others = step.chain.iter().filter(|&(token, _)| counts(token));
        Some(others.map(|(_, logit)| (f64::from(logit) - normaliser).exp()).sum())
    }
}

pub(super) enum Prediction {
    Whole(Logits),
    Shortlisted(Shortlisted),
    /// From a server. Unless it `has_candidates`, only the chain's edits are known, and not what they left.
    Served {
        top: Option<TopTokens>,
        has_candidates: bool,
    },
}

/// The logits that a server keeps to itself. Reading them fails the text.
struct Withheld;

impl Deref for Withheld {
    type Target = Logits;

    fn deref(&self) -> &Logits {
        no_whole_rows().fail_text()
    }
}

impl Next {
    /// What the chain left. A search may edit it further before it takes a token.
    pub fn candidates(&mut self) -> &mut Candidates<'static> {
        &mut self.candidates
    }

    /// What the model predicted.
    pub fn model(&self) -> Distribution<'_> {
        match &self.prediction {
            Prediction::Whole(logits) => Distribution::new(logits),
            Prediction::Shortlisted(shortlisted) => shortlisted.model(),
            Prediction::Served { top, .. } => Distribution::deferred(&Withheld, &[]).with_top(top.as_ref()),
        }
    }

    /// The `count` best candidates with their logits, best first. Ties go to the lower id. It counts as one draw.
    pub fn best(&self, count: usize) -> Vec<(Token, f32)> {
        self.shared.draws.fetch_add(1, Relaxed);
        let mut kept = self.candidates.clone();
        kept.keep_best(count);
        let mut best: Vec<_> = kept.distribution().iter().collect();
        best.sort_by(|a, b| b.1.total_cmp(&a.1));
        best
    }

    /// Whether an edit kept the model from going on with a word, so that `taken` comes next instead.
    pub(super) fn overrules_word(&self, history: &History, taken: Token) -> bool {
        let is_overruled = |favourite: Token| favourite != taken && history.is_mid_word(favourite);
        let was_edited =
            |favourite| is_overruled(favourite) && self.candidates.edited().any(|token| token == favourite);
        match &self.prediction {
            Prediction::Whole(logits) => {
                // Finding the favourite takes a pass over the row, so the edited tokens are looked at first.
                let rivals = self
                    .candidates
                    .edited()
                    .filter(|&token| logits[token as usize] >= logits[taken as usize]);
                let suspects: Vec<Token> = rivals.filter(|&token| is_overruled(token)).collect();
                !suspects.is_empty()
                    && Distribution::new(logits).best().is_some_and(|best| suspects.contains(&best))
            }
            Prediction::Shortlisted(shortlisted) => was_edited(shortlisted.favourite),
            Prediction::Served { top, .. } => {
                top.as_ref().and_then(|top| top.listed().first()).is_some_and(|best| was_edited(best.0))
            }
        }
    }

    /// Shows `hear` the step that takes `token`.
    pub(super) fn with_step(&mut self, token: Token, hear: impl FnOnce(&Step, &mut Notes)) {
        let hear = |model: &Distribution, chain: &Distribution| {
            hear(&Step { token, model, chain, own_input: None }, &mut self.notes);
        };
        match &self.prediction {
            Prediction::Whole(logits) => hear(&Distribution::new(logits), &self.candidates.distribution()),
            Prediction::Shortlisted(shortlisted) => {
                shortlisted.with_distributions(&mut self.candidates, hear)
            }
            Prediction::Served { top, has_candidates } => {
                let withheld = || Distribution::deferred(&Withheld, &[]);
                let chain = if *has_candidates { self.candidates.distribution() } else { withheld() };
                hear(&withheld().with_top(top.as_ref()), &chain);
            }
        }
    }
}
