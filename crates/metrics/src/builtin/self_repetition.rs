//! How often other texts hold a text's word 4-grams, on a log scale (Shaib et al.).

use crate::prelude::*;

fn self_repetition(corpus: &Corpus, chosen: &[bool]) -> Option<f64> {
    let mut shared = vec![0u64; chosen.len()];
    for holders in corpus.word_4grams().counts(chosen) {
        let others = holders.clone().filter(|&(_, count)| count > 0).count().saturating_sub(1);
        for (text, _) in holders {
            shared[text] += others as u64;
        }
    }
    let texts = (0..chosen.len()).filter(|&text| chosen[text] && !corpus.texts[text].words().is_empty());
    let scores: Vec<f64> = texts.map(|text| (shared[text] as f64).ln_1p()).collect();
    (scores.len() > 1).then(|| scores.iter().sum::<f64>() / scores.len() as f64)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "How often the arm's other texts hold a text's word 4-grams, on a log scale.";
    let metric = Metric::across("self_repetition", Goal::Lower, self_repetition);
    vec![metric.described("repeats across texts", about).never_negative()]
}

register_metric!(metrics);

#[test]
fn only_other_texts_count() {
    let value = crate::testing::value("self_repetition", &["a b c d e", "a b c d e", "x y z w x y z w"]);
    assert!((value.unwrap() - 2.0 * 3f64.ln() / 3.0).abs() < 1e-12);
}
