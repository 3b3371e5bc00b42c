//! Top-H: a budget of entropy.

use crate::prelude::*;

/// The entropy is that of this many likeliest tokens, renormalised.
const CONSIDERED: usize = 100;

/// Keeps the likeliest tokens for as long as they hold at most a share of the entropy, as in transformers.
///
/// Only the 100 likeliest count, and one always stays.
#[derive(Serialize, Deserialize, JsonSchema)]
struct TopH {
    /// The share.
    #[schemars(range(min = 0, max = 1))]
    h: f64,
}

impl Default for TopH {
    fn default() -> Self {
        Self { h: 0.4 }
    }
}

impl Strategy for TopH {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        next.keep_best(CONSIDERED);
        let top = next.distribution();
        let mut logs: Vec<f64> = top.iter().map(|(token, _)| top.log_probability(token)).collect();
        logs.sort_by(|a, b| b.total_cmp(a));
        let mut entropy = 0.0;
        let mut running_totals = Vec::new();
        for log in logs {
            entropy -= log.exp() * log;
            running_totals.push(entropy);
        }
        next.keep_best(running_totals.partition_point(|&total| total <= self.h * entropy));
    }
}

impl Settings for TopH {}

register!(top_h: TopH, example "top_h:0.4");

#[test]
fn the_run_stops_before_it_would_pass_the_share() {
    let kept = |spec| crate::testing::kept(spec, &[0.25; 4]).len();
    assert_eq!(["top_h:0", "top_h:0.7", "top_h:1"].map(kept), [1, 2, 4]);
}
