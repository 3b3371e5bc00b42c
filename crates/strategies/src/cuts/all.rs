//! The cut that starts again.

use crate::prelude::*;

/// Goes back to the start of the output, or of the thinking or the answer that the match is in.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct All {}

impl Cut for All {
    fn position(&self, _: &Path, span: Range<usize>, open: usize) -> usize {
        open.min(span.start)
    }

    fn needs(&self) -> Needs {
        Needs { depth: usize::MAX, ..Needs::default() }
    }
}

impl Settings for All {}

register_cut!(all: All, example "loops:threshold=20:cut=all:repair=hotter");

#[test]
fn the_whole_output_goes() {
    assert_eq!(crate::testing::recited(" a| b|.| c", &["phrases:ban=c:cut=all"]).text, "X");
}
