//! Top-p: the nucleus of the distribution.

use crate::prelude::*;

/// Keeps the fewest likeliest tokens whose probabilities add up to p (nucleus sampling).
#[derive(Serialize, Deserialize, JsonSchema)]
struct TopP {
    /// The probability to keep. 1 or more is off.
    #[schemars(range(min = 0))]
    p: f64,
}

impl Default for TopP {
    fn default() -> Self {
        Self { p: 0.95 }
    }
}

impl Strategy for TopP {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        if self.p < 1.0 {
            next.keep_nucleus(self.p);
        }
    }
}

impl Settings for TopP {}

register!(top_p: TopP, example "top_p:0.95");

#[test]
fn it_keeps_the_nucleus() {
    let kept = |spec| crate::testing::kept(spec, &[0.3, 0.1, 0.6]).len();
    assert_eq!(["top_p:0", "top_p:0.7", "top_p:2.0"].map(kept), [1, 2, 3]);
}
