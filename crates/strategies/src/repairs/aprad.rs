//! Approximately aligned decoding.

use super::mass;
use crate::prelude::*;

/// Removes the bad text's probability, and keeps as much of the text as that allows. After AprAD.
///
/// Tokens are kept from the left, each with its new probability over its old one, and the first to be
/// refused is drawn again from the others. It ignores `cut` and `max_visits`, and reaches back to the
/// prompt unless `depth` is set.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Aprad {}

impl Repair for Aprad {
    fn position(&self, path: &Path) -> Option<usize> {
        let is_refused = |shares: &[f64]| shares[1] == 0.0 || !path.coin(shares[1] / shares[0]);
        let kept = mass::shares_left(path).windows(2).position(is_refused);
        Some(path.frontier() + kept.expect("the last token has no share left"))
    }

    fn apply(&self, path: &Path, site: &mut Site) {
        // Every other token gains in proportion, so new - old is the old distribution less this token.
        site.skip_once(site.token());
        mass::remove(path, site);
    }

    fn learns_masks(&self) -> bool {
        true
    }

    fn needs(&self) -> Needs {
        mass::needs()
    }
}

impl Settings for Aprad {}

register_repair!(aprad: Aprad, example "phrases:ban=the cat,dog:repair=aprad", also "mass.rs");
