//! Antislop's soft ban.

use std::f32::consts::LN_10;

use crate::prelude::*;

/// Makes the token that stood at the cut less likely. If it is drawn again, the match stays. After Antislop.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Soft {
    /// The token's probability is multiplied by 10^(-10 x strength).
    #[schemars(range(min = 0))]
    strength: f32,
}

impl Default for Soft {
    fn default() -> Self {
        Self { strength: 0.5 }
    }
}

impl Repair for Soft {
    fn apply(&self, _: &Path, site: &mut Site) {
        site.weigh(site.position(), site.token(), -10.0 * LN_10 * self.strength);
    }

    fn acts_once(&self) -> bool {
        true
    }
}

impl Settings for Soft {}

register_repair!(soft: Soft, example "seqrep:3:flag_rewind_mode:repair=soft:strength=0.1");

#[test]
fn a_token_that_still_wins_stays() {
    // ` b` leads by one nat, and a strength of 0.04 takes 0.92.
    let recited = |spec| crate::testing::recited(" a| b| c", &[spec]);
    let weak = recited("phrases:ban=b:repair=soft:strength=0.04");
    assert_eq!((&*weak.text, weak.rewinds.len()), (" a b c", 1));
    assert_eq!(recited("phrases:ban=b:repair=soft:strength=0.05").text, " aX");
}
