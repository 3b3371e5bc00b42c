//! The default repair.

use crate::prelude::*;

/// Bans the token that stood at the cut, there and nowhere else.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Ban {}

impl Repair for Ban {
    fn apply(&self, _: &Path, site: &mut Site) {
        site.ban(site.token());
    }
}

impl Settings for Ban {}

register_repair!(ban: Ban, example "seqrep:3:flag_rewind_mode:repair=ban");

#[test]
fn the_next_best_token_takes_its_place() {
    assert_eq!(crate::testing::recited(" a| b| c", &["phrases:ban=b"]).text, " aX");
}
