//! How far a chain bends a table model's distribution.
//!
//! The ideal is the model conditioned on the text having no match and no banned token, unless the chain's
//! search has a target of its own.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde::Serialize;

use super::wilson_interval;
use crate::error::{Error, Result};
use crate::model::{Model, TableModel};
use crate::require;
use crate::sampling::{Distribution, Enumerator};
use crate::scheduler::{Batching, drive, generate};
use crate::search::{Branch, Completion, Generation, Job, scores};
use crate::strategy::Finish;
use crate::text::Token;

/// Enumeration gives way to sampling after this many rows of logits.
const ENUMERATION_BUDGET: usize = 2_000_000;
const RESAMPLES: usize = 400;

/// One way for a text to come out.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// The output.
    pub text: String,
    /// Its tokens, without end-of-sequence.
    pub tokens: Vec<Token>,
    /// Why it ended.
    pub finish: Finish,
    /// How likely the chain is to write it.
    pub probability: f64,
    /// 95%, when the probability is sampled.
    pub interval: Option<[f64; 2]>,
    /// How likely it ought to be.
    pub ideal: f64,
}

/// How a chain's texts are distributed, beside the ideal.
#[derive(Debug, Serialize)]
pub struct Bias {
    /// How many texts were sampled, or `None` if every outcome was enumerated.
    pub samples: Option<usize>,
    /// Likeliest first.
    pub outcomes: Vec<Outcome>,
    /// KL(chain || ideal) in nats, over the texts that the ideal allows.
    pub kl: f64,
    /// 95%, when the texts are sampled.
    pub kl_interval: Option<[f64; 2]>,
    /// The probability of the other texts: a match let through, a dead end or a spent budget.
    pub outside_ideal: f64,
    /// The mean number of draws for a text.
    pub draws: f64,
}

