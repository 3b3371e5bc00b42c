//! All of a generation's randomness.

use std::sync::{Arc, Mutex};

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use crate::history::Prefix;
use crate::{Distribution, Token};

/// A draw depends on the seed, the prompt and the number of draws before it, and never on the chain.
pub(crate) struct Dice {
    stream: u64,
    generator: ChaCha8Rng,
    /// The generator's value for the next draw.
    key: u64,
    draws: usize,
    /// Replaces chance, to visit every outcome in turn.
    script: Option<Arc<Mutex<Script>>>,
}

fn mix(words: &[u64]) -> u64 {
    xxh3_64(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>())
}

impl Dice {
    pub fn new(seed: u64, prompt: Prefix, occurrence: u64) -> Self {
        let stream = mix(&[seed, prompt.0 as u64, occurrence]);
        let mut generator = ChaCha8Rng::seed_from_u64(stream);
        Self { stream, key: generator.next_u64(), generator, draws: 0, script: None }
    }

    pub fn follow(&mut self, script: Arc<Mutex<Script>>) {
        self.script = Some(script);
    }

    pub fn draws(&self) -> usize {
        self.draws
    }

    /// Takes a token from `next`: its best, or one at random. With none left, no draw is spent.
    pub fn draw(&mut self, next: &Distribution, best: bool) -> Option<Token> {
        let token = match &self.script {
            _ if best => next.best()?,
            None => next.sample(self.key)?,
            Some(script) => {
                let options: Vec<_> =
                    next.iter().map(|(token, _)| (token, next.log_probability(token).exp())).collect();
                script.lock().expect("one thread reads a script").choose(&options)?
            }
        };
        self.count_draw();
        Some(token)
    }

    pub fn count_draw(&mut self) {
        self.key = self.generator.next_u64();
        self.draws += 1;
    }

    /// True with the given probability. Each `coin` is tossed afresh at each draw.
    pub fn toss(&self, coin: [u64; 2], probability: f64) -> bool {
        match &self.script {
            _ if probability >= 1.0 || probability <= 0.0 => probability >= 1.0,
            None => {
                (mix(&[self.stream, coin[0], coin[1], self.draws as u64]) as f64)
                    < probability * 2f64.powi(64)
            }
            Some(script) => {
                let options = [(true, probability), (false, 1.0 - probability)];
                script.lock().expect("one thread reads a script").choose(&options) == Some(true)
            }
        }
    }
}

/// Walks a tree of random choices depth first, one run from the root for each leaf.
#[derive(Default)]
pub(crate) struct Script {
    /// For each choice on the way to this leaf: the option taken, and how many there were.
    choices: Vec<(usize, usize)>,
    made: usize,
    log_probability: f64,
}

impl Script {
    fn choose<T: Copy>(&mut self, options: &[(T, f64)]) -> Option<T> {
        options.first()?;
        if self.made == self.choices.len() {
            self.choices.push((0, options.len()));
        }
        let (option, probability) = options[self.choices[self.made].0];
        self.made += 1;
        self.log_probability += probability.ln();
        Some(option)
    }

    /// Ends a run. Returns its probability, and whether another leaf remains.
    pub fn advance(&mut self) -> (f64, bool) {
        while self.choices.pop_if(|(taken, options)| *taken + 1 == *options).is_some() {}
        let more = self.choices.last_mut().map(|(taken, _)| *taken += 1).is_some();
        self.made = 0;
        (std::mem::take(&mut self.log_probability).exp(), more)
    }
}
