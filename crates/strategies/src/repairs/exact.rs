//! Rejection sampling that learns from each rejection.

use super::mass;
use crate::prelude::*;

/// Removes the bad text's probability, and starts the text again. After ASAp.
///
/// Samples then follow the chain's distribution given that nothing matches. It ignores `cut` and
/// `max_visits`, and reaches back to the prompt unless `depth` is set.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Exact {}

impl Repair for Exact {
    fn position(&self, path: &Path) -> Option<usize> {
        Some(path.frontier())
    }

    fn apply(&self, path: &Path, site: &mut Site) {
        mass::remove(path, site);
    }

    fn learns_masks(&self) -> bool {
        true
    }

    fn needs(&self) -> Needs {
        mass::needs()
    }
}

impl Settings for Exact {}

register_repair!(exact: Exact, example "phrases:ban=the cat,dog:repair=exact", also "mass.rs");
