//! The share of words that equal the word before them.

use crate::prelude::*;

/// `None` leaves a text out.
fn measure(text: &Text) -> Option<f64> {
    share(text.words().windows(2).map(|pair| pair[0] == pair[1]))
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "The share of words that equal the word before them.";
    vec![Metric::share("my_idea", Goal::Lower, measure).described("doubled words", about)]
}

register_metric!(metrics);

#[test]
fn a_doubled_word_counts() {
    assert_eq!(crate::testing::value("my_idea", &["The the cat"]), Some(0.5));
}
