//! N-gram blocking: no n-gram comes twice.

use crate::prelude::*;

/// Bans any token that would repeat an n-gram, as in transformers.
///
/// The prompt counts. It also bans names and quotations that have to repeat.
#[derive(Serialize, Deserialize, JsonSchema)]
struct NoRepeatNgram {
    /// The n-gram's length in tokens. 1 bans every token seen, and 0 is off.
    size: usize,
}

impl Default for NoRepeatNgram {
    fn default() -> Self {
        Self { size: 4 }
    }
}

impl Strategy for NoRepeatNgram {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        match self.size {
            0 => {}
            1 => {
                for (token, _) in path.counts(0..path.len()) {
                    next.ban(token);
                }
            }
            size => {
                for token in path.extensions(0..path.len(), size - 1).into_keys() {
                    next.ban(token);
                }
            }
        }
    }
}

impl Settings for NoRepeatNgram {}

register!(no_repeat_ngram: NoRepeatNgram, example "no_repeat_ngram:3");

#[test]
fn it_bans_what_followed_the_same_tokens() {
    let banned = |spec| {
        crate::testing::after(spec, "abcbdab", &[("a", 0.0), ("b", 0.0), ("c", 0.0), ("d", 0.0)])
            .iter()
            .map(Option::is_none)
            .collect::<Vec<_>>()
    };
    assert_eq!(banned("no_repeat_ngram:3"), [false, false, true, false]);
    assert_eq!(banned("no_repeat_ngram:2"), [false, false, true, true]);
}
