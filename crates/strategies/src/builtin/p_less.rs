//! p-less sampling: a floor with no setting to tune.

use crate::prelude::*;

/// Keeps the tokens whose probability reaches the chance that two draws agree (Tan et al.).
///
/// That chance, L, is the sum of the squared probabilities. The likeliest token always stays.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct PLess {
    /// Lowers the floor to (V x L - 1) / (V - 1), for a vocabulary of V tokens.
    norm: bool,
}

impl Strategy for PLess {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let mut squared = next.clone();
        squared.map(|logit| 2.0 * logit);
        let mut floor =
            (squared.distribution().log_normaliser() - 2.0 * next.distribution().log_normaliser()).exp();
        if self.norm {
            let size = path.vocabulary().size() as f64;
            floor = ((size * floor - 1.0) / (size - 1.0)).max(0.0);
        }
        next.keep_probable(floor);
    }
}

impl Settings for PLess {}

register!(p_less: PLess, example "p_less");

#[test]
fn the_floor_is_the_sum_of_squares() {
    let kept = |spec| crate::testing::kept(spec, &[0.5, 0.4, 0.08, 0.02]).len();
    assert_eq!(["p_less", "p_less:norm"].map(kept), [1, 2]);
    assert_eq!(crate::testing::kept("p_less", &[1.0 / 3.0; 3]).len(), 3);
}
