//! What a chain orders from a server for one token, or why it cannot.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};
use crate::model::{Abilities, no_whole_rows};
use crate::sampling::{Candidates, Sampler};
use crate::search::Branch;
use crate::strategy::{Draw, Inputs, Measures};

/// The fewest top tokens that are asked for. With more, edits less often leave the draw undecided.
pub const LEAST_TOP_TOKENS: usize = 20;

pub struct Order {
    /// As much of the step as the server can do.
    pub sampler: Sampler,
    /// Whether that is all of it. If not, the chain is run here, on the top tokens.
    pub is_complete: bool,
    /// The step's biases and its first filters, whatever the server can do. Top tokens have to decide these.
    pub decided_by: Sampler,
    /// Whether the chain itself starts with `top_k`, so that top tokens can hold all that it leaves.
    pub has_top_k: bool,
    /// Whether a token is of no use without top tokens, and how many to ask for.
    pub needs_top: bool,
    pub top_tokens: usize,
    /// No logits, but the step's edits.
    pub edited: Candidates<'static>,
}

fn unservable(reason: impl Into<String>) -> Error {
    Error::Unservable(reason.into())
}

impl Order {
    pub fn new(branch: &Branch, inputs: &Inputs, server: &Abilities) -> Result<Self> {
        if !branch.masks().is_empty() || branch.chain().search.normalises_logits() {
            return Err(no_whole_rows());
        }
        let mut edited = Candidates::recording();
        // A strategy that cannot bear a dry run has read the logits.
        if catch_unwind(AssertUnwindSafe(|| branch.shape(&mut edited, inputs, |_, _| {}))).is_err() {
            edited.distribution();
        }
        if let Some(token) = branch.ledger.skipped {
            edited.ban(token);
        }
        let (mut decided_by, is_whole_step) = edited.recorded().ok_or_else(|| {
            unservable(
                "it divides logits, and a server gives only log-probabilities; subtract a penalty instead",
            )
        })?;

        let measures = branch.wanted_measures();
        let reads_candidates = measures.intersects(Measures::CHAIN_LOGIT | Measures::CHAIN_PROBABILITY);
        let is_described = is_whole_step && !reads_candidates;
        let is_greedy = branch.chain().draw == Draw::Best;
        let has_top_k = decided_by.deciding_tokens().is_some() && !(is_greedy && is_described);
        // No filter removes the best token.
        if is_greedy && is_described {
            decided_by = Sampler::greedy(decided_by.biases);
        }

        let mut sampler =
            if is_greedy { Sampler::greedy(decided_by.biases.clone()) } else { decided_by.clone() };
        let mut is_complete = is_described;
        while !(server.has_filters)(&sampler.filters) && sampler.filters.pop().is_some() {
            is_complete = false;
        }
        if sampler.biases.len() > server.biases {
            sampler.biases.clear();
            is_complete = false;
        }
        let deciding = decided_by.deciding_tokens();
        if !is_complete && deciding.is_none_or(|count| count > server.top_tokens) {
            return Err(unservable(format!(
                "this one lists only its {} likeliest tokens; put a `top_k` of no more before it, and before any other filter",
                server.top_tokens
            )));
        }

        // An edit on a word is recorded if it overrules the model.
        let edits_text = decided_by.biases.iter().any(|&(token, _)| !branch.vocabulary().is_special(token));
        Ok(Self {
            sampler,
            is_complete,
            decided_by,
            has_top_k,
            needs_top: !is_complete || edits_text || !measures.is_empty(),
            top_tokens: deciding.unwrap_or(0).saturating_mul(3).max(LEAST_TOP_TOKENS).min(server.top_tokens),
            edited,
        })
    }
}
