//! Repeated words and word pairs (Fu et al.).

use foldhash::HashMap;

use crate::prelude::*;
use crate::text::coverage;

const WINDOW: usize = 16;

fn rep_w(text: &Text) -> Option<f64> {
    let words = text.spaced_words();
    share(words.iter().enumerate().map(|(at, word)| words[at.saturating_sub(WINDOW)..at].contains(word)))
}

fn rep_r(text: &Text) -> Option<f64> {
    let words = text.spaced_words();
    let mut counts = HashMap::<u64, u32>::with_capacity_and_hasher(words.len(), Default::default());
    for pair in ngrams(words, 2) {
        *counts.entry(pair).or_default() += 1;
    }
    coverage(words.len(), 2, ngrams(words, 2).map(|pair| counts[&pair] > 1))
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let metrics = [
        Metric::share("rep_w", Goal::Lower, rep_w)
            .described("repeated words", "The share of words that are among the 16 before them."),
        Metric::share("rep_r", Goal::Lower, rep_r)
            .described("repeated word pairs", "The share of words in a pair that occurs more than once."),
    ];
    metrics.map(|metric| metric.role(Role::Repetition)).into()
}

register_metric!(metrics);

#[test]
fn rep_r_covers_both_copies() {
    let value = |name| crate::testing::value(name, &["a b c a b", ""]);
    assert_eq!([value("rep_w"), value("rep_r")], [Some(0.4), Some(0.8)]);
}
