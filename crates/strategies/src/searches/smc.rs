//! Sequential Monte Carlo, as in genlm-control and Power-SMC.

use unloop_core::{Completion, Finish};

use super::proposal::Proposal;
use crate::prelude::*;

/// Sequential Monte Carlo: samples whole texts from the model's distribution raised to `alpha`, times a score.
///
/// That is not sampling at a low temperature, which sharpens each token alone. Particles are drawn from what
/// the chain leaves, at a temperature of 1 / alpha unless it has a `temperature`, and their weights correct for
/// that. The target is reached as the particles grow in number. A particle that completes a detector's match
/// gets no weight; if none has any, the longest rewinds and they start again from it.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Smc {
    /// How many texts are grown at once.
    #[schemars(range(min = 1, max = 65536))]
    particles: usize,
    /// The power. Over 1 favours likely texts.
    #[schemars(range(min = 0.01, max = 100))]
    alpha: f64,
    /// What scores a text. The score's own keys can be set beside it.
    #[schemars(extend("format" = "score"))]
    score: String,
    /// Resamples when the effective sample size is under this share of the particles. 0 never does.
    #[schemars(range(min = 0, max = 1))]
    threshold: f64,
    /// Tests that once in this many tokens. Power-SMC has 64.
    #[schemars(range(min = 1))]
    every: usize,
    /// Raises the power from 1 to `alpha` over this many tokens, which keeps more particles alive early on and
    /// leaves the target as it is. Power-SMC has 400.
    ramp: usize,
    /// Aims only at texts that end by themselves, and forces end-of-sequence at `max_tokens`, as genlm does.
    must_end: bool,
}

impl Default for Smc {
    fn default() -> Self {
        Self {
            particles: 16,
            alpha: 1.0,
            score: "none".to_owned(),
            threshold: 0.5,
            every: 1,
            ramp: 0,
            must_end: false,
        }
    }
}

struct Particle {
    text: Branch,
    log_probability: f64,
    score: f64,
    /// What its weight is divided by: the proposal's probability, and its weights when it was resampled.
    log_divisor: f64,
    is_at_dead_end: bool,
}

impl Particle {
    fn new(text: Branch) -> Self {
        Self { text, log_probability: 0.0, score: 0.0, log_divisor: 0.0, is_at_dead_end: false }
    }

    fn log_weight(&self, alpha: f64) -> f64 {
        alpha * self.log_probability + self.score - self.log_divisor
    }

    fn is_growing(&self) -> bool {
        !self.text.has_ended() && self.score.is_finite()
    }
}

impl Search for Smc {
    fn width(&self) -> usize {
        self.particles
    }

    fn needs(&self) -> Needs {
        Proposal::needs()
    }

    async fn run(&self, mut text: Branch) -> Branch {
        let proposal = Proposal::for_power(self.alpha, &text);
        // It takes another round only when no particle has any weight left.
        while !text.has_ended() {
            let mut particles: Vec<_> = (0..self.particles).map(|_| Particle::new(text.fork())).collect();
            let mut steps = 0;
            while particles.iter().any(Particle::is_growing) {
                if steps > 0 && steps % self.every == 0 {
                    self.resample_if_uneven(&mut particles, self.power_after(steps), &mut text);
                }
                self.advance(&mut particles, &proposal).await;
                steps += 1;
            }
            let log_weights: Vec<f64> =
                particles.iter().map(|particle| particle.log_weight(self.alpha)).collect();
            text = match text.choose(&log_weights) {
                Some(index) => particles.swap_remove(index).text,
                None => last_resort(particles),
            };
        }
        text
    }

    fn target(&self, texts: &[Completion]) -> Option<Vec<f64>> {
        let log_weight = |text: &Completion| {
            let is_ruled_out = self.must_end && text.finish == Finish::Length;
            if is_ruled_out { f64::NEG_INFINITY } else { self.alpha * text.log_probability + text.score }
        };
        Some(texts.iter().map(log_weight).collect())
    }
}

impl Smc {
    /// `steps` is over 0, so a `ramp` of 0 gives `alpha`.
    fn power_after(&self, steps: usize) -> f64 {
        1.0 + (self.alpha - 1.0) * (steps as f64 / self.ramp as f64).min(1.0)
    }

    /// Adds a token to each particle that is still growing, and scores those again.
    async fn advance(&self, particles: &mut [Particle], proposal: &Proposal) {
        let mut growing: Vec<_> = particles.iter_mut().filter(|particle| particle.is_growing()).collect();
        join_all(growing.iter_mut().map(|particle| self.step(particle, proposal))).await;
        growing.retain(|particle| !particle.is_at_dead_end);
        let scores = scores(growing.iter_mut().map(|particle| &mut particle.text).collect()).await;
        for (particle, score) in growing.into_iter().zip(scores) {
            particle.score = score;
        }
    }

    async fn step(&self, particle: &mut Particle, proposal: &Proposal) {
        let text = &mut particle.text;
        let mut next = text.next().await;
        if self.must_end && text.output().len() + 1 == text.limits().max_tokens {
            // A filter may have removed end-of-sequence, so it is taken from the model.
            let mut ends = Candidates::new(next.model().to_row(text.vocabulary().size()));
            ends.retain(|token, _| text.vocabulary().is_end(token));
            *next.candidates() = ends;
        }
        if !proposal.take(text, next) {
            particle.is_at_dead_end = true;
            particle.score = f64::NEG_INFINITY;
            return;
        }
        let record = text.records().next_back().expect("a token was just drawn");
        particle.log_probability += record.log_probability();
        particle.log_divisor += record.chain_log_probability();
    }

    /// Multinomial resampling, finished particles included. `root` supplies the noise.
    fn resample_if_uneven(&self, particles: &mut Vec<Particle>, alpha: f64, root: &mut Branch) {
        let log_weights: Vec<f64> = particles.iter().map(|particle| particle.log_weight(alpha)).collect();
        if effective_size(&log_weights) >= self.threshold * self.particles as f64 {
            return;
        }
        let mut parents = std::mem::take(particles);
        for _ in 0..self.particles {
            let index = root.choose(&log_weights).expect("a growing particle has weight");
            let parent = &mut parents[index];
            let log_divisor = parent.log_divisor + log_weights[index];
            particles.push(Particle { text: parent.text.fork(), log_divisor, ..*parent });
        }
    }
}

fn effective_size(log_weights: &[f64]) -> f64 {
    let max = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let weights = || log_weights.iter().map(|log_weight| (log_weight - max).exp());
    weights().sum::<f64>().powi(2) / weights().map(|weight| weight * weight).sum::<f64>()
}

/// The longest text, taken back from whatever stopped it.
fn last_resort(particles: Vec<Particle>) -> Branch {
    let longest = particles.into_iter().rev().max_by_key(|particle| particle.text.len());
    let Particle { mut text, is_at_dead_end, .. } = longest.expect("there is a particle");
    if is_at_dead_end || text.has_match() {
        text.recover();
    }
    text
}

impl Settings for Smc {}

register_search!(smc: Smc, example "smc:8:alpha=1.1", also "proposal.rs");

#[test]
fn a_text_that_must_end_does_even_if_a_filter_removes_end_of_sequence() {
    let table = r#"{"pieces": [" a", "<eos>"], "eos": [1], "logits": {"": [0, -1]}}"#;
    let mut model = unloop_core::TableModel::from_json(table).unwrap();
    let text =
        crate::testing::written(&mut model, " a", &["top_k:1", "smc:must_end"], unloop_core::Limits::new(3));
    assert_eq!((&*text.text, text.finish), (" a a", Finish::Eos));
}
