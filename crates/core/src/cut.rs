//! From a match to the position that the text goes back to.

use std::ops::Range;

use bstr::ByteSlice;

use crate::words::{ends_paragraph, ends_sentence};
use crate::{Cut, History};

/// Where `cut` puts the cut for a match over `span`, before any floor or frontier moves it.
///
/// `open` is the earliest position that can be cut, and `margin` says by how much the token at an
/// open position beat the best other one.
pub(crate) fn target(
    cut: Cut,
    history: &History,
    span: Range<usize>,
    open: usize,
    margin: impl Fn(usize) -> f32,
) -> usize {
    let target = match cut {
        Cut::Start => span.start,
        Cut::Word => (0..=span.start).rfind(|&position| history.is_boundary(position)).unwrap_or(0),
        Cut::Sentence => unit_start(history, span, open, ends_sentence),
        Cut::Paragraph => unit_start(history, span, open, ends_paragraph),
        Cut::Cheapest => {
            let word_starts =
                (span.start.max(open)..span.end).filter(|&position| starts_word(history, position));
            word_starts.min_by(|&a, &b| margin(a).total_cmp(&margin(b))).unwrap_or(span.start)
        }
    };
    (0..=target).rfind(|&position| !splits_character(history, position)).unwrap_or(0)
}

pub(crate) fn splits_character(history: &History, position: usize) -> bool {
    history.vocabulary().continues_character(history.tokens()[position])
}

fn holds_word(history: &History, position: usize) -> bool {
    !history.vocabulary().is_separator(history.tokens()[position])
}

fn starts_word(history: &History, position: usize) -> bool {
    history.is_boundary(position) && holds_word(history, position)
}

/// The first token with text of the sentence or paragraph that a match lies in.
fn unit_start(history: &History, span: Range<usize>, open: usize, ends_unit: fn(&[u8]) -> bool) -> usize {
    // A match often opens with the punctuation that closed the unit before, and that unit is innocent.
    let anchor = span.clone().find(|&position| holds_word(history, position)).unwrap_or(span.start);
    let text = history.text();
    let first_text =
        |from: usize| text[from..].char_indices().find(|c| !c.2.is_whitespace()).map(|c| from + c.0);
    let Some(inside) = first_text(history.offset(anchor)) else { return anchor };
    let earliest = history.offset(open.min(anchor).saturating_sub(1));
    let start = (earliest..=inside).rfind(|&end| ends_unit(&text[..end])).unwrap_or(earliest);
    first_text(start).map_or(anchor, |offset| history.position(offset)).min(anchor)
}
