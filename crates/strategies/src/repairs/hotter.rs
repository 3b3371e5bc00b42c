//! The repair that adds noise.

use crate::prelude::*;

/// Draws the tokens from the cut on at a higher temperature, even under `greedy`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Hotter {
    /// Divides the logits that the chain leaves, so it multiplies any `temperature` of the chain.
    #[schemars(range(min = 0.01, max = 100))]
    t: f32,
    /// How many tokens are drawn that way.
    #[schemars(range(min = 1))]
    tokens: usize,
}

impl Default for Hotter {
    fn default() -> Self {
        Self { t: 1.2, tokens: 8 }
    }
}

impl Repair for Hotter {
    fn apply(&self, _: &Path, _: &mut Site) {}

    fn adjust(&self, path: &Path, next: &mut Candidates) {
        if path.last_rewind().is_some_and(|cut| path.len() < cut + self.tokens) {
            next.map(|logit| logit / self.t);
            let drawn = path.sample(&next.distribution());
            next.retain(|token, _| Some(token) == drawn);
        }
    }
}

impl Settings for Hotter {}

register_repair!(hotter: Hotter, example "loops:threshold=20:repair=hotter:t=1.5");

#[test]
fn it_finds_another_way_where_greedy_resampling_cannot() {
    let recited = |spec| crate::testing::recited(" a| b| c", &[spec]).text;
    assert_eq!(recited("phrases:ban=b:repair=resample"), " a");
    assert!(recited("phrases:ban=b:repair=hotter").ends_with('X'));
}
