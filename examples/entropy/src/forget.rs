//! A repair.

use unloop::strategies::prelude::*;

/// Bans, at the cut, every token of the match, so that the text cannot enter the same loop at another point.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Forget {}

impl Repair for Forget {
    fn apply(&self, path: &Path, site: &mut Site) {
        site.ban(site.token());
        for &token in &path.tokens()[site.span()] {
            site.ban(token);
        }
    }
}

impl Settings for Forget {}

register_repair!(forget: Forget, example "collapse:entropy=1.5:run=4:repair=forget");
