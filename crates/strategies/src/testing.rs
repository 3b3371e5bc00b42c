//! Short ways to try strategies in tests. They panic on any error.

use serde_json::json;
use unloop_core::testkit::{ToyModel, check_chain};
use unloop_core::{
    AnyModel, Batching, Error, Generation, Job, Limits, Model, Prompt, SecondModel, TableModel, explain,
    generate,
};

use crate::recipe::Recipe;

/// The detour test, for a chain in the command line's form.
pub fn check(specs: &[&str]) {
    let recipe = Recipe::parse(specs).unwrap();
    check_chain(|vocabulary| recipe.build(vocabulary).unwrap());
}

/// The detour test for a search, and then whether it keeps out a banned phrase that it would have written.
pub fn check_search(specs: &[&str]) {
    check(specs);
    let mut tempted = 0;
    for seed in 0..12 {
        let has_phrase = |specs: &[&str]| {
            let text = written(&mut ToyModel::new(seed), "The dog", specs, Limits::new(24)).text + " ";
            [" cat ", " mat ", " cat.", " mat."].iter().any(|phrase| text.contains(phrase))
        };
        tempted += usize::from(has_phrase(specs));
        assert!(
            !has_phrase(&[&["phrases:ban=cat,mat"], specs].concat()),
            "seed {seed}: a banned phrase was kept"
        );
    }
    assert!(tempted > 0, "the search never wrote the phrase, so the ban was not put to the test");
}

/// The text that a chain writes. Any second model that it names is a toy.
pub fn written(model: &mut impl Model, prompt: &str, specs: &[&str], limits: Limits) -> Generation {
    let chain = Recipe::parse(specs).and_then(|recipe| recipe.build(model.vocabulary())).unwrap();
    let chain = chain.with_second_models(|_| Ok(SecondModel::new(AnyModel::new(ToyModel::new(99))))).unwrap();
    let job = Job::new(Prompt::from_text(model.vocabulary(), prompt).unwrap(), chain, limits);
    generate(model, job, Batching::default(), |_| Ok::<_, Error>(())).unwrap()
}

/// What a chain, with `greedy` after it, keeps of a text whose pieces are separated by `|`. See [`reciter`].
pub fn recited(text: &str, specs: &[&str]) -> Generation {
    let mut model = reciter(&text.split('|').collect::<Vec<_>>());
    written(&mut model, ">", &[specs, &["greedy"]].concat(), Limits::new(200))
}

/// A table model that would write `pieces` after the prompt `>`, and at each step likes `X` next best.
/// After `X`, or the last piece, it ends.
pub fn reciter(pieces: &[&str]) -> TableModel {
    const SECOND_BEST: usize = 1;
    const EOS: usize = 2;
    let mut all = vec![">", "X", "<eos>"];
    let mut id = |piece| {
        all.iter().position(|&known| known == piece).unwrap_or_else(|| {
            all.push(piece);
            all.len() - 1
        })
    };
    let script: Vec<usize> = [">"].iter().chain(pieces).map(|&piece| id(piece)).collect();
    let row = |best: usize| -> Vec<Option<i32>> {
        (0..all.len())
            .map(|id| if id == best { Some(0) } else { (id == SECOND_BEST).then_some(-1) })
            .collect()
    };
    let key = |len: usize| script[..len].iter().map(usize::to_string).collect::<Vec<_>>().join(" ");
    let mut logits: serde_json::Map<_, _> =
        (1..script.len()).map(|len| (key(len), json!(row(script[len])))).collect();
    logits.insert(String::new(), json!(row(EOS)));
    TableModel::from_json(&json!({"pieces": all, "eos": [EOS], "logits": logits}).to_string()).unwrap()
}

/// What `spec` leaves of the logits of `pieces`, after a prompt spelt with them. `None` is removed.
pub fn after(spec: &str, prompt: &str, pieces: &[(&str, f32)]) -> Vec<Option<f32>> {
    let (texts, logits): (Vec<_>, Vec<_>) = pieces.iter().copied().unzip();
    let eos: Vec<_> = texts.iter().position(|&text| text == "<eos>").into_iter().collect();
    let table = json!({"pieces": texts, "eos": eos, "logits": {"": logits}});
    let mut model = TableModel::from_json(&table.to_string()).unwrap();
    let chain = Recipe::parse(&[spec]).and_then(|recipe| recipe.build(model.vocabulary())).unwrap();
    let job = Job::new(Prompt::from_text(model.vocabulary(), prompt).unwrap(), chain, Limits::new(1));
    let explanation = explain(&mut model, &job, &[]).unwrap();
    explanation.after().iter().map(|&logit| logit.is_finite().then_some(logit)).collect()
}

/// Which of some tokens, given by their probabilities, `spec` keeps.
pub fn kept(spec: &str, probabilities: &[f32]) -> Vec<usize> {
    let pieces: Vec<_> = probabilities.iter().map(|probability| (" a", probability.ln())).collect();
    after(spec, " a", &pieces).iter().enumerate().filter_map(|(token, logit)| logit.map(|_| token)).collect()
}
