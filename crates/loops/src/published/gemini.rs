//! Gemini CLI's rule: some 50 UTF-16 units come ten times in close succession, with little variety between.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use memchr::memmem::FinderRev;
use regex::bytes::Regex;
use unloop_core::complete_text;

// In UTF-16 units. The original keeps 5,000, but its ten copies must lie within far fewer.
const CHUNK: usize = 50;
const LONGEST_MEAN_GAP: usize = 250;
const REACH: usize = (COPIES - 1) * LONGEST_MEAN_GAP + CHUNK;

const COPIES: usize = 10;
const MOST_VARIETIES: usize = 5;

/// A table, a list item, a heading or a quotation. The original's class of bullets lacks the hyphen.
static MARKDOWN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|\n)(\s*(\|.*\||[|+-]{3,}|[*+]\s|[0-9]+\.\s)|#+\s|>\s)").expect("a valid pattern")
});
/// The original's range from `+` to `_` takes in digits and capitals too.
static DIVIDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[+-_*\u{2500}-\u{257F}]+$").expect("a valid pattern"));

#[derive(Clone, Debug, PartialEq)]
pub struct Gemini {
    /// The characters in a streamed piece, if Markdown is exempt.
    piece_len: Option<usize>,
    read: usize,
    /// Where the history was last cleared.
    history_start: usize,
    is_in_code: bool,
}

impl Gemini {
    pub fn new(piece_len: Option<usize>) -> Self {
        Self { piece_len, read: 0, history_start: 0, is_in_code: false }
    }

    pub fn read(&mut self, text: &[u8]) -> Option<Range<usize>> {
        let text = complete_text(text);
        let Some(piece_len) = self.piece_len else { return self.search(text) };
        while let Some((_, len, _)) = text[self.read..].char_indices().nth(piece_len - 1) {
            if let Some(found) = self.read_piece(&text[..self.read + len]) {
                return Some(found);
            }
        }
        None
    }

    fn read_piece(&mut self, text: &[u8]) -> Option<Range<usize>> {
        let piece = &text[self.read..];
        let fences = piece.find_iter("```").count();
        let was_in_code = self.is_in_code;
        self.is_in_code ^= fences % 2 == 1;
        if was_in_code || self.is_in_code || DIVIDER.is_match(piece) {
            self.history_start = text.len();
            self.read = text.len();
            return None;
        }
        if fences > 0 || MARKDOWN.is_match(piece) {
            self.history_start = self.read;
        }
        self.search(text)
    }

    /// Tries each chunk that ends in the text not yet read.
    fn search(&mut self, text: &[u8]) -> Option<Range<usize>> {
        let history = &text[self.history_start..self.read];
        let start =
            history.char_indices().nth_back(REACH).map_or(0, |(start, ..)| start) + self.history_start;
        // Each unit, and the bytes of its character.
        let (mut units, mut places) = (Vec::new(), Vec::new());
        for (from, to, character) in text[start..].char_indices() {
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
            places.resize(units.len(), start + from..start + to);
        }
        for end in places.partition_point(|place| place.end <= self.read) + 1..=units.len() {
            self.read = places[end - 1].end;
            let window = end.saturating_sub(REACH);
            if let Some(second_copy) = second_of_ten_copies(&units[window..end]) {
                return Some(places[window + second_copy].start..self.read);
            }
        }
        None
    }
}

/// Where the second copy starts, if the last chunk of `units` is the tenth of a loop.
fn second_of_ten_copies(units: &[u16]) -> Option<usize> {
    let newest = units.len().checked_sub(CHUNK)?;
    let bytes: &[u8] = bytemuck::cast_slice(units);
    let finder = FinderRev::new(&bytes[2 * newest..]);
    let mut starts = vec![newest];
    let mut limit = bytes.len();
    while starts.len() < COPIES {
        // Copies may overlap, and a match that begins inside a unit is none.
        let at = finder.rfind(&bytes[..limit - 1])?;
        limit = at + 2 * CHUNK;
        if at % 2 == 0 {
            starts.push(at / 2);
        }
    }
    let mut stretches: Vec<_> = starts.windows(2).map(|pair| &units[pair[1]..pair[0]]).collect();
    stretches.sort_unstable();
    stretches.dedup();
    (stretches.len() <= MOST_VARIETIES).then_some(starts[COPIES - 2])
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;
    use crate::samples::{near_loops, prose};

    /// How many units the rule reads before it fires, as it is published.
    fn units_read(text: &str) -> Option<usize> {
        let (units, mut starts) = (Vec::from_iter(text.encode_utf16()), HashMap::<_, Vec<usize>>::new());
        let is_loop = |&(at, chunk): &(usize, _)| {
            let starts = starts.entry(chunk).or_default();
            starts.push(at);
            starts.last_chunk::<10>().is_some_and(|ten| {
                let stretches: HashSet<_> = ten.windows(2).map(|pair| &units[pair[0]..pair[1]]).collect();
                (ten[9] - ten[0]) as f64 / 9.0 <= 250.0 && stretches.len() <= 5
            })
        };
        units.windows(50).enumerate().find(is_loop).map(|(at, _)| at + 50)
    }

    #[test]
    fn it_fires_where_the_original_does_however_the_text_arrives() {
        let mut fired = 0;
        for text in (0..120).map(near_loops).chain([250, 251].map(|len| prose(0, len).repeat(11))) {
            let bytes = text.as_bytes();
            let mut growing = Gemini::new(None);
            let found = Gemini::new(None).read(bytes);
            let pieces = (0..bytes.len()).step_by(37).chain([bytes.len()]);
            assert_eq!(pieces.into_iter().find_map(|len| growing.read(&bytes[..len])), found);
            let read = found.map(|span| text[..span.end].encode_utf16().count());
            // It reads a character whole, so it may take one unit more.
            assert!([read, read.map(|read| read - 1)].contains(&units_read(&text)), "{text}");
            fired += usize::from(read.is_some());
        }
        assert!((5..100).contains(&fired), "{fired}");
    }

    #[test]
    fn markdown_in_a_piece_clears_the_history() {
        let fires = |piece, text: &str| Gemini::new(piece).read(text.as_bytes()).is_some();
        let lines = |bullet: &str| format!("{bullet} The same thing again.\n").repeat(40);
        let exempt = [lines("*"), lines("1."), lines("#"), format!("```\n{}", lines(""))];
        assert!(exempt.iter().all(|text| fires(None, text) && !fires(Some(80), text)));
        assert!(fires(Some(80), &lines("-")) && fires(Some(80), &format!("```\nx\n```\n{}", lines(""))));
    }
}

#[test]
fn a_loop_in_a_code_fence_is_exempt_only_when_read_in_pieces() {
    let looping = "It was a great place to work. ".repeat(40);
    let fenced = format!("```\n{looping}");
    assert!(Gemini::new(None).read(fenced.as_bytes()).is_some());
    assert!(Gemini::new(Some(20)).read(looping.as_bytes()).is_some());
    assert!(Gemini::new(Some(20)).read(fenced.as_bytes()).is_none());
}
