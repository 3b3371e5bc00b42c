//! The share of texts that end in a loop (Holtzman et al.).

use crate::prelude::*;

const LONGEST_PERIOD: usize = 90;

fn ends_in_loop(tokens: &[u32]) -> bool {
    let copies =
        |period: usize| tokens.rchunks_exact(period).take_while(|copy| tokens.ends_with(copy)).count();
    let best =
        (1..=LONGEST_PERIOD).rev().map(|period| (period, copies(period))).max_by_key(|&(_, copies)| copies);
    best.is_some_and(|(period, copies)| (copies >= 2 && period >= 3) || copies > 50)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about =
        "The share of texts that end in exact copies of some tokens. One stray token hides such a loop.";
    let is_loop = |text: &Text| (!text.tokens.is_empty()).then(|| ends_in_loop(text.tokens));
    let metric = Metric::rate("loop_rate", Goal::Lower, is_loop);
    vec![metric.described("looping ends", about).role(Role::Repetition).main(2)]
}

register_metric!(metrics);

#[test]
fn a_loop_needs_a_long_period_or_many_copies() {
    let is_loop = |text: &str| crate::testing::value("loop_rate", &[text]) == Some(1.0);
    assert!(is_loop("xabcabc") && is_loop(&"a".repeat(51)) && is_loop(&"我很好。".repeat(20)));
    assert!(
        !is_loop("abcabcx") && !is_loop(&"ab".repeat(20)) && !is_loop("| a | 1 |\n| b | 2 |\n| c | 3 |\n")
    );
}
