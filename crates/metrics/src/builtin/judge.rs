//! How likely a second model finds the text. Loops are very likely, so lower is not simply better.

use crate::is_shock;
use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    let mean =
        |values: &[f32]| values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    vec![
        Metric::per_text("judge_nll", Goal::Neither, move |text| {
            (!text.judged.is_empty()).then(|| mean(text.judged))
        })
        .described(
            "judge's NLL",
            "The judge's surprise at a token, in nats. Loops score lowest, so compare at equal repetition.",
        )
        .never_negative()
        .role(Role::Damage)
        .main(1),
        Metric::share("judge_shock", Goal::Neither, |text| {
            share(text.judged.iter().map(|&nll| is_shock(nll)))
        })
        .described(
            "shocks",
            "The share of tokens that the judge gives under 0.1%. People's writing has some too.",
        )
        .role(Role::Damage)
        .main(0),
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
