//! Repeated word n-grams, pooled over texts, and their product (Su et al.).
//! As in the paper's script, each text's last n-gram is left out, and rates are rounded before use.

use crate::prelude::*;

/// Repeated n-grams, and all n-grams.
fn counts(text: &Text, n: usize) -> [f64; 2] {
    let words = text.spaced_words().split_last().map_or(&[][..], |(_, rest)| rest);
    let flags = repeated(words, n);
    let all = flags.len();
    [flags.filter(|&flag| flag).count() as f64, all as f64]
}

fn rate([repeats, all]: [f64; 2]) -> Option<f64> {
    (all > 0.0).then(|| (1e4 * repeats / all).round() / 100.0)
}

fn diversity(sums: [f64; 6]) -> Option<f64> {
    let product: Option<f64> =
        sums.as_chunks().0.iter().map(|&counts| Some(1.0 - rate(counts)? / 100.0)).product();
    Some((1e4 * product?).round() / 100.0)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let all_counts =
        |text: &Text| [2, 3, 4].map(|n| counts(text, n)).as_flattened().try_into().expect("three pairs");
    let rates = (2..=4).map(|n| {
        let about = format!("The percentage of word {n}-grams that came earlier in their own text.");
        Metric::pooled(format!("simctg_rep_{n}"), Goal::Lower, move |text| counts(text, n), rate)
            .described(format!("rep-{n}"), about)
    });
    let diversity = Metric::pooled("simctg_diversity", Goal::Higher, all_counts, diversity)
        .described("diversity", "The product of the shares of new word 2-, 3- and 4-grams, as a percentage.");
    rates.chain([diversity]).map(|metric| metric.within(0.0..=100.0).role(Role::Repetition)).collect()
}

register_metric!(metrics);

#[test]
fn counts_are_pooled_without_each_last_ngram() {
    let value = |name| crate::testing::value(name, &["a b a b a b", "c d e"]);
    assert_eq!(value("simctg_rep_2"), Some(40.0));
    assert_eq!(value("simctg_rep_3"), Some(33.33));
    assert_eq!(value("simctg_diversity"), Some(40.0));
}
