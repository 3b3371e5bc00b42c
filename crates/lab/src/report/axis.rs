//! A plot's axis. Where most values crowd near zero, it is linear there and logarithmic beyond.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

/// The share of a linear axis within which half of the values count as crowded.
const CROWDED: f64 = 0.1;
const MARGIN: f64 = 0.04;
const MOST_TICKS: usize = 8;

#[derive(Clone)]
pub struct Axis {
    /// From the left, or from the bottom.
    ends: Range<f64>,
    /// Where it turns from linear to logarithmic, if it does.
    knee: Option<f64>,
    /// If there are any, a value is an index into them.
    categories: Vec<String>,
}

impl Axis {
    pub fn linear(ends: Range<f64>) -> Self {
        Self { ends, knee: None, categories: Vec::new() }
    }

    pub fn of_categories(categories: Vec<String>) -> Self {
        Self { ends: -0.4..categories.len() as f64 - 0.6, knee: None, categories }
    }

    /// Spreads out `values`, and also has room for `others`, such as the ends of their intervals.
    pub fn around(mut values: Vec<f64>, others: &[f64]) -> Self {
        values.sort_by(f64::total_cmp);
        let all = values.iter().chain(others).copied();
        let (low, high) = (all.clone().fold(f64::INFINITY, f64::min), all.fold(f64::NEG_INFINITY, f64::max));
        if high - low < 1e-9 * high.abs().max(1.0) {
            return Self::linear(low - 0.5..high + 0.5);
        }
        // Zeros have one place on any scale.
        values.retain(|&value| value > 0.0);
        let median =
            values.get(values.len().saturating_sub(1) / 2).filter(|_| low >= 0.0 && values.len() > 2);
        let knee =
            median.filter(|&&median| median < CROWDED * high).map(|median| (median / 4.0).max(high / 2000.0));
        let axis = Self { knee, ..Self::linear(low..high) };
        let [low, high] = [low, high].map(|end| axis.stretch(end));
        let margin = MARGIN * (high - low);
        let unstretch = |place: f64| knee.map_or(place, |knee| knee * place.sinh());
        Self { ends: unstretch(low - margin)..unstretch(high + margin), ..axis }
    }

    pub fn is_logarithmic(&self) -> bool {
        self.knee.is_some()
    }

    fn stretch(&self, value: f64) -> f64 {
        self.knee.map_or(value, |knee| (value / knee).asinh())
    }

    /// Zero, and then powers of ten with as many steps between them as there is room for.
    fn logarithmic_ticks(&self, knee: f64) -> Vec<f64> {
        let with_steps = |steps: &[f64]| {
            let ticks = (-12..12).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
            let ticks = [0.0].into_iter().chain(ticks.filter(|&tick| tick >= 0.7 * knee));
            ticks.filter(|tick| self.ends.contains(tick)).collect::<Vec<_>>()
        };
        let choices = [&[1.0, 2.0, 5.0][..], &[1.0, 3.0]].map(with_steps);
        choices.into_iter().find(|ticks| ticks.len() <= MOST_TICKS).unwrap_or_else(|| with_steps(&[1.0]))
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let [start, at, end] = [self.ends.start, *value, self.ends.end].map(|value| self.stretch(value));
        first + (f64::from(last - first) * (at - start) / (end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match self.knee {
            _ if hint.max_num_points() == 0 => Vec::new(),
            _ if !self.categories.is_empty() => {
                (0..self.categories.len()).map(|index| index as f64).collect()
            }
            Some(knee) => self.logarithmic_ticks(knee),
            None => RangedCoordf64::from(self.ends.clone()).key_points(MOST_TICKS),
        }
    }

    fn range(&self) -> Range<f64> {
        self.ends.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        match self.categories.get(value.round() as usize) {
            Some(name) => name.clone(),
            // Adding zero turns -0 into 0.
            None => ((value * 1e9).round() / 1e9 + 0.0).to_string(),
        }
    }
}

#[test]
fn values_that_crowd_near_zero_are_spread_out() {
    let pixels = |values: &[f64]| {
        let axis = Axis::around(values.to_vec(), &[]);
        values.iter().map(|value| axis.map(value, (0, 600))).collect::<Vec<_>>()
    };
    let crowded = pixels(&[0.0, 0.001, 0.003, 0.005, 0.007, 0.04, 0.72]);
    assert!(crowded.array_windows().all(|[left, right]| right - left > 20), "{crowded:?}");
    assert_eq!(pixels(&[0.0, 1.0, 2.0, 4.0]), [22, 161, 300, 578]);
}
