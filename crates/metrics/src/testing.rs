//! Short ways to try metrics in tests.

use crate::{Corpus, Metric, Setting, Text};

/// Runs `test` on the texts as a corpus, with their bytes for tokens.
fn with_corpus<T>(texts: &[&str], test: impl FnOnce(&Corpus) -> T) -> T {
    let tokens: Vec<Vec<u32>> = texts.iter().map(|text| text.bytes().map(u32::from).collect()).collect();
    let texts: Vec<Text> =
        texts.iter().zip(&tokens).map(|(text, tokens)| Text { text, tokens, ..Text::default() }).collect();
    test(&Corpus::new(&texts))
}

fn named(name: &str, setting: &Setting) -> Metric {
    Metric::all(setting)
        .into_iter()
        .find(|metric| metric.name == name)
        .unwrap_or_else(|| panic!("no metric `{name}`"))
}

/// A metric's value for some texts, with their bytes for tokens.
pub fn value(name: &str, texts: &[&str]) -> Option<f64> {
    with_corpus(texts, |corpus| named(name, &Setting::default()).of(corpus))
}

/// A metric's value for one text.
pub fn value_of(name: &str, setting: &Setting, text: Text) -> Option<f64> {
    named(name, setting).of(&Corpus::new([&text]))
}

/// Empty, tiny and odd texts must give a finite number or a blank.
pub fn check(metrics: fn(&Setting) -> Vec<Metric>) {
    let corpora: [&[&str]; 6] =
        [&[], &[""], &["", ""], &["a"], &[" \n\n", "猫🌊"], &["a a a a a a a a a", "", "a a a a b"]];
    for metric in metrics(&Setting { phrases: vec!["a".into()], ..Setting::default() }) {
        for texts in corpora {
            let value = with_corpus(texts, |corpus| metric.of(corpus));
            assert!(
                value.is_none_or(|value| value.is_finite() && metric.range.contains(&value)),
                "{} is {value:?} for {texts:?}",
                metric.name
            );
        }
    }
}
