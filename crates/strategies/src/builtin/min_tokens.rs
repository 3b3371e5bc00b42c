//! Minimum length: no end-of-sequence until enough is written.

use crate::prelude::*;

/// Bans end-of-sequence until the output is long enough.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct MinTokens {
    /// The fewest tokens to write.
    count: usize,
}

impl Strategy for MinTokens {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        if path.output().len() < self.count {
            for &token in path.vocabulary().end_tokens() {
                next.ban(token);
            }
        }
    }
}

impl Settings for MinTokens {}

register!(min_tokens: MinTokens, example "min_tokens:50");

#[test]
fn the_prompt_does_not_count() {
    let after = |spec| crate::testing::after(spec, " a a", &[(" a", 0.0), ("<eos>", 0.0)]);
    assert_eq!([after("min_tokens:1")[1], after("min_tokens:0")[1]], [None, Some(0.0)]);
}
