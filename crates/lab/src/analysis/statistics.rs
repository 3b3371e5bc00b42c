//! Intervals and paired differences, by resampling groups of prompts.
//!
//! Every arm is measured on the same resamples, so a difference is paired. The spread of the
//! resampled values gives a standard error, and Student's t an interval.

use std::ops::RangeInclusive;

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use statrs::distribution::{ContinuousCDF, StudentsT};
use unloop_core::wilson_interval;

const ALPHA: f64 = 0.05;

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

/// A metric's value, and its value on each resample.
#[derive(Clone, Default)]
pub struct Measured {
    pub value: Option<f64>,
    /// NaN where the resample had none.
    pub resampled: Vec<f64>,
    /// The independent groups behind the value.
    pub groups: usize,
    /// Whether each text scores 0 or 1.
    pub is_rate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    pub fn within(self, range: &RangeInclusive<f64>) -> Self {
        let clamp = |end: f64| end.clamp(*range.start(), *range.end());
        Self { interval: self.interval.map(|ends| ends.map(clamp)), ..self }
    }
}

impl Measured {
    pub fn minus(&self, other: &Self) -> Self {
        let resampled =
            self.resampled.iter().zip(&other.resampled).map(|(ours, theirs)| ours - theirs).collect();
        let value = self.value.zip(other.value).map(|(ours, theirs)| ours - theirs);
        Self { value, resampled, groups: self.groups.min(other.groups), is_rate: false }
    }

    /// The standard error, and the distribution of the error divided by it.
    fn error(&self) -> Option<(f64, StudentsT)> {
        let values: Vec<f64> = self.resampled.iter().copied().filter(|value| value.is_finite()).collect();
        if self.groups < 2 || values.len() < 2 {
            return None;
        }
        let (groups, count) = (self.groups as f64, values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let freedom = 1.0 / (1.0 / (groups - 1.0) + 1.0 / (count - 1.0));
        Some(((variance * groups / (groups - 1.0)).sqrt(), StudentsT::new(0.0, 1.0, freedom).ok()?))
    }

    /// With an interval that holds together with those of `family` like it, 95% of the time.
    pub fn estimate(&self, family: usize) -> Estimate {
        let interval = self.value.zip(self.error()).map(|(value, (error, t))| {
            let reach = t.inverse_cdf(1.0 - ALPHA / 2.0 / family as f64);
            if !self.is_rate {
                return [value - reach * error, value + reach * error];
            }
            let effective =
                if error > 1e-12 { value * (1.0 - value) / (error * error) } else { self.groups as f64 };
            wilson_interval(value, effective, reach)
        });
        Estimate { value: self.value, interval }
    }

    /// The two-sided p-value against zero, with Bonferroni's correction for `family` tests.
    pub fn p_value(&self, family: usize) -> Option<f64> {
        let (value, (error, t)) = self.value.zip(self.error())?;
        let p = match (value.abs(), error) {
            (..1e-12, _) => 1.0,
            // Every group differs by the same amount, so all that is known is that their signs agree.
            (_, ..1e-12) => 2.0 * 0.5f64.powi(self.groups as i32),
            (size, _) => 2.0 * t.sf(size / error),
        };
        Some((p * family as f64).min(1.0))
    }

    pub fn differs_from_zero(&self, family: usize) -> Option<bool> {
        self.p_value(family).map(|p| p < ALPHA)
    }
}
