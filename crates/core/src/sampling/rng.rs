//! All of a generation's randomness.

use std::sync::{Arc, Mutex, MutexGuard};

use rand::rngs::ChaCha8Rng;
use rand::{Rng as _, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use super::Distribution;
use crate::text::{Prefix, Token};

/// A draw depends on the seed, the prompt and the number of draws before it, and never on the chain.
#[derive(Clone)]
pub(crate) struct Rng {
    stream: u64,
    draws: usize,
    /// How many of those do not count towards the budget.
    free_draws: usize,
    forks: u64,
    /// Replaces chance, to visit every outcome in turn.
    enumerator: Option<Enumerator>,
}

fn mix<const N: usize>(words: [u64; N]) -> u64 {
    xxh3_64(words.map(u64::to_le_bytes).as_flattened())
}

impl Rng {
    pub fn new(seed: u64, prompt: Prefix, occurrence: u64, enumerator: Option<Enumerator>) -> Self {
        Self {
            stream: mix([seed, prompt.0 as u64, occurrence]),
            draws: 0,
            free_draws: 0,
            forks: 0,
            enumerator,
        }
    }

    /// A stream that is independent of this one and of its other forks, and has spent as many draws.
    pub fn fork(&mut self) -> Self {
        self.forks += 1;
        let stream = mix([self.stream, self.draws as u64, self.forks, u64::MAX, 0]);
        Self { stream, forks: 0, ..self.clone() }
    }

    /// The draws that count towards the budget.
    pub fn spent(&self) -> usize {
        self.draws - self.free_draws
    }

    pub fn refund(&mut self, draws: usize) {
        self.free_draws += draws;
    }

    /// Moves on to the noise of a later draw.
    pub fn advance(&mut self, draws: usize) {
        self.draws += draws;
    }

    /// This draw's token, unless there is none to take.
    pub fn draw(&self, next: &Distribution) -> Option<Token> {
        let mut generator = ChaCha8Rng::seed_from_u64(self.stream);
        generator.set_word_pos(2 * self.draws as u128);
        self.sample_by(generator.next_u64(), next)
    }

    /// Another token, whose noise disturbs no draw. Each `coin` gives new noise at each draw.
    pub fn sample(&self, coin: [u64; 2], next: &Distribution) -> Option<Token> {
        self.sample_by(self.noise(coin), next)
    }

    /// True with the given probability. Each `coin` is tossed afresh at each draw.
    pub fn toss(&self, coin: [u64; 2], probability: f64) -> bool {
        if probability >= 1.0 || probability <= 0.0 {
            return probability >= 1.0;
        }
        match &self.enumerator {
            None => (self.noise(coin) as f64) < probability * 2f64.powi(64),
            Some(enumerator) => {
                enumerator.choose(&[(true, probability), (false, 1.0 - probability)]) == Some(true)
            }
        }
    }

    /// Each `coin` gives new noise at each draw.
    pub fn noise(&self, coin: [u64; 2]) -> u64 {
        mix([self.stream, coin[0], coin[1], self.draws as u64])
    }

    fn sample_by(&self, key: u64, next: &Distribution) -> Option<Token> {
        let Some(enumerator) = &self.enumerator else { return next.sample(key) };
        let options: Vec<_> =
            next.iter().map(|(token, _)| (token, next.log_probability(token).exp())).collect();
        enumerator.choose(&options)
    }
}

/// Walks a tree of random choices depth first, one run from the root for each leaf.
#[derive(Clone, Default)]
pub struct Enumerator(Arc<Mutex<Walk>>);

#[derive(Default)]
struct Walk {
    /// For each choice on the way to this leaf: the option taken, and how many there were.
    choices: Vec<(usize, usize)>,
    made: usize,
    log_probability: f64,
}

impl Enumerator {
    fn lock(&self) -> MutexGuard<'_, Walk> {
        self.0.lock().expect("nothing panics with the walk held")
    }

    fn choose<T: Copy>(&self, options: &[(T, f64)]) -> Option<T> {
        if options.is_empty() {
            return None;
        }
        let mut walk = self.lock();
        if walk.made == walk.choices.len() {
            walk.choices.push((0, options.len()));
        }
        let (option, probability) = options[walk.choices[walk.made].0];
        walk.made += 1;
        walk.log_probability += probability.ln();
        Some(option)
    }

    /// Ends a run. Returns its probability, and whether another leaf remains.
    pub(crate) fn next_leaf(&self) -> (f64, bool) {
        let mut walk = self.lock();
        let probability = walk.log_probability.exp();
        walk.made = 0;
        walk.log_probability = 0.0;
        while walk.choices.pop_if(|(taken, options)| *taken + 1 == *options).is_some() {}
        if let Some((taken, _)) = walk.choices.last_mut() {
            *taken += 1;
        }
        (probability, !walk.choices.is_empty())
    }
}
