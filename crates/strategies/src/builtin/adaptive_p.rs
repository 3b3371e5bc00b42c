//! Adaptive-p: prefers tokens of a chosen probability.

use crate::prelude::*;

/// llama.cpp's constants: a token's new logit falls from `PEAK` with its distance from the aim, in `WIDTH`s.
const PEAK: f32 = 5.0;
const SHARPNESS: f32 = 10.0;
const WIDTH: f32 = 0.3;

/// Prefers the tokens whose probability is near a target, as in llama.cpp.
///
/// It aims above the target after a run of unlikelier tokens, and below it after likelier ones. Put it last,
/// and after a filter such as `min_p`: on its own it gives the whole tail an equal share.
#[derive(Serialize, Deserialize, JsonSchema)]
struct AdaptiveP {
    /// The probability that the tokens taken should have on average.
    #[schemars(range(min = 0, max = 1))]
    target: f64,
    /// How much of that average is kept at each token.
    #[schemars(range(min = 0, max = 0.99))]
    decay: f64,
}

impl Default for AdaptiveP {
    fn default() -> Self {
        Self { target: 0.55, decay: 0.9 }
    }
}

impl Strategy for AdaptiveP {
    /// The moving average of the probabilities of the tokens taken.
    type State = f64;

    fn needs(&self) -> Needs {
        Needs { own_input: true, ..Needs::default() }
    }

    fn start(&self, _: &Path) -> f64 {
        self.target
    }

    fn adjust(&self, average: &f64, _: &Path, next: &mut Candidates) {
        let aim = (2.0 * self.target - average).clamp(0.0, 1.0) as f32;
        let normaliser = next.distribution().log_normaliser() as f32;
        next.map(|logit| {
            let distance = ((logit - normaliser).exp() - aim).abs() / WIDTH;
            PEAK - SHARPNESS * distance * distance / (1.0 + distance)
        });
    }

    fn accept(&self, average: &mut f64, _: &Path, step: &Step) -> Option<Match> {
        // A token that could not have been drawn was forced, and teaches nothing.
        let log_probability = step.own_input?.log_probability(step.token);
        if log_probability.is_finite() {
            *average = self.decay * *average + (1.0 - self.decay) * log_probability.exp();
        }
        None
    }
}

impl Settings for AdaptiveP {}

register!(adaptive_p: AdaptiveP, example "adaptive_p:0.4:decay=0.9");

#[test]
fn it_makes_up_for_a_likely_token_with_an_unlikely_one() {
    let table = r#"{"pieces": ["a", "b"], "logits": {"": [1.3863, 0]}}"#;
    let mut model = unloop_core::TableModel::from_json(table).unwrap();
    let specs = ["adaptive_p:0.55:decay=0", "greedy"];
    assert_eq!(crate::testing::written(&mut model, "a", &specs, unloop_core::Limits::new(4)).text, "abab");
}
