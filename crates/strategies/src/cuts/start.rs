//! The default cut.

use crate::prelude::*;

/// Goes back to the match's first token.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Start {}

impl Cut for Start {
    fn position(&self, _: &Path, span: Range<usize>, _: usize) -> usize {
        span.start
    }
}

impl Settings for Start {}

register_cut!(start: Start, example "seqrep:3:flag_rewind_mode:cut=start");
