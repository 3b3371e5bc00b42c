//! Eta sampling: a floor that falls as the entropy rises.

use crate::prelude::*;

/// Keeps the tokens whose probability reaches a floor that follows the entropy (Hewitt et al.).
///
/// The floor is the lesser of epsilon and sqrt(epsilon) x exp(-entropy). The likeliest token always stays.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Eta {
    /// The highest that the floor can be. 0 is off.
    #[schemars(range(min = 0, max = 1))]
    epsilon: f64,
}

impl Default for Eta {
    fn default() -> Self {
        Self { epsilon: 0.0006 }
    }
}

impl Strategy for Eta {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        let entropy = next.distribution().entropy();
        next.keep_probable(self.epsilon.min(self.epsilon.sqrt() * (-entropy).exp()));
    }
}

impl Settings for Eta {}

register!(eta: Eta, example "eta:0.002");

#[test]
fn a_token_is_kept_among_many_equals_but_not_beside_a_favourite() {
    assert_eq!(crate::testing::kept("eta:0.1", &[0.95, 0.05]), [0]);
    assert_eq!(crate::testing::kept("eta:0.1", &[&[0.05][..], &[0.095; 10]].concat()).len(), 11);
}
