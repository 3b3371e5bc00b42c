//! The repair that gives up.

use crate::prelude::*;

/// Ends the text at the cut. Its `finish` is `cut`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Stop {}

impl Repair for Stop {
    fn apply(&self, _: &Path, site: &mut Site) {
        site.stop();
    }
}

impl Settings for Stop {}

register_repair!(stop: Stop, example "loops:threshold=20:repair=stop");

#[cfg(test)]
mod tests {
    use unloop_core::Finish;

    use crate::testing::recited;

    #[test]
    fn the_text_ends_at_the_cut() {
        let text = recited("One|.| Two| b| c", &["phrases:ban=b:cut=sentence:repair=stop"]);
        assert_eq!(
            (&*text.text, text.finish, &*text.rewinds[0].discarded),
            ("One.", Finish::Cut, " Two b c")
        );
    }

    #[test]
    fn it_never_leaves_half_a_word_that_is_banned() {
        let text = recited(" a| cat|alog| b", &["phrases:ban=cat", "phrases:regex=catalog b:repair=stop"]);
        assert_eq!(text.text, " a");
        let text = recited(" a| cat|s|.|s|.", &["phrases:ban=cat", "seqrep:2:flag_rewind_mode:repair=stop"]);
        assert_eq!(text.text, " a cats.");
    }
}
