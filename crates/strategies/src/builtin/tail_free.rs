//! Tail-free sampling: a cut where the sorted probabilities flatten.

use crate::prelude::*;

/// Cuts the sorted probabilities where their curve flattens into a tail.
///
/// It sorts every candidate, so it is quickest after another filter.
#[derive(Serialize, Deserialize, JsonSchema)]
struct TailFree {
    /// The share of the curve's total bend to keep. 1 or more is off.
    #[schemars(range(min = 0))]
    z: f64,
}

impl Default for TailFree {
    fn default() -> Self {
        Self { z: 0.95 }
    }
}

impl Strategy for TailFree {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        if self.z >= 1.0 {
            return;
        }
        let all = next.distribution();
        let mut sorted: Vec<f64> = all.iter().map(|(token, _)| all.log_probability(token).exp()).collect();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let bends: Vec<f64> = sorted.windows(3).map(|p| (p[0] - 2.0 * p[1] + p[2]).abs()).collect();
        let total: f64 = bends.iter().sum();
        // A straight line is taken to bend evenly.
        let share = |bend: f64| if total > 1e-6 { bend / total } else { 1.0 / bends.len() as f64 };
        let mut passed = 0.0;
        let tail = bends.iter().enumerate().position(|(rank, &bend)| {
            passed += share(bend);
            passed > self.z && rank > 0
        });
        if let Some(count) = tail {
            next.keep_best(count);
        }
    }
}

impl Settings for TailFree {}

register!(tail_free: TailFree, example "tail_free:0.95");

#[test]
fn it_cuts_where_the_curve_flattens() {
    // The bends are 0, 0.075, 0.05 and 0.
    let kept = |spec| crate::testing::kept(spec, &[0.4, 0.275, 0.15, 0.1, 0.1, 0.1]).len();
    assert_eq!(["tail_free:0.5", "tail_free:0.9", "tail_free:1"].map(kept), [1, 2, 6]);
}
