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
    let metric = |n| {
        let about = format!("The share of the token {n}-grams of all an arm's texts that are distinct.");
        let value = move |corpus: &Corpus, chosen: &[bool]| distinct(corpus, chosen, n);
        Metric::across(format!("distinct_{n}"), Goal::Higher, value)
            .described(format!("distinct {n}-grams"), about)
            .within(0.0..=1.0)
    };
    vec![metric(1), metric(2), metric(3), metric(4).main(0)]
}

register_metric!(metrics);

#[test]
fn ngrams_are_pooled_but_do_not_span_texts() {
    assert_eq!(crate::testing::value("distinct_2", &["abab", "abc"]), Some(0.6));
}
