//! Intervals and paired differences, from a metric's values on the resamples.
//!
//! Their spread gives a standard error, and Student's t an interval. A share of texts often has no spread at
//! all, so it gets Wilson's interval instead, and a difference of two gets Newcombe's.

use std::ops::RangeInclusive;

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use unloop_core::wilson_interval;

/// The chance of a false finding that an interval, or a family of tests, allows.
pub const ALPHA: f64 = 0.05;
/// The uncorrected p-value under which a difference is worth a mention.
const SUGGESTIVE: f64 = 0.01;
/// Anything smaller is taken for rounding.
const TINY: f64 = 1e-9;

/// A metric's value, and its value on each resample.
#[derive(Clone, Default)]
pub struct Measured {
    pub value: Option<f64>,
    /// NaN where the resample had none.
    pub resampled: Vec<f64>,
    /// The independent groups behind the value.
    pub groups: usize,
    /// If each text scores 0 or 1, how many have a score.
    pub trials: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

/// A paired difference. Its interval leaves out zero exactly when its p-value is under [`ALPHA`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Test {
    pub estimate: Estimate,
    /// Corrected for the other tests of its family. `None` if there are too few groups to tell.
    pub p_value: Option<f64>,
    /// Whether it would pass a strict test that stood alone.
    pub is_suggestive: bool,
}

impl Estimate {
    pub fn within(self, range: &RangeInclusive<f64>) -> Self {
        let clamp = |end: f64| end.clamp(*range.start(), *range.end());
        Self { interval: self.interval.map(|ends| ends.map(clamp)), ..self }
    }

    pub fn negated(self) -> Self {
        let negate = |value: f64| 0.0 - value;
        Self {
            value: self.value.map(negate),
            interval: self.interval.map(|[low, high]| [high, low].map(negate)),
        }
    }
}

/// How many standard errors a two-sided interval spans each way, if it is to miss with probability `alpha`.
fn critical_value(distribution: &impl ContinuousCDF<f64, f64>, alpha: f64) -> f64 {
    distribution.inverse_cdf(1.0 - alpha / 2.0)
}

impl Measured {
    /// With its 95% interval.
    pub fn estimate(&self) -> Estimate {
        let interval =
            self.value.zip(self.standard_error()).map(|(value, (error, t))| match self.effective_trials() {
                Some(trials) => wilson_interval(value, trials, critical_value(&Normal::standard(), ALPHA)),
                None => [-error, error].map(|error| value + critical_value(&t, ALPHA) * error),
            });
        Estimate { value: self.value, interval }
    }

    /// This less `other`, as a test that gets `share` of its family's [`ALPHA`].
    pub fn minus(&self, other: &Self, share: f64) -> Test {
        let difference = Self {
            value: self.value.zip(other.value).map(|(ours, theirs)| ours - theirs),
            resampled: self
                .resampled
                .iter()
                .zip(&other.resampled)
                .map(|(ours, theirs)| ours - theirs)
                .collect(),
            groups: self.groups.min(other.groups),
            trials: None,
        };
        let inconclusive =
            Test { estimate: Estimate { value: difference.value, interval: None }, ..Test::default() };
        let Some((value, (error, t))) = difference.value.zip(difference.standard_error()) else {
            return inconclusive;
        };

        let level = ALPHA * share;
        let agreement = |chance: f64| 2.0 * chance.powi(difference.groups as i32);
        let (interval, p) = if let Some(rates) = Rates::new(self, other, error) {
            (rates.interval(critical_value(&Normal::standard(), level)), rates.p_value())
        } else if value.abs() < TINY {
            ([-error, error].map(|error| critical_value(&t, level) * error), 1.0)
        } else if error < TINY {
            // Every group differs by the same amount, so all that is known is that their signs agree.
            ([value; 2], agreement(0.5))
        } else {
            (
                [-error, error].map(|error| value + critical_value(&t, level) * error),
                2.0 * t.sf(value.abs() / error),
            )
        };
        // Far tails cannot be trusted for a few groups. Two equal rates differ one way on a group one time in four.
        let p = p.max(agreement(0.25));
        let is_suggestive = p < SUGGESTIVE;
        let leaves_out_zero = interval[0] > 0.0 || interval[1] < 0.0;
        if leaves_out_zero && p >= level {
            return Test { is_suggestive, ..inconclusive };
        }
        Test {
            is_suggestive,
            estimate: Estimate { value: Some(value), interval: Some(interval) },
            p_value: Some((p / share).min(1.0)),
        }
    }

