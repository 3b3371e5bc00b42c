//! The share of words in a run of four that is copied from the prompt, one field of it, or earlier turns.

use foldhash::HashSet;

use crate::prelude::*;
use crate::text::coverage;
use crate::unicode_words;

const RUN: usize = 4;

fn copied(text: &Text, sources: &[&str]) -> Option<f64> {
    if sources.iter().all(|source| source.is_empty()) {
        return None;
    }
    let mut runs = HashSet::default();
    for source in sources {
        runs.extend(ngrams(&unicode_words(source), RUN));
    }
    coverage(text.words().len(), RUN, ngrams(text.words(), RUN).map(|run| runs.contains(&run)))
}

fn about(source: &str) -> String {
    format!("The share of words in a run of four that {source} also has.")
}

fn metrics(setting: &Setting) -> Vec<Metric> {
    let of_field = |name: &String| {
        let wanted = name.clone();
        let value = move |text: &Text| copied(text, &[text.fields.iter().find(|field| field.0 == wanted)?.1]);
        Metric::share(format!("prompt_copy_{name}"), Goal::Neither, value)
            .described(format!("copying from {name}"), about(&format!("the prompt's field {name}")))
    };
    let mut metrics = vec![
        Metric::share("prompt_copy", Goal::Neither, |text| copied(text, &[text.prompt]))
            .described("copying from the prompt", about("the prompt")),
        Metric::share("turn_rep", Goal::Lower, |text| copied(text, &text.earlier))
            .described("repeats of earlier turns", about("an earlier reply"))
            .role(Role::Repetition)
            .main(5),
    ];
    metrics.extend(setting.fields.iter().map(of_field));
    metrics
}

register_metric!(metrics);

#[test]
fn each_source_is_measured_apart() {
    let setting = Setting { fields: vec!["body".into()], ..Setting::default() };
    let value = |name| {
        let (fields, earlier) = (vec![("body", "a b c d")], vec!["x", "E F G H"]);
        crate::testing::value_of(
            name,
            &setting,
            Text { text: "a b c d e f g h i j", prompt: "a b c d e", fields, earlier, ..Text::default() },
        )
    };
    assert_eq!(["prompt_copy", "prompt_copy_body", "turn_rep"].map(value), [0.5, 0.4, 0.4].map(Some));
}
