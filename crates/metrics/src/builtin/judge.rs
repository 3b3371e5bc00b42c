//! How likely a second model finds the text. Loops are very likely, so lower is not simply better.

use crate::is_shock;
use crate::prelude::*;

fn mean_nll(text: &Text) -> Option<f64> {
    let total: f64 = text.judged.iter().map(|&nll| f64::from(nll)).sum();
    (!text.judged.is_empty()).then(|| total / text.judged.len() as f64)
}

fn shock_share(text: &Text) -> Option<f64> {
    share(text.judged.iter().map(|&nll| is_shock(nll)))
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about_nll =
        "The judge's surprise at a token, in nats. Loops score lowest, so compare at equal repetition.";
    let about_shock = "The share of tokens that the judge gives under 0.1%. People's writing has some too.";
    vec![
        Metric::per_text("judge_nll", Goal::Neither, mean_nll)
            .described("judge's NLL", about_nll)
            .never_negative()
            .role(Role::Damage)
            .main(1),
        Metric::share("judge_shock", Goal::Neither, shock_share)
            .described("shocks", about_shock)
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
