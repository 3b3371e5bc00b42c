//! Words per 1,000 that a penalty or a ban fell inside, and that are not known to be words.

use unicode_segmentation::UnicodeSegmentation;

use crate::prelude::*;
use crate::text::hash_word;

fn metrics(setting: &Setting) -> Vec<Metric> {
    let known = setting.known_words.clone();
    let parts = move |text: &Text| {
        let words = text
            .text
            .unicode_word_indices()
            .take_while(|(start, _)| text.mid_word_edits.last() > Some(start));
        let broken =
            words.filter(|&(start, word)| text.is_edited(start, word) && !known.contains(&hash_word(word)));
        text.cost.map(|_| [1000.0 * broken.count() as f64, text.words().len() as f64])
    };
    let about = "Words per 1,000 that a penalty or a ban fell inside, and that no other text spells.";
    let metric = Metric::ratio("broken_words", Goal::Lower, parts).never_negative();
    vec![metric.described("broken words", about).role(Role::SideEffect).main(2)]
}

register_metric!(metrics);

#[test]
fn an_edited_word_is_broken_unless_it_is_known() {
    let text = || {
        let cost = Some(crate::Cost { drawn: 0, rows: 0, rewinds: 0, let_through: 0, finish: "eos" });
        Text {
            text: "the coyute saw cats",
            prompt: "Cats!",
            mid_word_edits: &[7, 18],
            cost,
            ..Text::default()
        }
    };
    let mut setting = Setting::default();
    setting.learn_words(rayon::iter::once(text()));
    assert_eq!(crate::testing::value_of("broken_words", &setting, text()), Some(250.0));
}
