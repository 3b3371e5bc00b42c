//! Min-p: a floor that follows the likeliest token.

use crate::prelude::*;

/// Keeps the tokens that are at least p times as likely as the likeliest.
#[derive(Serialize, Deserialize, JsonSchema)]
struct MinP {
    /// The share of the top probability that a token needs. 0 is off.
    #[schemars(range(min = 0, max = 1))]
    p: f32,
}

impl Default for MinP {
    fn default() -> Self {
        Self { p: 0.05 }
    }
}

impl Strategy for MinP {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        if self.p > 0.0 {
            next.keep_share_of_best(self.p);
        }
    }
}

impl Settings for MinP {}

register!(min_p: MinP, example "min_p:0.1");

#[test]
fn the_floor_follows_the_best_token() {
    assert_eq!(crate::testing::kept("min_p:0.4", &[0.3, 0.1, 0.6]), [0, 2]);
}
