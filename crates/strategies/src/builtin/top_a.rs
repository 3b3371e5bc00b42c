//! Top-a: a floor that follows the square of the greatest probability.

use crate::prelude::*;

/// Keeps the tokens whose probability reaches a x (the greatest probability)², as in RWKV.
#[derive(Serialize, Deserialize, JsonSchema)]
struct TopA {
    /// The factor. 0 is off.
    #[schemars(range(min = 0))]
    a: f64,
}

impl Default for TopA {
    fn default() -> Self {
        Self { a: 0.2 }
    }
}

impl Strategy for TopA {
    type State = ();

    fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
        let all = next.distribution();
        let greatest = (f64::from(all.max()) - all.log_normaliser()).exp();
        next.keep_probable(self.a * greatest * greatest);
    }
}

impl Settings for TopA {}

register!(top_a: TopA, example "top_a:0.2");

#[test]
fn the_floor_is_a_share_of_the_square() {
    let kept = |spec| crate::testing::kept(spec, &[0.5, 0.3, 0.2]).len();
    assert_eq!(["top_a:0.7", "top_a:1", "top_a:9"].map(kept), [3, 2, 1]);
}
