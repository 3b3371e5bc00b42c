//! The trait for "back to where?".

use std::ops::Range;

use crate::strategy::{Needs, Path};

/// Chooses the position that a match sends the text back to.
///
/// The controller does the rest: it moves the cut off the middle of a character, out of the prompt and
/// past closed positions, and then rewinds.
pub trait Cut: Send + Sync + 'static {
    /// The position of the first token to discard, for a match over `span`. It must be before `span.end`.
    ///
    /// `open` is the earliest position that can still be cut, so there is no need to look behind it.
    fn position(&self, path: &Path, span: Range<usize>, open: usize) -> usize;

    /// What it reads of each token's record, and the `depth` that a detector with this cut gets by default.
    fn needs(&self) -> Needs {
        Needs::default()
    }
}
