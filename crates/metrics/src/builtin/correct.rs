//! The share of texts that begin with the dataset's `answer`: what a strategy costs text that has to repeat.

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    let is_correct = |text: &Text| Some(text.text.trim_start().starts_with(text.answer?.trim()));
    vec![Metric::rate("correct", Goal::Higher, is_correct).of_whole_text()]
}

register_metric!(metrics);

#[test]
fn only_the_beginning_counts() {
    let value = |text, answer| {
        crate::testing::value_of("correct", &Setting::default(), Text { text, answer, ..Text::default() })
    };
    assert_eq!(
        [" Ada Okoro said", " Ada Okor", " not Ada Okoro"].map(|text| value(text, Some("Ada Okoro"))),
        [1.0, 0.0, 0.0].map(Some)
    );
    assert_eq!(value("Ada", None), None);
}
