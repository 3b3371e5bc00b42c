//! How likely a second model finds the text. Loops are very likely, so lower is not simply better.

use crate::prelude::*;

/// The probability under which a token is a shock.
const SHOCK: f32 = 0.001;

fn metrics(_: &Setting) -> Vec<Metric> {
    let mean =
        |values: &[f32]| values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    vec![
        Metric::per_text("judge_nll", Goal::Neither, move |text| {
            (!text.judged.is_empty()).then(|| mean(text.judged))
        }),
        Metric::share("judge_shock", Goal::Neither, |text| {
            share(text.judged.iter().map(|&nll| nll > -SHOCK.ln()))
        }),
    ]
}

register_metric!(metrics);

#[test]
fn a_shock_is_under_one_in_a_thousand() {
    let value = |name| {
        crate::testing::value_of(
            name,
            &Setting::default(),
            Text { judged: &[6.5, 7.0, 1.5, 1.0], ..Text::default() },
        )
    };
    assert_eq!([value("judge_nll"), value("judge_shock")], [Some(4.0), Some(0.25)]);
}
