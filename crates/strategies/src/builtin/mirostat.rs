//! Mirostat 2: a cut-off that learns.

use std::f64::consts::LN_2;

use crate::prelude::*;

/// Steers the text's surprisal towards a target, by moving a cut-off (Mirostat 2).
///
/// The cut-off starts at twice the target. Put it last, as it learns from what the chain leaves.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Mirostat {
    /// The target surprisal, in bits.
    #[schemars(range(min = 0))]
    tau: f64,
    /// How fast the cut-off moves.
    #[schemars(range(min = 0))]
    eta: f64,
}

impl Default for Mirostat {
    fn default() -> Self {
        Self { tau: 5.0, eta: 0.1 }
    }
}

impl Strategy for Mirostat {
    /// The greatest surprisal that a token may have, in bits.
    type State = f64;

    fn start(&self, _: &Path) -> f64 {
        2.0 * self.tau
    }

    fn adjust(&self, cutoff: &f64, _: &Path, next: &mut Candidates) {
        let all = next.distribution();
        let floor = (all.log_normaliser() - cutoff * LN_2) as f32;
        if floor <= all.max() {
            next.keep_at_least(floor);
        } else {
            next.keep_best(1);
        }
    }

    fn accept(&self, cutoff: &mut f64, path: &Path, step: &Step) -> Option<Match> {
        let surprisal = -step.chain.log_probability(step.token) / LN_2;
        // `explain` can be given a token that the chain had removed.
        if surprisal.is_finite() && !path.record(path.len() - 1).is_inserted() {
            *cutoff -= self.eta * (surprisal - self.tau);
        }
        None
    }
}

impl Settings for Mirostat {}

register!(mirostat: Mirostat, example "mirostat:tau=3:eta=0.1");

#[test]
fn the_cutoff_starts_at_twice_the_target() {
    let kept = |spec| crate::testing::kept(spec, &[0.3, 0.1, 0.6]).len();
    assert_eq!(["mirostat:0", "mirostat:1", "mirostat:2"].map(kept), [1, 2, 3]);
}
