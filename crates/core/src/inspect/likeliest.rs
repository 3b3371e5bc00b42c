//! What else a model might have written at some places in a text.

use crate::error::Result;
use crate::model::{Extend, Model};
use crate::sampling::{Candidates, Distribution, TopTokens};
use crate::scheduler::drive;
use crate::search::{Chain, Job};
use crate::strategy::Limits;
use crate::text::{Prompt, Token};

/// As many as every server lists.
const COUNT: usize = 20;
/// The tokens that are read in one pass.
const CHUNK: usize = 256;

/// The model's twenty likeliest tokens after each of these `lengths` of `tokens`, which ascend from 1.
pub fn likeliest<M: Model>(model: &mut M, tokens: &[Token], lengths: &[usize]) -> Result<Vec<TopTokens>> {
    if model.server().is_some() {
        return lengths.iter().map(|&len| on_server(model, &tokens[..len])).collect();
    }
    // `read_logits` would compute a row after every token, and few of them are wanted.
    let (mut snapshot, mut read) = (model.empty(), 0);
    let mut all = Vec::new();
    for &len in lengths {
        for tokens in tokens[read..len].chunks(CHUNK) {
            read += tokens.len();
            let extended =
                model.extend(&[Extend { snapshot, tokens, logits: usize::from(read == len) }])?.remove(0);
            all.extend(extended.logits.iter().map(|logits| top_of(logits)));
            snapshot = extended.snapshot;
        }
    }
    Ok(all)
}

fn top_of(logits: &[f32]) -> TopTokens {
    let (whole, mut best) = (Distribution::new(logits), Candidates::new(logits));
    best.keep_best(COUNT);
    let listed =
        best.distribution().iter().map(|(token, _)| (token, whole.log_probability(token) as f32)).collect();
    TopTokens::new(listed, COUNT)
}

fn on_server(model: &mut impl Model, tokens: &[Token]) -> Result<TopTokens> {
    let prompt = Prompt::from_tokens(model.vocabulary(), tokens.to_vec())?;
    let job = Job::new(prompt, Chain::new(Vec::new())?, Limits::new(1));
    drive(model, job, async |mut text| text.top_tokens_on_server().await)
}
