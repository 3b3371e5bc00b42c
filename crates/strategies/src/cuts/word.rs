//! A cut that never breaks a word.

use crate::prelude::*;

/// Goes back to the start of the word that the match begins in.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Word {}

impl Cut for Word {
    fn position(&self, path: &Path, span: Range<usize>, _: usize) -> usize {
        (0..=span.start).rfind(|&position| path.is_boundary(position)).unwrap_or(0)
    }
}

impl Settings for Word {}

register_cut!(word: Word, example "seqrep:3:flag_rewind_mode:cut=word");
