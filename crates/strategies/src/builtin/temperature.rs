//! Temperature.

use crate::prelude::*;

/// Divides the logits: under 1 sharpens the distribution, and over 1 flattens it.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Temperature {
    /// The temperature. 0 keeps only the likeliest token.
    #[schemars(range(min = 0))]
    t: f32,
    /// The temperature inside a word, which is when the likeliest token would continue one.
    #[schemars(range(min = 0))]
    mid_word: Option<f32>,
}

impl Default for Temperature {
    fn default() -> Self {
        Self { t: 1.0, mid_word: None }
    }
}

impl Strategy for Temperature {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let inside_word = |_: &f32| next.distribution().best().is_some_and(|token| path.is_mid_word(token));
        match self.mid_word.filter(inside_word).unwrap_or(self.t) {
            // Any colder, and the logits would overflow into a tie.
            ..1e-20 => next.keep_best(1),
            1.0 => {}
            temperature => next.map(|logit| logit / temperature),
        }
    }
}

impl Settings for Temperature {}

register!(temperature: Temperature, example "temperature:0.8:mid_word=0.3");

#[test]
fn mid_word_applies_when_the_best_token_continues_a_word() {
    let after =
        |ote| crate::testing::after("temperature:2:mid_word=0.5", " coy", &[(" coy", 2.0), ("ote", ote)]);
    assert_eq!(after(1.0), [Some(1.0), Some(0.5)]);
    assert_eq!(after(3.0), [Some(4.0), Some(6.0)]);
}
