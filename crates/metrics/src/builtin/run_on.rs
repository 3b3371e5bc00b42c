//! The share of words that lie in very long sentences. A strategy can avoid repeats by never ending one.

use unicode_segmentation::UnicodeSegmentation;

use crate::prelude::*;

/// The most words that a sentence may have. A line end also ends a sentence.
const LONGEST: usize = 60;

fn measure(text: &Text) -> Option<f64> {
    let lengths = text.text.split_sentence_bounds().map(|sentence| sentence.unicode_words().count());
    share(lengths.flat_map(|words| std::iter::repeat_n(words > LONGEST, words)))
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "The share of words in sentences of over 60 words. Never ending one avoids repeats.";
    let metric = Metric::share("run_on", Goal::Lower, measure);
    vec![metric.described("run-on sentences", about).role(Role::SideEffect).main(1)]
}

register_metric!(metrics);

#[test]
fn only_the_words_of_a_long_sentence_count() {
    let value = |words: usize| {
        let text = format!("{}end. {}", "And ".repeat(words - 1), "It is so.\n".repeat(13));
        crate::testing::value("run_on", &[&text])
    };
    assert_eq!([value(60), value(61)], [Some(0.0), Some(0.61)]);
}
