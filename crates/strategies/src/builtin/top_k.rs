//! Top-k: a fixed number of candidates.

use crate::prelude::*;

/// Keeps the k likeliest tokens.
#[derive(Serialize, Deserialize, JsonSchema)]
struct TopK {
    /// How many to keep. 0 is off.
    k: usize,
}

impl Default for TopK {
    fn default() -> Self {
        Self { k: 40 }
    }
}

impl Strategy for TopK {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        if self.k > 0 {
            next.keep_best(self.k);
        }
    }
}

impl Settings for TopK {}

register!(top_k: TopK, example "top_k:10");

#[test]
fn it_keeps_the_likeliest() {
    assert_eq!(crate::testing::kept("top_k:2", &[0.3, 0.1, 0.6]), [0, 2]);
    assert_eq!(crate::testing::kept("top_k:0", &[0.3, 0.1, 0.6]), [0, 1, 2]);
}
