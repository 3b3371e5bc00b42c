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

/// The question that a metric helps to answer. Reports choose between arms, and draw their plots, by these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Are the answers right? No gain elsewhere makes up for a loss here.
    Answers,
    /// How much does a text repeat itself?
    Repetition,
    /// Does the text still make sense? Unless the goal is `Higher`, more is more harm.
    Damage,
    /// Harm of one narrow kind, whose absence says nothing of the text's sense.
    SideEffect,
    /// None of these.
    Other,
    /// How many tokens does a text have?
    Length,
    /// What does a kept token cost?
    Cost,
    /// What does a whole text cost?
    Compute,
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
    /// A few words for a heading or a sentence, such as "repeated 4-grams".
    pub title: String,
    /// What it means, in a sentence or two.
    pub about: String,
    /// The question that it helps to answer.
    pub role: Role,
    /// Its place among its role's columns of the main table, if it is there by default.
    pub main_place: Option<u8>,
    /// Which way is better.
    pub goal: Goal,
    /// Whether texts are cut to a common length before they are compared on it.
    pub depends_on_length: bool,
    /// Whether it is the share of texts that pass some test.
    pub is_rate: bool,
    /// Whether the best value is the human's, where there is a human row, rather than the furthest towards the goal.
    pub aims_at_human: bool,
    /// The values that it can take. Its intervals stay within them.
    pub range: RangeInclusive<f64>,
    /// How its value is computed.
    pub measure: Measure,
}

impl Metric {
    fn new(name: impl Into<String>, goal: Goal, measure: Measure) -> Self {
        let range = f64::NEG_INFINITY..=f64::INFINITY;
        let name = name.into();
        Self {
            title: name.replace('_', " "),
            name,
            about: String::new(),
            role: Role::Other,
            main_place: None,
            goal,
            depends_on_length: true,
            is_rate: false,
            aims_at_human: true,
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
            |[numerator, denominator]| (denominator > 0.0).then(|| numerator / denominator),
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

    /// Gives it a title and a meaning, which reports show beside it.
    pub fn described(self, title: impl Into<String>, about: impl Into<String>) -> Self {
        Self { title: title.into(), about: about.into(), ..self }
    }

    /// Sets the question that it helps to answer.
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Puts it in the main table, unless an experiment's `metrics` chooses others. Lower places come first.
    pub fn main(self, place: u8) -> Self {
        Self { main_place: Some(place), ..self }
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
        self.regardless_of_human().role(Role::Answers)
    }

    /// Whether each text has a value of its own, rather than only several together.
    pub fn is_per_text(&self) -> bool {
        matches!(self.measure, Measure::Summed { .. })
    }

    /// Its value for some texts.
    pub fn of(&self, corpus: &Corpus) -> Option<f64> {
        match &self.measure {
            Measure::Across(value) => value(corpus, &vec![true; corpus.texts.len()]),
            Measure::Summed { width, parts, combine } => {
                let mut rows = vec![0.0; width * corpus.texts.len()];
                rows.par_chunks_mut(*width).zip(&corpus.texts).for_each(|(row, text)| parts(text, row));
                let sums: Vec<f64> =
                    (0..*width).map(|column| rows.iter().skip(column).step_by(*width).sum()).collect();
                combine(&sums)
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
