//! Metrics on one arm's texts, and on each resample of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use unloop_metrics::{Corpus, Measure, Metric, Text};

use super::resamples::Resamples;
use super::sample::Sample;
use super::statistics::Measured;

pub struct Measurer<'a> {
    metrics: Arc<[Metric]>,
    /// By unit.
    groups: &'a [usize],
    resamples: Resamples,
    /// By metric: its place in a row of parts.
    part_ranges: Vec<Range<usize>>,
    width: usize,
}

/// What the metrics make of each text.
#[derive(Clone)]
pub struct Scores {
    /// A row for each unit, with the parts of every summed metric side by side.
    parts: Vec<f64>,
    /// By unit. The human may lack some.
    has_text: Vec<bool>,
    /// By metric, for those that compare texts.
    across: Vec<Measured>,
}

impl<'a> Measurer<'a> {
    pub fn new(metrics: Arc<[Metric]>, groups: &'a [usize], arms: usize) -> Self {
        let mut width = 0;
        let part_range = |metric: &Metric| {
            let start = width;
            width += if let Measure::Summed { width, .. } = metric.measure { width } else { 0 };
            start..width
        };
        let part_ranges = metrics.iter().map(part_range).collect();
        let group_count = groups.iter().max().map_or(0, |last| last + 1);
        Self {
            metrics,
            groups,
            resamples: Resamples::new(group_count, groups.len() * arms),
            part_ranges,
            width,
        }
    }

    /// Every metric, on whole texts.
    pub fn score(&self, samples: &[Sample]) -> Scores {
        let mut scores = Scores {
            parts: vec![0.0; self.width * self.groups.len()],
            has_text: vec![false; self.groups.len()],
            across: vec![Measured::default(); self.metrics.len()],
        };
        for sample in samples {
            scores.has_text[sample.unit] = true;
        }
        let metrics: Vec<usize> = (0..self.metrics.len()).collect();
        self.fill(&mut scores, samples, &metrics, |_| None);
        scores
    }

    /// The scores once each text is cut to `lengths[unit]`, for those of `metrics` that depend on length.
    /// `None` if that cuts nothing.
    pub fn cut(
        &self,
        whole: &Scores,
        samples: &[Sample],
        metrics: &[usize],
        lengths: &[usize],
    ) -> Option<Scores> {
        if samples.iter().all(|sample| sample.len <= lengths[sample.unit]) {
            return None;
        }
        let mut metrics = metrics.to_vec();
        metrics.retain(|&metric| self.metrics[metric].depends_on_length);
        let mut scores = whole.clone();
        self.fill(&mut scores, samples, &metrics, |unit| Some(lengths[unit]));
        Some(scores)
    }

    /// With a `cut`, a text that is no longer than it keeps the parts that it has.
    fn fill(
        &self,
        scores: &mut Scores,
        samples: &[Sample],
        metrics: &[usize],
        cut: impl Fn(usize) -> Option<usize> + Sync,
    ) {
        let texts: Vec<Text> =
            samples.par_iter().map(|sample| sample.text(cut(sample.unit).unwrap_or(usize::MAX))).collect();
        let rows = scores.parts.chunks_mut(self.width).zip(&scores.has_text);
        let rows: Vec<&mut [f64]> = rows.filter_map(|(row, &has_text)| has_text.then_some(row)).collect();
        rows.into_par_iter().zip(samples).zip(&texts).for_each(|((row, sample), text)| {
            if cut(sample.unit).is_some_and(|len| len >= sample.len) {
                return;
            }
            for &metric in metrics {
                if let Measure::Summed { parts, .. } = &self.metrics[metric].measure {
                    parts(text, &mut row[self.part_ranges[metric].clone()]);
                }
            }
        });
        let mut across = metrics.to_vec();
        across.retain(|&metric| !self.metrics[metric].is_per_text());
        for (&metric, measured) in across.iter().zip(self.across(&across, samples, &texts)) {
            scores.across[metric] = measured;
        }
    }

