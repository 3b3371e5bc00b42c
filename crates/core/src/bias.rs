//! How far a chain bends a table model's distribution.
//!
//! The ideal is the model conditioned on the text having no match and no banned token.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rand::RngExt;
use serde::Serialize;

use crate::branch::Branch;
use crate::controller::Controller;
use crate::decoder::{Decoder, decoder};
use crate::dice::{Dice, Script};
use crate::path::Moment;
use crate::testkit::seeded;
use crate::{
    Candidates, Distribution, Draw, Finish, Generation, Job, Model, Result, Step, TableModel, Token,
};

/// Enumeration gives way to sampling after this many draws.
const ENUMERATION_BUDGET: usize = 2_000_000;
const RESAMPLES: usize = 400;

/// One way for a text to come out.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub text: String,
    pub tokens: Vec<Token>,
    pub finish: Finish,
    pub probability: f64,
    /// 95%, when the probability is sampled.
    pub interval: Option<[f64; 2]>,
    pub ideal: f64,
}

#[derive(Debug, Serialize)]
pub struct Bias {
    /// How many texts were sampled, or `None` if every outcome was enumerated.
    pub samples: Option<usize>,
    /// Likeliest first.
    pub outcomes: Vec<Outcome>,
    /// KL(chain || ideal) in nats, over the texts that the ideal allows.
    pub kl: f64,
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
pub fn bias(model: &TableModel, job: &Job, samples: usize, enumeration_allowed: bool) -> Result<Bias> {
    let through_chain = |job: Job, script: Option<Arc<Mutex<Script>>>| match (script, job.chain.draw()) {
        (Some(script), Draw::Sample | Draw::Best) => {
            let mut controller = Controller::new(job, model.vocabulary(), usize::MAX);
            controller.dice.follow(script);
            run(model, Box::new(controller))
        }
        _ => run(model, decoder(job, model.vocabulary(), usize::MAX)),
    };
    let (actual, sampled) = tally(job, samples, enumeration_allowed, through_chain)?;
    let (ideal, ideal_sampled) = tally(job, samples, true, |job, script| unaided(model, &job, script))?;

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
        let interval = sampled.then(|| crate::wilson_interval(probability, samples as f64, 1.96));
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

    Ok(Bias {
        samples: (sampled || ideal_sampled).then_some(samples),
        kl: divergence(&outcomes, outcomes.iter().map(|outcome| outcome.probability).collect()),
        kl_interval: sampled.then(|| kl_interval(&outcomes, samples)),
        outside_ideal: outcomes
            .iter()
            .filter(|outcome| outcome.ideal == 0.0)
            .fold(0.0, |sum, o| sum + o.probability),
        draws: actual.draws,
        outcomes,
    })
}

/// The distribution of what `write` writes, and whether it had to be sampled.
fn tally(
    job: &Job,
    samples: usize,
    enumerate: bool,
    write: impl Fn(Job, Option<Arc<Mutex<Script>>>) -> Result<Generation>,
) -> Result<(Tally, bool)> {
    let script = Arc::new(Mutex::new(Script::default()));
    let (mut tally, mut spent) = (Tally::default(), 0);
    while enumerate && spent < ENUMERATION_BUDGET {
        let generation = write(job.clone(), Some(script.clone()))?;
        spent += 1 + generation.drawn;
        let (probability, more) = script.lock().expect("one thread reads a script").advance();
        tally.add(generation, probability);
        if !more {
            return Ok((tally, false));
        }
    }
    let mut tally = Tally::default();
    for occurrence in 0..samples as u64 {
        tally.add(write(Job { occurrence, ..job.clone() }, None)?, 1.0 / samples as f64);
    }
    Ok((tally, true))
}

fn run(model: &TableModel, mut decoder: Box<dyn Decoder>) -> Result<Generation> {
    loop {
        let rows: Vec<_> = decoder
            .histories()
            .iter()
            .map(|history| model.logits(history.tokens()))
            .collect::<Result<_>>()?;
        if rows.is_empty() {
            return Ok(decoder.into_generation());
        }
        decoder.step(&rows);
    }
}

/// Follows the tokens that `choose` takes from the model itself, while the chain only looks on.
/// The text fails at its first match or banned token.
fn watched(
    model: &TableModel,
    job: &Job,
    script: Option<Arc<Mutex<Script>>>,
    mut choose: impl FnMut(&mut Dice, &Distribution) -> Option<Token>,
) -> Result<Generation> {
    let (history, mut dice) = job.begin(model.vocabulary());
    script.into_iter().for_each(|script| dice.follow(script));
    let mut ending = job.limits.ending(&history, usize::MAX);
    let mut branch = Branch::new(history, job, Moment::plain(&dice), 0);
    let finish = loop {
        if let Some(finish) = ending {
            break finish;
        }
        let logits = model.logits(branch.history.tokens())?;
        let (unshaped, mut next) = (Distribution::new(&logits), Candidates::new(&*logits));
        job.limits.apply_bans(model.vocabulary(), &mut next);
        branch.adjust(Moment::plain(&dice), &mut next);
        let Some(token) = choose(&mut dice, &unshaped).filter(|&token| !next.is_banned(token)) else {
            break Finish::Error;
        };
        branch.history.push(token);
        ending = job.limits.ending(&branch.history, usize::MAX);
        let step = Step { token, model: &unshaped, chain: &next.distribution() };
        if !branch.accept(Moment { ending, ..Moment::plain(&dice) }, &step).is_empty() {
            break Finish::Error;
        }
    };
    Ok(Generation { drawn: dice.draws(), ..Generation::new(&branch.history, finish, &job.limits) })
}

fn unaided(model: &TableModel, job: &Job, script: Option<Arc<Mutex<Script>>>) -> Result<Generation> {
    watched(model, job, script, |dice, next| dice.draw(next, false))
}

/// The model's probability of `text`, or 0 if the ideal does not allow it.
fn likelihood(model: &TableModel, job: &Job, text: &Generation) -> Result<f64> {
    let ends = model.vocabulary().end_tokens().iter().filter(|_| text.finish == Finish::Eos).map(Some);
    let mut total = 0.0;
    for end in ends.chain((text.finish != Finish::Eos).then_some(None)) {
        let (mut tokens, mut log_probability) = (text.tokens.iter().chain(end), 0.0);
        let replay = watched(model, job, None, |dice, next| {
            dice.count_draw();
            tokens.next().copied().inspect(|&token| log_probability += next.log_probability(token))
        })?;
        total += if replay.finish == text.finish { f64::exp(log_probability) } else { 0.0 };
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
    let mut rng = seeded(0);
    let resample = |_| {
        let mut weights = vec![0.0; outcomes.len()];
        (0..drawn.len()).for_each(|_| weights[drawn[rng.random_range(0..drawn.len())]] += 1.0);
        divergence(outcomes, weights)
    };
    let mut resampled: Vec<f64> = (0..RESAMPLES).map(resample).collect();
    resampled.sort_by(f64::total_cmp);
    let estimate = divergence(outcomes, outcomes.iter().map(|outcome| outcome.probability).collect());
    [RESAMPLES - 1 - RESAMPLES / 40, RESAMPLES / 40].map(|rank| (2.0 * estimate - resampled[rank]).max(0.0))
}
