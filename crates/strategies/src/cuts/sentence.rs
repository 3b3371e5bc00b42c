//! A cut that has the whole sentence written again.

use unloop_core::words::ends_sentence;

use super::unit::unit_start;
use crate::prelude::*;

/// Goes back to the start of the sentence that the match begins in. A line end also ends a sentence.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Sentence {}

impl Cut for Sentence {
    fn position(&self, path: &Path, span: Range<usize>, open: usize) -> usize {
        unit_start(path, span, open, ends_sentence)
    }
}

impl Settings for Sentence {}

register_cut!(sentence: Sentence, example "seqrep:3:flag_rewind_mode:cut=sentence", also "unit.rs");
