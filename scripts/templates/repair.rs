//! A repair that bans more than one token.

use crate::prelude::*;

/// Bans, at the cut, each of the first few tokens that are discarded.
///
/// This comment is the repair's help, and each field is a key of any detector that has `repair=my_idea`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct MyIdea {
    /// How many of them are banned.
    #[schemars(range(min = 1))]
    count: usize,
}

impl Default for MyIdea {
    fn default() -> Self {
        Self { count: 2 }
    }
}

impl Repair for MyIdea {
    fn apply(&self, path: &Path, site: &mut Site) {
        for &token in path.tokens()[site.position()..].iter().take(self.count) {
            site.ban(token);
        }
    }
}

impl Settings for MyIdea {}

register_repair!(my_idea: MyIdea, example "seqrep:3:flag_rewind_mode:repair=my_idea:count=3");

#[test]
fn another_token_is_written_at_the_cut() {
    // The model recites these pieces, and writes `X` where it may not.
    let written = crate::testing::recited(" a| b| c", &["phrases:ban=b:repair=my_idea"]);
    assert_eq!(written.text, " aX");
}
