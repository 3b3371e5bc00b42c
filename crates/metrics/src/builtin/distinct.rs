//! Distinct token n-grams over all n-grams, pooled over texts (Pillutla et al.).

use crate::prelude::*;

fn distinct(corpus: &Corpus, chosen: &[bool], n: usize) -> Option<f64> {
    let postings = corpus.token_ngrams(n);
    let sum = |counts: &[u32]| {
        counts.iter().zip(chosen).map(|(&count, &chosen)| count as usize * usize::from(chosen)).sum::<usize>()
    };
    let listed = postings
        .counts(chosen)
        .map(|mut holders| usize::from(holders.any(|(_, count)| count > 0)))
        .sum::<usize>();
    let all = sum(&postings.totals);
    (all > 0).then(|| (listed + sum(&postings.unlisted)) as f64 / all as f64)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    (1..=4)
        .map(|n| {
            Metric::across(format!("distinct_{n}"), Goal::Higher, move |corpus, chosen| {
                distinct(corpus, chosen, n)
            })
        })
        .collect()
}

register_metric!(metrics);

#[test]
fn ngrams_are_pooled_but_do_not_span_texts() {
    assert_eq!(crate::testing::value("distinct_2", &["abab", "abc"]), Some(0.6));
}
