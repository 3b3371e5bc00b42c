//! How long a reasoning model thought, and whether it came to an answer.

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    vec![
        Metric::rate("answered", Goal::Higher, |text| Some(text.thinking?.is_answered))
            .described("answered", "Of the texts that think, the share whose thinking ended in an answer.")
            .of_whole_text()
            .main(0),
        Metric::per_text("thinking_tokens", Goal::Neither, |text| Some(text.thinking?.tokens as f64))
            .described(
                "thinking tokens",
                "The tokens of thinking that a text keeps, of the texts that think.",
            )
            .role(Role::Length)
            .never_negative()
            .of_whole_text()
            .main(1),
    ]
}

register_metric!(metrics);
