//! A penalty on the newest token.

use crate::prelude::*;

/// Penalises the token that was just written.
///
/// This comment is the strategy's help, and each field is a key. docs/extending.md shows how to
/// keep state, and how to rewind.
#[derive(Serialize, Deserialize, JsonSchema)]
struct MyIdea {
    /// The amount taken off its logit. 0 is off.
    #[schemars(range(min = 0))]
    penalty: f32,
}

impl Default for MyIdea {
    fn default() -> Self {
        Self { penalty: 1.0 }
    }
}

impl Strategy for MyIdea {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        next.penalise(path.tokens()[path.len() - 1], self.penalty);
    }
}

impl Settings for MyIdea {}

register!(my_idea: MyIdea, example "my_idea:2");

#[test]
fn only_the_last_token_is_penalised() {
    let after = crate::testing::after("my_idea:2", " b a", &[(" a", 0.0), (" b", 0.0)]);
    assert_eq!(after, [Some(-2.0), Some(0.0)]);
}
