//! What a text cost, how long it is, and why it ended.

use crate::prelude::*;

const FINISHES: [&str; 7] = ["eos", "length", "stop", "context", "dead_end", "budget", "cut"];

/// End-of-sequence is a draw that is kept, so a text without rewinds costs exactly 1.
fn draws_per_token(text: &Text) -> Option<[f64; 2]> {
    let cost = text.cost?;
    Some([cost.drawn as f64, (text.tokens.len() + usize::from(cost.finish == "eos")) as f64])
}

fn model_rows(text: &Text) -> Option<f64> {
    let cost = text.cost?;
    (cost.rows > 0).then_some(cost.rows as f64)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let length =
        |text: &Text| (text.text.is_empty() || !text.tokens.is_empty()).then_some(text.tokens.len() as f64);
    let finish = |name: &'static str| {
        Metric::rate(format!("finish_{name}"), Goal::Neither, move |text| Some(text.cost?.finish == name))
    };
    let costs = [
        Metric::per_text("length", Goal::Neither, length),
        Metric::ratio("draws_per_token", Goal::Neither, draws_per_token),
        Metric::per_text("model_rows", Goal::Neither, model_rows),
        Metric::ratio("rows_per_token", Goal::Neither, |text| {
            Some([model_rows(text)?, draws_per_token(text)?[1]])
        }),
        Metric::per_text("rewinds", Goal::Neither, |text| Some(text.cost?.rewinds as f64)),
        Metric::per_text("let_through", Goal::Neither, |text| Some(text.cost?.let_through as f64)),
    ];
    costs
        .map(Metric::never_negative)
        .into_iter()
        .chain(FINISHES.map(finish))
        .map(Metric::of_whole_text)
        .collect()
}

register_metric!(metrics);

#[test]
fn end_of_sequence_is_not_a_wasted_draw() {
    let cost = Some(crate::Cost { drawn: 3, rows: 6, rewinds: 0, let_through: 0, finish: "eos" });
    let value = |name| {
        crate::testing::value_of(name, &Setting::default(), Text { tokens: &[1, 2], cost, ..Text::default() })
    };
    assert_eq!(
        ["draws_per_token", "rows_per_token", "length", "finish_eos"].map(value),
        [1.0, 2.0, 2.0, 1.0].map(Some)
    );
}
