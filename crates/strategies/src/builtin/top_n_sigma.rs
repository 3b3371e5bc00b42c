//! Top-n-sigma: a floor that follows the spread of the logits.

use crate::prelude::*;

/// Keeps the logits within n standard deviations of the greatest.
#[derive(Serialize, Deserialize, JsonSchema)]
struct TopNSigma {
    /// How many deviations. 0 is off.
    #[schemars(range(min = 0))]
    n: f64,
}

impl Default for TopNSigma {
    fn default() -> Self {
        Self { n: 1.0 }
    }
}

impl Strategy for TopNSigma {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        if self.n > 0.0 {
            let all = next.distribution();
            let max = f64::from(all.max());
            let gaps = all.iter().map(|(_, logit)| max - f64::from(logit));
            let (count, sum, squares) = gaps
                .fold((0.0, 0.0, 0.0), |(n, sum, squares), gap| (n + 1.0, sum + gap, squares + gap * gap));
            let deviation = (squares / count - (sum / count).powi(2)).max(0.0).sqrt();
            next.keep_at_least((max - self.n * deviation) as f32);
        }
    }
}

impl Settings for TopNSigma {}

register!(top_n_sigma: TopNSigma, example "top_n_sigma:1.5");

#[test]
fn the_floor_follows_the_spread() {
    let kept = |spec| crate::testing::kept(spec, &[0.64, 0.32, 0.04]).len();
    assert_eq!(["top_n_sigma:0.5", "top_n_sigma:1", "top_n_sigma:0"].map(kept), [1, 2, 3]);
}