    /// The standard error, and the distribution of the error divided by it.
    fn standard_error(&self) -> Option<(f64, StudentsT)> {
        let values: Vec<f64> = self.resampled.iter().copied().filter(|value| value.is_finite()).collect();
        if self.groups < 2 || values.len() < 2 {
            return None;
        }
        let (groups, count) = (self.groups as f64, values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let degrees_of_freedom = 1.0 / (1.0 / (groups - 1.0) + 1.0 / (count - 1.0));
        let error = (variance * groups / (groups - 1.0)).sqrt();
        let is_rounding = error < TINY * mean.abs().max(1.0);
        Some((if is_rounding { 0.0 } else { error }, StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?))
    }

    /// For a share of texts, how many independent ones would tell as much. A group counts for at least one.
    fn effective_trials(&self) -> Option<f64> {
        let (trials, value, (error, t)) = (self.trials?, self.value?, self.standard_error()?);
        if trials == self.groups || error < TINY {
            return Some(self.groups as f64);
        }
        // The error is itself an estimate.
        let error = error * critical_value(&t, ALPHA) / critical_value(&Normal::standard(), ALPHA);
        Some((value * (1.0 - value) / (error * error)).clamp(self.groups as f64, trials as f64))
    }
}

/// Two shares of paired texts, for Newcombe's interval: Wilson's of each, joined by their correlation.
struct Rates {
    values: [f64; 2],
    trials: [f64; 2],
    correlation: f64,
}

impl Rates {
    fn new(ours: &Measured, theirs: &Measured, error_of_difference: f64) -> Option<Self> {
        let values = [ours.value?, theirs.value?];
        let trials = [ours.effective_trials()?, theirs.effective_trials()?];
        let errors = [ours.standard_error()?.0, theirs.standard_error()?.0];
        let mut correlation = 0.0;
        if errors.iter().all(|&error| error > TINY) {
            let covariance = (errors[0].powi(2) + errors[1].powi(2) - error_of_difference.powi(2)) / 2.0;
            // Newcombe's correction for continuity: pairs that all agree do not prove that none could differ.
            let corrected = (covariance - 0.5 / (trials[0] * trials[1])).max(covariance.min(0.0));
            correlation = (corrected / (errors[0] * errors[1])).clamp(-1.0, 1.0);
        }
        Some(Self { values, trials, correlation })
    }

    fn interval(&self, z: f64) -> [f64; 2] {
        let [[our_drop, our_rise], [their_drop, their_rise]] = [0, 1].map(|side| {
            wilson_interval(self.values[side], self.trials[side], z)
                .map(|end| (end - self.values[side]).abs())
        });
        let join = |a: f64, b: f64| (a * a - 2.0 * self.correlation * a * b + b * b).max(0.0).sqrt();
        let difference = self.values[0] - self.values[1];
        // Without half a text's margin it misses twice as often as it should, at the levels of many tests.
        let margin = 0.5 / self.trials[0].min(self.trials[1]);
        [difference - join(our_drop, their_rise) - margin, difference + join(our_rise, their_drop) + margin]
    }

    /// The level at which the interval just touches zero, by bisection.
    fn p_value(&self) -> f64 {
        let (mut narrow, mut wide) = (0.0, 40.0);
        for _ in 0..50 {
            let middle = (narrow + wide) / 2.0;
            let [low, high] = self.interval(middle);
            if low > 0.0 || high < 0.0 {
                narrow = middle;
            } else {
                wide = middle;
            }
        }
        2.0 * Normal::standard().sf(narrow)
    }
}
