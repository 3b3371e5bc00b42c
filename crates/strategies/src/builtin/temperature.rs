//! Temperature, fixed or dynamic.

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
    /// For dynamic temperature, as in llama.cpp: it runs from `t - range`, or 0, when the model is certain, to
    /// `t + range` when all the candidates are equally likely. 0 is off.
    #[schemars(range(min = 0))]
    range: f32,
    /// The power to which the entropy, as a share of its greatest value, is raised for that.
    #[schemars(range(min = 0))]
    exponent: f32,
}

impl Default for Temperature {
    fn default() -> Self {
        Self { t: 1.0, mid_word: None, range: 0.0, exponent: 1.0 }
    }
}

impl Strategy for Temperature {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let inside_word = |_: &f32| next.distribution().best().is_some_and(|token| path.is_mid_word(token));
        let mut temperature = self.mid_word.filter(inside_word).unwrap_or(self.t);
        if self.range > 0.0 {
            temperature = self.dynamic(temperature, &next.distribution());
        }
        match temperature {
            // Any colder, and the logits would overflow into a tie.
            ..1e-20 => next.keep_best(1),
            1.0 => {}
            temperature => next.apply_temperature(temperature),
        }
    }
}

impl Temperature {
    fn dynamic(&self, middle: f32, candidates: &Distribution) -> f32 {
        let count = candidates.iter().count();
        if count <= 1 {
            return 1.0;
        }
        let (coldest, hottest) = ((middle - self.range).max(0.0), middle + self.range);
        let evenness = (candidates.entropy() / (count as f64).ln()) as f32;
        coldest + (hottest - coldest) * evenness.powf(self.exponent)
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

#[test]
fn a_dynamic_temperature_is_hottest_when_the_candidates_are_even() {
    let best = |other| crate::testing::after("temperature:1:range=1", " a", &[(" a", 4.0), (" b", other)])[0];
    assert_eq!(best(4.0), Some(2.0));
    assert!(best(0.0) > Some(15.0));
}
