use unloop_core::Draw;

use crate::prelude::*;

/// Beam search instead of a draw, as in transformers.
///
/// It comes last, in a chain without rewinds. The strategies before it act on each beam, and see
/// log-probabilities. On open-ended text it repeats even more than greedy decoding does.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Beam {
    /// How many texts are kept at each step.
    #[schemars(range(min = 1, max = 1024))]
    width: usize,
    /// A finished text's log-probability is divided by its length to this power.
    #[schemars(range(min = -10, max = 10))]
    length_penalty: f32,
}

impl Default for Beam {
    fn default() -> Self {
        Self { width: 4, length_penalty: 1.0 }
    }
}

impl Strategy for Beam {
    type State = ();

    fn role(&self) -> Role<'_> {
        Role::Draws(Draw::Beams { width: self.width, length_penalty: self.length_penalty })
    }
}

impl Settings for Beam {}

register!(beam: Beam, example "beam:4");
