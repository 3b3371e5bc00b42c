//! The share of a text's token n-grams that it has used before (Welleck et al.).

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    let metric = |n| {
        let about = format!(
            "The share of a text's token {n}-grams that it has used before. Banning them wins here by construction."
        );
        Metric::share(format!("seq_rep_{n}"), Goal::Lower, move |text| share(repeated(text.tokens, n)))
            .described(format!("repeated {n}-grams"), about)
            .role(Role::Repetition)
    };
    vec![metric(1), metric(2), metric(3), metric(4).main(0)]
}

register_metric!(metrics);

#[test]
fn texts_with_no_ngram_are_left_out() {
    assert_eq!(crate::testing::value("seq_rep_2", &["ababa", "abc", "a"]), Some(0.25));
}
