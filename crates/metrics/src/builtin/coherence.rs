//! How alike a prompt and its text are to the embedder (after Su et al.). A text that repeats its prompt scores high.

use crate::prelude::*;

fn cosine(text: &Text) -> Option<f64> {
    let (prompt, text) = (text.embeddings.prompt, text.embeddings.text);
    let products = prompt.iter().zip(text).map(|(a, b)| f64::from(a * b));
    (!prompt.is_empty() && !text.is_empty()).then(|| products.sum())
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "How alike a prompt and its text are to the embedder. Repeating the prompt scores high.";
    let metric = Metric::per_text("coherence", Goal::Higher, cosine).within(-1.0..=1.0).of_whole_text();
    vec![metric.described("coherence", about).role(Role::Damage).main(3)]
}

register_metric!(metrics);

#[test]
fn it_is_the_cosine_and_needs_both_sides() {
    let value = |prompt| {
        let embeddings = crate::Embeddings { prompt, text: &[0.0, 1.0], ..Default::default() };
        crate::testing::value_of("coherence", &Setting::default(), Text { embeddings, ..Text::default() })
    };
    assert_eq!([value(&[0.866, 0.5]), value(&[])], [Some(0.5), None]);
}
