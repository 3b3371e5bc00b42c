//! Short ways to try strategies in tests. They panic on any error.

use unloop_core::testkit::check_chain;
use unloop_core::{Job, Limits, Model, Prompt, TableModel, explain};

use crate::Recipe;

/// The detour test, for a chain in the command line's form.
pub fn check(specs: &[&str]) {
    let recipe = Recipe::parse(specs).unwrap();
    check_chain(|vocabulary| recipe.build(vocabulary).unwrap());
}

/// What `spec` leaves of the logits of `pieces`, after a prompt spelt with them. `None` is removed.
pub fn after(spec: &str, prompt: &str, pieces: &[(&str, f32)]) -> Vec<Option<f32>> {
    let (texts, logits): (Vec<_>, Vec<_>) = pieces.iter().copied().unzip();
    let eos: Vec<_> = texts.iter().position(|&text| text == "<eos>").into_iter().collect();
    let table = serde_json::json!({"pieces": texts, "eos": eos, "logits": {"": logits}});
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
