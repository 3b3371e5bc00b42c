//! A cut a little before the match.

use crate::prelude::*;

/// Goes back a fixed number of tokens further than the match's start.
///
/// This comment is the cut's help, and each field is a key of any detector that has `cut=my_idea`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct MyIdea {
    /// How many tokens before the match are discarded too.
    extra: usize,
}

impl Default for MyIdea {
    fn default() -> Self {
        Self { extra: 2 }
    }
}

impl Cut for MyIdea {
    fn position(&self, _: &Path, span: Range<usize>, open: usize) -> usize {
        span.start.saturating_sub(self.extra).max(open.min(span.start))
    }
}

impl Settings for MyIdea {}

register_cut!(my_idea: MyIdea, example "seqrep:3:flag_rewind_mode:cut=my_idea:extra=1");

#[test]
fn the_token_before_the_match_goes_too() {
    // The model recites these pieces, and writes `X` where it may not.
    let written = crate::testing::recited(" a| b| c| d", &["phrases:ban=c:cut=my_idea:extra=1"]);
    assert_eq!(written.text, " aX");
}
