//! The share of words in a run of six that has come before, give or take case, punctuation and one word.

use foldhash::{HashSet, HashSetExt};

use crate::prelude::*;
use crate::text::coverage;

const RUN: usize = 6;

fn near_rep(text: &Text) -> Option<f64> {
    let words = text.words();
    let mut seen = HashSet::with_capacity(RUN * words.len());
    let has_come_before = |run: &[u64]| {
        // Each word is hashed with its place, so that taking one out leaves a pattern with a gap.
        let placed: [u64; RUN] = std::array::from_fn(|place| run[place].rotate_left(7 * place as u32));
        let whole = placed.iter().fold(0u64, |sum, word| sum.wrapping_add(*word));
        // Every pattern must be inserted, so `any`, which stops early, will not do.
        placed.iter().filter(|word| !seen.insert(whole.wrapping_sub(**word))).count() > 0
    };
    coverage(words.len(), RUN, words.windows(RUN).map(has_come_before))
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "The share of words in a run of six that has come before, give or take one word.";
    let metric = Metric::share("near_rep", Goal::Lower, near_rep);
    vec![metric.described("near repeats", about).role(Role::Repetition).main(3)]
}

register_metric!(metrics);

#[test]
fn it_sees_through_case_spacing_and_an_odd_word() {
    let value = |text: &str| crate::testing::value("near_rep", &[text]).unwrap();
    assert_eq!(value("We went down to the sea. WE went,  up to the SEA!"), 0.5);
    assert_eq!(value("We went down to the sea. We went up to the hills."), 0.0);
    assert!(value(&"我今天很好。".repeat(20)) > 0.9);
    assert_eq!(value("| name | age |\n|---|---|\n| Ann | 31 |\n| Bo | 45 |\n| Cy | 27 |"), 0.0);
}
