//! The share of texts that are stuck, by the evidence that the `loops` detector weighs.

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    let is_stuck = |text: &Text| (!text.text.is_empty()).then(|| text.is_stuck());
    let about = "The share of texts that fall into a loop, be it exact, counting or drifting.";
    let metric = Metric::rate("stuck_rate", Goal::Lower, is_stuck).of_whole_text();
    vec![metric.described("stuck texts", about).role(Role::Repetition).main(1)]
}

register_metric!(metrics);

#[test]
fn it_sees_counters_and_long_periods_and_spares_a_finished_table() {
    let is_stuck = |text: &str, finish| {
        let cost = Some(crate::Cost { drawn: 0, rows: 0, rewinds: 0, let_through: 0, finish });
        crate::testing::value_of("stuck_rate", &Setting::default(), Text { text, cost, ..Text::default() })
            == Some(1.0)
    };
    let counting: String = (1..20).map(|number| format!("{number}. Cotton\n")).collect();
    let long_lap: String =
        ('a'..='z').flat_map(|first| ('a'..='e').flat_map(move |second| [first, second, ' '])).collect();
    let table = "| 0 | 0 | 0 |\n".repeat(8);
    assert!(is_stuck(&counting, "length") && is_stuck(&long_lap.repeat(6), "eos"));
    assert!(!is_stuck(&table, "eos") && !is_stuck(&long_lap, "length"));
}