    /// Each seed is a corpus of its own, or an arm would be blamed for agreeing with itself.
    fn across(&self, metrics: &[usize], samples: &[Sample], texts: &[Text]) -> Vec<Measured> {
        let mut by_seed: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (index, sample) in samples.iter().enumerate() {
            by_seed.entry(sample.seed).or_default().push(index);
        }
        let everything = vec![true; self.resamples.groups];
        let choices: Vec<&Vec<bool>> = [&everything].into_iter().chain(&self.resamples.halves).collect();
        let mut sums = vec![vec![(0.0, 0.0); choices.len()]; metrics.len()];
        for members in by_seed.values() {
            let corpus = Corpus::new(members.iter().map(|&index| &texts[index]));
            metrics.par_iter().zip(&mut sums).for_each(|(&metric, sums)| {
                let Measure::Across(value) = &self.metrics[metric].measure else { return };
                let add = |((total, seeds), choice): (&mut (f64, f64), &&Vec<bool>)| {
                    let chosen: Vec<bool> =
                        members.iter().map(|&index| choice[self.groups[samples[index].unit]]).collect();
                    if let Some(value) = value(&corpus, &chosen) {
                        *total += value;
                        *seeds += 1.0;
                    }
                };
                // The whole comes first, so that the corpus has built its indexes before the halves ask for them.
                add((&mut sums[0], &choices[0]));
                sums[1..].par_iter_mut().zip(&choices[1..]).for_each(add);
            });
        }
        let groups = self.count_groups(samples.iter().map(|sample| sample.unit));
        let measured = |sums: Vec<(f64, f64)>| {
            let mut means = sums.into_iter().map(|(sum, seeds)| sum / seeds);
            let value = means.next().filter(|value| value.is_finite());
            Measured { value, resampled: means.collect(), groups, trials: None }
        };
        sums.into_iter().map(measured).collect()
    }

    fn parts<'s>(&self, scores: &'s Scores, unit: usize, metric: usize) -> &'s [f64] {
        &scores.parts[unit * self.width..][self.part_ranges[metric].clone()]
    }

    /// One text's own value of a summed metric.
    pub fn value(&self, scores: &Scores, unit: usize, metric: usize) -> Option<f64> {
        let Measure::Summed { combine, .. } = &self.metrics[metric].measure else { return None };
        combine(self.parts(scores, unit, metric)).filter(|_| scores.has_text[unit])
    }

    /// Whether the same units have a value in both.
    pub fn are_paired(&self, ours: &Scores, theirs: &Scores, metric: usize) -> bool {
        let has_value = |scores, unit| self.value(scores, unit, metric).is_some();
        (0..self.groups.len()).all(|unit| has_value(ours, unit) == has_value(theirs, unit))
    }

    /// A metric over all the texts, or with a `partner`, over those whose partner has a value.
    pub fn total(&self, scores: &Scores, metric: usize, partner: Option<&Scores>) -> Measured {
        let Measure::Summed { width, ref combine, .. } = self.metrics[metric].measure else {
            return scores.across[metric].clone();
        };
        let is_included =
            |&unit: &usize| partner.is_none_or(|partner| self.value(partner, unit, metric).is_some());
        let mut by_part = vec![vec![0.0; self.resamples.groups]; width];
        let mut scored = Vec::new();
        for unit in (0..self.groups.len()).filter(is_included) {
            for (by_group, part) in by_part.iter_mut().zip(self.parts(scores, unit, metric)) {
                by_group[self.groups[unit]] += part;
            }
            if self.value(scores, unit, metric).is_some() {
                scored.push(unit);
            }
        }

        let mut sums: Vec<f64> = by_part.iter().map(|by_group| by_group.iter().sum()).collect();
        let value = combine(&sums);
        let mut resampled = Vec::new();
        if value.is_some() {
            for draws in &self.resamples.bootstrap {
                for (sum, by_group) in sums.iter_mut().zip(&by_part) {
                    *sum = weighted_sum(by_group, draws);
                }
                resampled.push(combine(&sums).unwrap_or(f64::NAN));
            }
        }
        let trials = self.metrics[metric].is_rate.then_some(scored.len());
        Measured { value, resampled, groups: self.count_groups(scored.into_iter()), trials }
    }

    fn count_groups(&self, units: impl Iterator<Item = usize>) -> usize {
        units.map(|unit| self.groups[unit]).collect::<foldhash::HashSet<_>>().len()
    }
}

/// In eight running sums, so that the compiler can use vectors.
fn weighted_sum(values: &[f64], weights: &[u8]) -> f64 {
    let ((values, last_values), (weights, last_weights)) =
        (values.as_chunks::<8>(), weights.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (values, weights) in values.iter().zip(weights) {
        for lane in 0..8 {
            sums[lane] += values[lane] * f64::from(weights[lane]);
        }
    }
    let last = last_values.iter().zip(last_weights).map(|(value, &weight)| value * f64::from(weight));
    sums.into_iter().chain(last).sum()
}
