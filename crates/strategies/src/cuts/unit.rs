//! What the `sentence` and `paragraph` cuts share.

use bstr::ByteSlice;

use crate::prelude::*;

/// The first token with text of the sentence or paragraph that a match lies in.
pub fn unit_start(path: &Path, span: Range<usize>, open: usize, ends_unit: fn(&[u8]) -> bool) -> usize {
    let text = path.text();
    let first_text = |from: usize| {
        let found = text[from..].char_indices().find(|(_, _, character)| !character.is_whitespace());
        found.map(|(start, ..)| from + start)
    };
    // A match often opens with the punctuation that closed the unit before, and that unit is innocent.
    let anchor = span.clone().find(|&position| path.holds_word(position)).unwrap_or(span.start);
    let Some(inside) = first_text(path.offset(anchor)) else { return anchor };
    let earliest = path.offset(open.min(anchor).saturating_sub(1));
    let start = (earliest..=inside).rfind(|&end| ends_unit(&text[..end])).unwrap_or(earliest);
    first_text(start).map_or(anchor, |offset| path.position(offset)).min(anchor)
}