/// Texts by their tokens and how they ended, each with its weight.
#[derive(Default)]
struct Tally {
    texts: BTreeMap<(Vec<Token>, &'static str), (Generation, f64)>,
    draws: f64,
}

impl Tally {
    fn add(&mut self, generation: Generation, weight: f64) {
        self.draws += weight * generation.drawn as f64;
        let key = (generation.tokens.clone(), generation.finish.name());
        self.texts.entry(key).or_insert((generation, 0.0)).1 += weight;
    }
}

/// Enumerates the outcomes if that is allowed and they are few, or else draws `samples` texts.
pub fn bias(model: &mut TableModel, job: &Job, samples: usize, enumeration_allowed: bool) -> Result<Bias> {
    let (ideal, ideal_sampled) = ideal(model, job, samples)?;
    let through_chain = |job| generate(model, job, Batching::default(), |_| Ok::<_, Error>(()));
    let (actual, sampled) = tally(job, samples, enumeration_allowed, through_chain)?;

    let allowed = |text: &Generation| text.finish != Finish::Error;
    let allowed_mass: f64 =
        ideal.texts.values().filter(|(text, _)| allowed(text)).map(|(_, weight)| weight).sum();
    let mut texts = actual.texts;
    for (key, (text, _)) in ideal.texts.iter().filter(|(_, (text, _))| allowed(text)) {
        texts.entry(key.clone()).or_insert((text.clone(), 0.0));
    }
    let mut outcomes = Vec::new();
    for (key, (text, probability)) in texts {
        let unconditioned = match ideal.texts.get(&key) {
            Some(&(_, weight)) if !ideal_sampled => weight,
            _ if ideal_sampled => likelihood(model, job, &text)?,
            _ => 0.0,
        };
        let ideal = if allowed_mass > 0.0 { unconditioned / allowed_mass } else { 0.0 };
        let interval = sampled.then(|| wilson_interval(probability, samples as f64, 1.96));
        outcomes.push(Outcome {
            text: text.text,
            tokens: text.tokens,
            finish: text.finish,
            probability,
            interval,
            ideal,
        });
    }
    outcomes.sort_by(|a, b| b.probability.total_cmp(&a.probability));

    // `sum` would give -0 where there are none.
    let disallowed = outcomes.iter().filter(|outcome| outcome.ideal == 0.0);
    let outside_ideal = disallowed.fold(0.0, |sum, outcome| sum + outcome.probability);
    Ok(Bias {
        samples: (sampled || ideal_sampled).then_some(samples),
        kl: divergence(&outcomes, outcomes.iter().map(|outcome| outcome.probability).collect()),
        kl_interval: sampled.then(|| kl_interval(&outcomes, samples)),
        outside_ideal,
        draws: actual.draws,
        outcomes,
    })
}

/// The weight that each text ought to have, and whether that had to be sampled.
fn ideal(model: &mut TableModel, job: &Job, samples: usize) -> Result<(Tally, bool)> {
    let mut unaided = |job| follow_model(model, job, |text, next| text.draw_from(next));
    let search = &job.chain.search;
    if search.target(&[]).is_none() {
        return tally(job, samples, true, |job| Ok(unaided(job)?.0));
    }

    let (mut texts, mut completions) = (Vec::new(), Vec::new());
    let is_whole = enumerate(job, &mut unaided, |(text, completion), _| {
        let rows = text.rows;
        if text.finish != Finish::Error {
            texts.push(text);
            completions.push(completion);
        }
        rows
    })?;
    require!(is_whole, "there are too many texts to work out the search's target; lower --max-tokens");
    let log_weights = search.target(&completions).unwrap_or_default();
    let max = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let mut tally = Tally::default();
    for (text, log_weight) in texts.into_iter().zip(log_weights) {
        tally.add(text, (log_weight - max).exp());
    }
    Ok((tally, false))
}

/// The distribution of what `write` writes, and whether it had to be sampled.
fn tally(
    job: &Job,
    samples: usize,
    enumeration_allowed: bool,
    mut write: impl FnMut(Job) -> Result<Generation>,
) -> Result<(Tally, bool)> {
    let mut exact = Tally::default();
    let add = |text: Generation, probability| {
        let rows = text.rows;
        exact.add(text, probability);
        rows
    };
    if enumeration_allowed && enumerate(job, &mut write, add)? {
        return Ok((exact, false));
    }
    let mut sampled = Tally::default();
    for occurrence in 0..samples as u64 {
        sampled.add(write(Job { occurrence, ..job.clone() })?, 1.0 / samples as f64);
    }
    Ok((sampled, true))
}

/// Gives `visit` each outcome of `write` with its probability, and is told the rows that it took. Returns
/// whether the budget was enough for them all.
fn enumerate<T>(
    job: &Job,
    mut write: impl FnMut(Job) -> Result<T>,
    mut visit: impl FnMut(T, f64) -> usize,
) -> Result<bool> {
    let enumerator = Enumerator::default();
    let mut spent = 0;
    while spent < ENUMERATION_BUDGET {
        let outcome = write(Job { enumerator: Some(enumerator.clone()), ..job.clone() })?;
        let (probability, has_more) = enumerator.next_leaf();
        spent += 1 + visit(outcome, probability);
        if !has_more {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Follows the tokens that `choose` takes from the model itself, while the chain only looks on.
/// The text fails at its first match or banned token.
fn follow_model(
    model: &mut TableModel,
    job: Job,
    mut choose: impl FnMut(&Branch, &Distribution) -> Option<Token> + Send,
) -> Result<(Generation, Completion)> {
    drive(model, job, |mut text| async move {
        let (mut log_probability, mut chain_log_probability) = (0.0, 0.0);
        while !text.has_ended() && !text.has_match() {
            let mut next = text.next().await;
            let chosen = choose(&text, &next.model());
            let Some(token) = chosen.filter(|&token| !next.candidates().is_banned(token)) else { break };
            log_probability += next.model().log_probability(token);
            chain_log_probability += next.candidates().distribution().log_probability(token);
            text.push(&mut next, token);
        }
        let finish = text.ended_by().unwrap_or(Finish::Error);
        let score = scores(vec![&mut text]).await[0];
        (text.generation(finish), Completion { log_probability, chain_log_probability, score, finish })
    })
}

/// The model's probability of `text`, or 0 if the ideal does not allow it.
fn likelihood(model: &mut TableModel, job: &Job, text: &Generation) -> Result<f64> {
    // A text does not say which end-of-sequence token it ended with, so each of them counts.
    let ends: Vec<Option<Token>> = if text.finish == Finish::Eos {
        model.vocabulary().end_tokens().iter().copied().map(Some).collect()
    } else {
        vec![None]
    };
    let mut total = 0.0;
    for end in ends {
        let mut tokens = text.tokens.iter().copied().chain(end);
        let (_, replay) = follow_model(model, job.clone(), |_, _| tokens.next())?;
        if replay.finish == text.finish {
            total += replay.log_probability.exp();
        }
    }
    Ok(total)
}

fn divergence(outcomes: &[Outcome], weights: Vec<f64>) -> f64 {
    let pairs =
        || weights.iter().zip(outcomes).filter(|(weight, outcome)| **weight > 0.0 && outcome.ideal > 0.0);
    let total: f64 = pairs().map(|(weight, _)| weight).sum();
    pairs()
        .map(|(weight, outcome)| weight / total * (weight / total / outcome.ideal).ln())
        .sum::<f64>()
        .max(0.0)
}

/// The basic bootstrap, which also corrects for a sampled divergence being too high.
fn kl_interval(outcomes: &[Outcome], samples: usize) -> [f64; 2] {
    let counts = outcomes.iter().map(|outcome| (outcome.probability * samples as f64).round() as usize);
    let drawn: Vec<usize> =
        counts.enumerate().flat_map(|(index, count)| std::iter::repeat_n(index, count)).collect();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let resample = |_| {
        let mut weights = vec![0.0; outcomes.len()];
        for _ in 0..drawn.len() {
            weights[drawn[rng.random_range(0..drawn.len())]] += 1.0;
        }
        divergence(outcomes, weights)
    };
    let mut resampled: Vec<f64> = (0..RESAMPLES).map(resample).collect();
    resampled.sort_by(f64::total_cmp);
    let estimate = divergence(outcomes, outcomes.iter().map(|outcome| outcome.probability).collect());
    [RESAMPLES - 1 - RESAMPLES / 40, RESAMPLES / 40].map(|rank| (2.0 * estimate - resampled[rank]).max(0.0))
}
