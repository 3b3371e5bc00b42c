//! What a chain orders from a server for one token, or why it cannot.
//!
//! For `dry, temperature:0.6, top_k:20` the order is DRY's penalties as biases, and both filters. That is the
//! whole step. With `xtc` after them the order is the same, but only a guess: the chain is run here, on the
//! top tokens, which have to hold the twenty that `top_k` keeps.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};
use crate::model::{Abilities, no_whole_rows};
use crate::sampling::{Candidates, Sampler};
use crate::search::Branch;
use crate::strategy::{Draw, Inputs, Measures};

/// The fewest top tokens that are asked for. With more, edits less often leave the draw undecided.
pub const LEAST_TOP_TOKENS: usize = 20;

/// What a dry run shows of one step, whatever the server.
pub struct DryRun {
    /// The step's biases and its first filters. Top tokens have to decide these.
    pub start: Sampler,
    /// Whether something goes on to read or edit what those leave.
    pub needs_candidates: bool,
    /// No logits, but the step's edits.
    pub edits: Candidates<'static>,
}

pub struct Order {
    pub step: DryRun,
    /// As much of the step as the server can do, and whether that is all of it.
    pub sampler: Sampler,
    pub is_whole_step: bool,
    /// Whether a token is of no use without top tokens, and how many to ask for.
    pub needs_top_tokens: bool,
    pub top_tokens: usize,
}

impl DryRun {
    fn new(branch: &Branch, inputs: &Inputs, measures: Measures) -> Result<Self> {
        if !branch.masks().is_empty() || branch.chain().search.normalises_logits() {
            return Err(no_whole_rows());
        }
        let mut edits = Candidates::recording();
        // A strategy that cannot bear a dry run has read the logits.
        if catch_unwind(AssertUnwindSafe(|| branch.shape(&mut edits, inputs, |_, _| {}))).is_err() {
            edits.distribution();
        }
        if let Some(token) = branch.ledger.skipped {
            edits.ban(token);
        }
        let Some((mut start, is_all)) = edits.recorded() else {
            let reason = "it divides logits, and gets only log-probabilities; subtract a penalty instead";
            return Err(Error::Unservable(reason.to_owned()));
        };
        let needs_candidates =
            !is_all || measures.intersects(Measures::CHAIN_LOGIT | Measures::CHAIN_PROBABILITY);
        // No filter removes the best token.
        if branch.chain().draw == Draw::Best && !needs_candidates {
            start = Sampler::greedy(start.biases);
        }
        Ok(Self { start, needs_candidates, edits })
    }
}

impl Order {
    pub fn new(branch: &Branch, inputs: &Inputs, server: &Abilities) -> Result<Self> {
        let measures = branch.wanted_measures();
        let step = DryRun::new(branch, inputs, measures)?;
        let mut sampler = match branch.chain().draw {
            Draw::Best => Sampler::greedy(step.start.biases.clone()),
            Draw::Sample => step.start.clone(),
        };
        while !(server.has_filters)(&sampler.filters) && sampler.filters.pop().is_some() {}
        let has_too_many_biases = sampler.biases.len() > server.biases;
        if has_too_many_biases {
            sampler.biases.clear();
        }

        let is_whole_step = !step.needs_candidates && sampler == step.start;
        let deciding = step.start.deciding_tokens();
        if !is_whole_step && deciding.is_none_or(|count| count > server.top_tokens) {
            let Abilities { biases, top_tokens, .. } = server;
            return Err(Error::Unservable(if has_too_many_biases {
                format!(
                    "this one takes {biases} biases; edit fewer tokens, or add a `top_k` of up to {top_tokens}"
                )
            } else {
                format!(
                    "this one lists only its {top_tokens} likeliest tokens; put a `top_k` of no more first among the filters, and before this"
                )
            }));
        }

        // A record says where an edit overruled the model inside a word.
        let edits_text = step.start.biases.iter().any(|&(token, _)| !branch.vocabulary().is_special(token));
        Ok(Self {
            step,
            sampler,
            is_whole_step,
            needs_top_tokens: !is_whole_step || edits_text || !measures.is_empty(),
            top_tokens: deciding.unwrap_or(0).saturating_mul(3).max(LEAST_TOP_TOKENS).min(server.top_tokens),
        })
    }
}
