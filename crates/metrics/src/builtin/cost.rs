//! What a text cost, how long it is, and why it ended.

use crate::prelude::*;

const FINISHES: [&str; 7] = ["eos", "length", "stop", "context", "dead_end", "budget", "cut"];

/// End-of-sequence is a draw that is kept, so a text without rewinds costs exactly 1.
fn kept_draws(text: &Text) -> Option<f64> {
    Some((text.tokens.len() + usize::from(text.cost?.finish == "eos")) as f64)
}

fn draws_per_token(text: &Text) -> Option<[f64; 2]> {
    Some([text.cost?.drawn as f64, kept_draws(text)?])
}

fn rows_per_token(text: &Text) -> Option<[f64; 2]> {
    Some([model_rows(text)?, kept_draws(text)?])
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
            .described(format!("ended by {name}"), format!("The share of texts whose finish is {name}."))
    };
    let costs = [
        Metric::per_text("length", Goal::Neither, length)
            .described("length", "The tokens that a text keeps. Short texts repeat less.")
            .role(Role::Length)
            .main(0),
        Metric::ratio("draws_per_token", Goal::Neither, draws_per_token)
            .described("draws per token", "All draws, discarded ones too, over the tokens kept.")
            .role(Role::Cost)
            .main(1),
        Metric::per_text("model_rows", Goal::Neither, model_rows)
            .described("model rows per text", "The rows of logits that a text asked of all its models.")
            .role(Role::Compute),
        Metric::ratio("rows_per_token", Goal::Neither, rows_per_token)
            .described("model rows per token", "Rows of logits over the tokens kept. Plain sampling costs 1.")
            .role(Role::Cost)
            .main(0),
        Metric::per_text("tokens_spent", Goal::Neither, |text| Some(text.cost?.drawn as f64))
            .described("tokens spent", "All the tokens drawn for a text, discarded ones too.")
            .role(Role::Compute),
        Metric::per_text("rewinds", Goal::Neither, |text| Some(text.cost?.rewinds as f64))
            .described("rewinds", "How many times a text went back."),
        Metric::per_text("let_through", Goal::Neither, |text| Some(text.cost?.let_through as f64))
            .described("let through", "A text's tokens that completed a match which could not be rewound."),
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
