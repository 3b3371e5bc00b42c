//! Resamples of the groups of prompts. Every arm is measured on the same ones, so that differences are paired.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub struct Resamples {
    pub groups: usize,
    /// For each resample with replacement: how often it drew each group.
    pub bootstrap: Vec<Vec<u8>>,
    /// Random halves of the groups, for metrics that a text drawn twice would bias. A half differs
    /// from the whole by as much as the whole differs from the truth.
    pub halves: Vec<Vec<bool>>,
}

impl Resamples {
    /// Large studies get fewer resamples. The degrees of freedom allow for that.
    pub fn new(groups: usize, texts: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let count = |work: usize, least: usize, most: usize| {
            if groups < 2 { 0 } else { (work / texts.max(1)).clamp(least, most) }
        };
        let draw = |_| {
            let mut counts = vec![0u8; groups];
            for _ in 0..groups {
                counts[rng.random_range(0..groups)] += 1;
            }
            counts
        };
        let bootstrap = (0..count(20_000_000, 200, 1000)).map(draw).collect();
        let mut half: Vec<bool> = (0..groups).map(|group| group < groups / 2).collect();
        let shuffle = |_| {
            half.shuffle(&mut rng);
            half.clone()
        };
        Self { groups, bootstrap, halves: (0..count(400_000, 20, 200)).map(shuffle).collect() }
    }
}
