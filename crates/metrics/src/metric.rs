//! What a metric is, and the ways to build one.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use rayon::prelude::*;
use unicode_segmentation::UnicodeSegmentation;

use crate::text::hash_word;
use crate::{Corpus, Text};

/// Which way is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Less is better, as with repetition.
    Lower,
    /// More is better, as with diversity.
    Higher,
    /// A difference is reported, but not called better or worse.
    Neither,
}

type Parts = dyn Fn(&Text, &mut [f64]) + Send + Sync;
type Combine = dyn Fn(&[f64]) -> Option<f64> + Send + Sync;
type Across = dyn Fn(&Corpus, &[bool]) -> Option<f64> + Send + Sync;

/// How a metric's value is computed.
pub enum Measure {
    /// Each text gives `width` numbers, and `combine` turns their sums over any texts into the value.
    Summed {
        /// How many numbers a text gives.
        width: usize,
        /// Writes one text's numbers.
        parts: Box<Parts>,
        /// Gives `None` where the sums have no value, as with no texts.
        combine: Box<Combine>,
    },
    /// It compares texts with each other: those of the corpus whose flag is set.
    Across(Box<Across>),
}

/// A named measure of texts, and how a report should compare arms on it.
pub struct Metric {
    /// What reports and experiments call it, such as `seq_rep_4`.
    pub name: String,
    /// Which way is better.
    pub goal: Goal,
    /// Whether texts are cut to a common length before they are compared on it.
    pub depends_on_length: bool,
    /// Whether it is the share of texts that pass some test.
    pub is_rate: bool,
    /// Whether the best value is the human's, where there is a human row, rather than the furthest towards the goal.
    pub aims_at_human: bool,
    /// Whether doing worse on it is a loss that no gain elsewhere makes up for.
    pub is_vital: bool,
    /// The values that it can take. Its intervals stay within them.
    pub range: RangeInclusive<f64>,
    /// How its value is computed.
    pub measure: Measure,
}

impl Metric {
    fn new(name: impl Into<String>, goal: Goal, measure: Measure) -> Self {
        let range = f64::NEG_INFINITY..=f64::INFINITY;
        Self {
            name: name.into(),
            goal,
            depends_on_length: true,
            is_rate: false,
            aims_at_human: true,
            is_vital: false,
            range,
            measure,
        }
    }

    /// The mean, over the texts that have a value.
    pub fn per_text(
        name: impl Into<String>,
        goal: Goal,
        value: impl Fn(&Text) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        Self::ratio(name, goal, move |text| Some([value(text).filter(|value| value.is_finite())?, 1.0]))
    }

    /// The mean of a value from 0 to 1, over the texts that have one.
    pub fn share(
        name: impl Into<String>,
        goal: Goal,
        value: impl Fn(&Text) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        Self::per_text(name, goal, value).within(0.0..=1.0)
    }

    /// The share of texts that pass a test, among those that it applies to.
    pub fn rate(
        name: impl Into<String>,
        goal: Goal,
        test: impl Fn(&Text) -> Option<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { is_rate: true, ..Self::share(name, goal, move |text| test(text).map(f64::from)) }
    }

    /// One total over another.
    pub fn ratio(
        name: impl Into<String>,
        goal: Goal,
        parts: impl Fn(&Text) -> Option<[f64; 2]> + Send + Sync + 'static,
    ) -> Self {
        Self::pooled(
            name,
            goal,
            move |text| parts(text).unwrap_or_default(),
            |[over, under]| (under > 0.0).then(|| over / under),
        )
    }

    /// Any function of totals.
    pub fn pooled<const N: usize>(
        name: impl Into<String>,
        goal: Goal,
        parts: impl Fn(&Text) -> [f64; N] + Send + Sync + 'static,
        combine: impl Fn([f64; N]) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        let measure = Measure::Summed {
            width: N,
            parts: Box::new(move |text, out| out.copy_from_slice(&parts(text))),
            combine: Box::new(move |sums| combine(sums.try_into().ok()?)),
        };
        Self::new(name, goal, measure)
    }

    /// A function of several texts together.
    pub fn across(
        name: impl Into<String>,
        goal: Goal,
        value: impl Fn(&Corpus, &[bool]) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, goal, Measure::Across(Box::new(value)))
    }

    /// Sets the values that it can take, and so bounds its intervals.
    pub fn within(self, range: RangeInclusive<f64>) -> Self {
        Self { range, ..self }
    }

    /// Keeps its intervals from reaching below zero.
    pub fn never_negative(self) -> Self {
        self.within(0.0..=f64::INFINITY)
    }

    /// Marks a metric that only has a meaning for a whole text, such as its cost.
    pub fn of_whole_text(self) -> Self {
        Self { depends_on_length: false, ..self }
    }

    /// Marks a metric on which going further than the human is still better.
    pub fn regardless_of_human(self) -> Self {
        Self { aims_at_human: false, ..self }
    }

    /// Marks a metric of right answers. An arm that does worse on it is never called better.
    pub fn vital(self) -> Self {
        Self { is_vital: true, ..self.regardless_of_human() }
    }

    /// Its value for some texts.
    pub fn of(&self, corpus: &Corpus) -> Option<f64> {
        match &self.measure {
            Measure::Across(value) => value(corpus, &vec![true; corpus.texts.len()]),
            Measure::Summed { width, parts, combine } => {
                let mut rows = vec![0.0; width * corpus.texts.len()];
                rows.par_chunks_mut(*width).zip(&corpus.texts).for_each(|(row, text)| parts(text, row));
                combine(
                    &(0..*width)
                        .map(|column| rows.iter().skip(column).step_by(*width).sum())
                        .collect::<Vec<f64>>(),
                )
            }
        }
    }
}

/// What metrics may need beyond one text.
#[derive(Clone, Default)]
pub struct Setting {
    /// The names of the prompt template's fields.
    pub fields: Vec<String>,
    /// The list for `phrase_rate`.
    pub phrases: Vec<String>,
    /// The hashes of words that are known to exist.
    pub known_words: std::sync::Arc<HashSet<u64>>,
}

impl Setting {
    /// Takes as known each word of these texts and their prompts, unless an edit fell inside it.
    pub fn learn_words<'a>(&mut self, texts: impl ParallelIterator<Item = Text<'a>>) {
        let add = |mut known: HashSet<u64>, text: Text| {
            let unedited =
                text.text.unicode_word_indices().filter(|&(start, word)| !text.is_edited(start, word));
            known.extend(unedited.map(|(_, word)| word).chain(text.prompt.unicode_words()).map(hash_word));
            known
        };
        self.known_words = texts.fold(HashSet::default, add).flatten_iter().collect::<HashSet<u64>>().into();
    }
}
