//! A cut that has the whole paragraph written again.

use unloop_core::words::ends_paragraph;

use super::unit::unit_start;
use crate::prelude::*;

/// Enough tokens for a long paragraph.
pub const PARAGRAPH_DEPTH: usize = 512;

/// Goes back to the start of the paragraph that the match begins in.
///
/// A blank line ends a paragraph. With this cut, `depth` is at least 512 unless it is set.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Paragraph {}

impl Cut for Paragraph {
    fn position(&self, path: &Path, span: Range<usize>, open: usize) -> usize {
        unit_start(path, span, open, ends_paragraph)
    }

    fn needs(&self) -> Needs {
        Needs { depth: PARAGRAPH_DEPTH, ..Needs::default() }
    }
}

impl Settings for Paragraph {}

register_cut!(paragraph: Paragraph, example "seqrep:3:flag_rewind_mode:cut=paragraph", also "unit.rs");
