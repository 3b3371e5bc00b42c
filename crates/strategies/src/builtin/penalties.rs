//! The repetition, frequency and presence penalties.

use crate::prelude::*;

/// Penalises tokens that the recent text holds, as in llama.cpp.
///
/// transformers' `repetition_penalty` is `last_n=-1`, and vLLM's frequency and presence penalties
/// are `last_n=-1:scope=output`. It penalises "the" and the full stop as much as any other token.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Penalties {
    /// Divides a positive logit, and multiplies a negative one. 1 is off.
    #[schemars(range(min = 0.001))]
    repeat: f32,
    /// Subtracted for each time that the token occurs.
    frequency: f32,
    /// Subtracted once.
    presence: f32,
    /// The window, in tokens. -1 is everything, and 0 is off.
    #[schemars(range(min = -1))]
    last_n: i64,
    /// Whether the prompt counts too.
    scope: Counted,
    /// Multiplies the penalty of a token that would start inside a word.
    #[schemars(range(min = 0))]
    mid_word_scale: f32,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Counted {
    All,
    Output,
}

impl Default for Penalties {
    fn default() -> Self {
        Self {
            repeat: 1.0,
            frequency: 0.0,
            presence: 0.0,
            last_n: 64,
            scope: Counted::All,
            mid_word_scale: 1.0,
        }
    }
}

impl Strategy for Penalties {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let earliest = if self.scope == Counted::Output { path.prompt_len() } else { 0 };
        for (token, count) in path.counts(path.window_start(self.last_n).max(earliest)..path.len()) {
            let scale = path.scale_if_mid_word(token, self.mid_word_scale);
            if self.repeat != 1.0 {
                next.edit(token, Edit::Divide(1.0 + scale * (self.repeat - 1.0)));
            }
            if self.frequency != 0.0 || self.presence != 0.0 {
                next.penalise(token, scale * (count as f32 * self.frequency + self.presence));
            }
        }
    }
}

impl Settings for Penalties {}

register!(penalties: Penalties, example "penalties:repeat=1.1:last_n=-1");

#[test]
fn it_divides_and_then_subtracts() {
    let after =
        |spec| crate::testing::after(spec, " a b as", &[(" a", 4.0), (" b", -1.0), ("s", 4.0), (" c", 4.0)]);
    assert_eq!(after("penalties:2:frequency=0.5:presence=1"), [0.0, -3.5, 0.5, 4.0].map(Some));
    assert_eq!(after("penalties:presence=1:last_n=2:mid_word_scale=0.5"), [3.0, -1.0, 3.5, 4.0].map(Some));
    assert_eq!(after("penalties:2:scope=output"), [4.0, -1.0, 4.0, 4.0].map(Some));
}
