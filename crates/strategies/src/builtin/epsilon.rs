//! Epsilon sampling: a fixed floor on probability.

use crate::prelude::*;

/// Keeps the tokens whose probability reaches a floor (Hewitt et al.), and always the likeliest.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Epsilon {
    /// The floor. 0 is off.
    #[schemars(range(min = 0, max = 1))]
    epsilon: f64,
}

impl Default for Epsilon {
    fn default() -> Self {
        Self { epsilon: 0.0006 }
    }
}

impl Strategy for Epsilon {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        next.keep_probable(self.epsilon);
    }
}

impl Settings for Epsilon {}

register!(epsilon: Epsilon, example "epsilon:0.003");

#[test]
fn tokens_that_tie_for_first_stay_under_any_floor() {
    let kept = |spec| crate::testing::kept(spec, &[0.4, 0.15, 0.4, 0.05]).len();
    assert_eq!(["epsilon:0", "epsilon:0.1", "epsilon:0.9"].map(kept), [4, 3, 2]);
}
