//! Uses of a given list's phrases per 1,000 words.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::prelude::*;
use crate::unicode_words;

fn metrics(setting: &Setting) -> Vec<Metric> {
    let mut by_len: BTreeMap<usize, HashSet<u64>> = BTreeMap::new();
    for words in setting.phrases.iter().map(|phrase| unicode_words(phrase)).filter(|words| !words.is_empty())
    {
        by_len.entry(words.len()).or_default().extend(ngrams(&words, words.len()));
    }
    let parts = move |text: &Text| {
        let uses = by_len
            .iter()
            .map(|(&len, phrases)| ngrams(text.words(), len).filter(|run| phrases.contains(run)).count());
        (!by_len.is_empty()).then(|| [1000.0 * uses.sum::<usize>() as f64, text.words().len() as f64])
    };
    let about = "Uses of the experiment's phrases per 1,000 words.";
    let metric = Metric::ratio("phrase_rate", Goal::Lower, parts).never_negative();
    vec![metric.described("listed phrases", about).role(Role::Repetition).main(6)]
}

register_metric!(metrics);

#[test]
fn whole_words_count_in_any_case() {
    let setting = Setting { phrases: vec!["rich tapestry".into(), "cat".into()], ..Setting::default() };
    let text = Text { text: "A Rich  tapestry, cat catalog", ..Text::default() };
    assert_eq!(crate::testing::value_of("phrase_rate", &setting, text), Some(400.0));
}
