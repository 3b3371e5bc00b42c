//! Every metric on one arm's texts, and on each resample of them.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use unloop_metrics::{Corpus, Measure, Metric, Text};

use super::sample::Sample;
use super::statistics::{Measured, Resamples};

pub struct Measurer<'a> {
    pub metrics: &'a [Metric],
    /// By unit.
    pub groups: &'a [usize],
    pub resamples: Resamples,
}

/// What the metrics make of each text.
pub struct Scores {
    /// A row for each text, with the parts of every summed metric side by side.
    parts: Vec<f64>,
    /// By metric: its place in a row.
    places: Vec<Range<usize>>,
    width: usize,
    /// By text.
    groups: Vec<usize>,
    /// By metric, for those that compare texts.
    across: Vec<Option<Measured>>,
}

impl Scores {
    /// One text's own value of a summed metric.
    pub fn value(&self, metrics: &[Metric], text: usize, metric: usize) -> Option<f64> {
        let Measure::Summed { combine, .. } = &metrics[metric].measure else { return None };
        combine(&self.parts[text * self.width..][self.places[metric].clone()])
    }
}

impl Measurer<'_> {
    /// Scores each sample, cut to `len` of its unit for the metrics that depend on length.
    pub fn score(&self, samples: &[Sample], len: impl Fn(usize) -> usize + Sync) -> Scores {
        let mut width = 0;
        let place = |metric: &Metric| {
            let start = width;
            width += if let Measure::Summed { width, .. } = metric.measure { width } else { 0 };
            start..width
        };
        let places: Vec<_> = self.metrics.iter().map(place).collect();
        let texts: Vec<Text> = samples.par_iter().map(|sample| sample.text(len(sample.unit))).collect();
        let mut parts = vec![0.0; width * samples.len()];
        parts.par_chunks_mut(width).zip(samples).zip(&texts).for_each(|((row, sample), text)| {
            let whole = (text.tokens.len() < sample.len).then(|| sample.text(usize::MAX));
            for (metric, place) in self.metrics.iter().zip(&places) {
                if let Measure::Summed { parts, .. } = &metric.measure {
                    parts(
                        whole.as_ref().filter(|_| !metric.depends_on_length).unwrap_or(text),
                        &mut row[place.clone()],
                    );
                }
            }
        });
        let groups = samples.iter().map(|sample| self.groups[sample.unit]).collect();
        Scores { across: self.across(samples, &texts), parts, places, width, groups }
    }

    /// Each seed is a corpus of its own, or an arm would be blamed for agreeing with itself.
    fn across(&self, samples: &[Sample], texts: &[Text]) -> Vec<Option<Measured>> {
        let mut by_seed: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (index, sample) in samples.iter().enumerate() {
            by_seed.entry(sample.seed).or_default().push(index);
        }
        let everything = vec![true; self.resamples.groups];
        let choices: Vec<&Vec<bool>> = [&everything].into_iter().chain(&self.resamples.halves).collect();
        let mut sums = vec![vec![(0.0, 0.0); choices.len()]; self.metrics.len()];
        for members in by_seed.values() {
            let corpus = Corpus::new(members.iter().map(|&index| &texts[index]));
            self.metrics.par_iter().zip(&mut sums).for_each(|(metric, sums)| {
                let Measure::Across(value) = &metric.measure else { return };
                let add = |(sum, choice): (&mut (f64, f64), &&Vec<bool>)| {
                    let chosen: Vec<bool> =
                        members.iter().map(|&index| choice[self.groups[samples[index].unit]]).collect();
                    *sum = value(&corpus, &chosen).map_or(*sum, |value| (sum.0 + value, sum.1 + 1.0));
                };
                // The whole comes first, so that the corpus has built its indexes before the halves ask for them.
                add((&mut sums[0], &choices[0]));
                sums[1..].par_iter_mut().zip(&choices[1..]).for_each(add);
            });
        }
        let groups = count_distinct(samples.iter().map(|sample| self.groups[sample.unit]));
        let measured = |(metric, sums): (&Metric, Vec<(f64, f64)>)| {
            let mut means = sums.into_iter().map(|(sum, seeds)| sum / seeds);
            let value = means.next().filter(|value| value.is_finite());
            matches!(metric.measure, Measure::Across(_)).then(|| Measured {
                value,
                resampled: means.collect(),
                groups,
                is_rate: false,
            })
        };
        self.metrics.iter().zip(sums).map(measured).collect()
    }

    /// Whether a text of one has a value where its partner in the other has none.
    pub fn are_unpaired(&self, ours: &Scores, theirs: &Scores) -> bool {
        let differs = |text, metric| {
            ours.value(self.metrics, text, metric).is_some()
                != theirs.value(self.metrics, text, metric).is_some()
        };
        (0..ours.groups.len()).any(|text| (0..self.metrics.len()).any(|metric| differs(text, metric)))
    }

    /// Every metric over all the texts. With a `partner`, only the texts that have a value there too count.
    pub fn total(&self, scores: &Scores, partner: Option<&Scores>) -> Vec<Measured> {
        let width = scores.width;
        let texts = 0..scores.groups.len();
        let counts =
            |text, metric| partner.is_none_or(|partner| partner.value(self.metrics, text, metric).is_some());
        let mut by_group = vec![0.0; width * self.resamples.groups];
        for text in texts.clone() {
            for (_, place) in scores.places.iter().enumerate().filter(|(metric, _)| counts(text, *metric)) {
                for at in place.clone() {
                    by_group[scores.groups[text] * width + at] += scores.parts[text * width + at];
                }
            }
        }
        let weighted = |weights: &Vec<u8>| {
            let mut sums = vec![0.0; width];
            for (row, &weight) in by_group.chunks(width).zip(weights).filter(|(_, weight)| **weight > 0) {
                for (sum, part) in sums.iter_mut().zip(row) {
                    *sum += f64::from(weight) * part;
                }
            }
            sums
        };
        let whole = weighted(&vec![1; self.resamples.groups]);
        let resampled = self.resamples.bootstrap.par_iter().map(weighted).collect::<Vec<_>>();

        let measured = |(index, metric): (usize, &Metric)| {
            let Measure::Summed { combine, .. } = &metric.measure else {
                return scores.across[index].clone().unwrap_or_default();
            };
            let value = |sums: &Vec<f64>| combine(&sums[scores.places[index].clone()]);
            let values = || {
                texts
                    .clone()
                    .filter(|&text| counts(text, index))
                    .filter_map(|text| Some((text, scores.value(self.metrics, text, index)?)))
            };
            Measured {
                value: value(&whole),
                resampled: resampled.iter().map(|sums| value(sums).unwrap_or(f64::NAN)).collect(),
                groups: count_distinct(values().map(|(text, _)| scores.groups[text])),
                is_rate: metric.is_rate,
            }
        };
        self.metrics.par_iter().enumerate().map(measured).collect()
    }
}

fn count_distinct(groups: impl Iterator<Item = usize>) -> usize {
    groups.collect::<foldhash::HashSet<_>>().len()
}
