//! The share of paragraphs of six words or more whose word pairs are mostly in earlier paragraphs.

use foldhash::HashSet;

use crate::prelude::*;
use crate::unicode_words;

const MIN_WORDS: usize = 6;
const MOSTLY: f64 = 0.7;

fn paragraph_rep(text: &Text) -> Option<f64> {
    let lines: Vec<&str> = text.text.lines().collect();
    let paragraphs: Vec<_> =
        lines.split(|line| line.trim().is_empty()).filter(|lines| !lines.is_empty()).collect();
    if paragraphs.len() < 2 {
        return (text.words().len() >= MIN_WORDS).then_some(0.0);
    }
    let mut earlier = HashSet::default();
    let paragraphs = paragraphs
        .into_iter()
        .map(|lines| lines.iter().flat_map(|line| unicode_words(line)).collect::<Vec<_>>());
    share(paragraphs.filter(|words| words.len() >= MIN_WORDS).map(|words| {
        let known = share(ngrams(&words, 2).map(|pair| earlier.contains(&pair)));
        earlier.extend(ngrams(&words, 2));
        known.is_some_and(|known| known >= MOSTLY)
    }))
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "The share of paragraphs whose word pairs are mostly in earlier ones.";
    let metric = Metric::share("paragraph_rep", Goal::Lower, paragraph_rep);
    vec![metric.described("repeated paragraphs", about).role(Role::Repetition).main(4)]
}

register_metric!(metrics);

#[test]
fn short_lines_do_not_count() {
    let text = "Ann:\n\nThe mill stood by a slow river.\r\n\r\nAnn:\n\nThe mill stood by a slow stream.";
    assert_eq!(crate::testing::value("paragraph_rep", &[text]), Some(0.5));
}
