//! Locally typical sampling: the tokens that are about as surprising as expected.

use crate::prelude::*;

/// Keeps the tokens whose surprisal is closest to the entropy (locally typical sampling).
///
/// It can remove the likeliest token.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Typical {
    /// The probability to keep. 1 or more is off.
    #[schemars(range(min = 0))]
    p: f64,
}

impl Default for Typical {
    fn default() -> Self {
        Self { p: 0.95 }
    }
}

impl Strategy for Typical {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        if self.p < 1.0 {
            let all = next.distribution();
            let normaliser = all.log_normaliser();
            let typical_logit = (normaliser - all.entropy()) as f32;
            next.keep_run(normaliser, |mass| mass > self.p, |logit| (logit - typical_logit).abs());
        }
    }
}

impl Settings for Typical {}

register!(typical: Typical, example "typical:0.9");

#[test]
fn it_can_drop_the_likeliest_token() {
    assert_eq!(crate::testing::kept("typical:0.5", &[0.4, 0.2, 0.2, 0.2]), [1, 2, 3]);
}
