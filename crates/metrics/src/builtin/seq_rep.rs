//! The share of a text's token n-grams that it has used before (Welleck et al.).

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    (1..=4)
        .map(|n| {
            Metric::share(format!("seq_rep_{n}"), Goal::Lower, move |text| share(repeated(text.tokens, n)))
        })
        .collect()
}

register_metric!(metrics);

#[test]
fn texts_with_no_ngram_are_left_out() {
    assert_eq!(crate::testing::value("seq_rep_2", &["ababa", "abc", "a"]), Some(0.25));
}
