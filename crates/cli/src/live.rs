//! Shows text as it is drawn, and strikes out what is taken back.

use std::io::{self, Write};

use bstr::ByteSlice;
use unicode_width::UnicodeWidthChar;
use unloop_core::{Progress, complete_text};

use crate::output::printable;

const STRUCK: &str = "\x1b[9;2;31m";
const PLAIN: &str = "\x1b[0m";

/// A character on the screen, and where the cursor was before it.
struct Glyph {
    character: char,
    /// Its offset in the output, until it is struck out.
    offset: Option<usize>,
    row: usize,
    column: usize,
}

/// It wraps lines itself, so it knows where every character is and can go back to restyle it.
pub struct Live {
    height: usize,
    width: usize,
    glyphs: Vec<Glyph>,
    row: usize,
    column: usize,
    /// The bytes of the present output that are on the screen.
    shown: Vec<u8>,
    rewinds_seen: usize,
}

impl Live {
    pub fn new((height, width): (u16, u16)) -> Self {
        // The last column is left free, as terminals differ over when they wrap there.
        let (height, width) = (usize::from(height), usize::from(width).max(3) - 1);
        Self { height, width, glyphs: Vec::new(), row: 0, column: 0, shown: Vec::new(), rewinds_seen: 0 }
    }

    pub fn show(&mut self, out: &mut impl Write, progress: Progress) -> io::Result<()> {
        let mut screen = String::new();
        let unseen = &progress.rewinds[self.rewinds_seen..];
        for (index, rewind) in unseen.iter().enumerate() {
            // One pass can draw several tokens, so a rewind may take back text that was never shown.
            let next_cut = unseen[index..].iter().map(|later| later.offset).min().unwrap_or(0);
            self.append(&mut screen, &progress.text[..next_cut.min(progress.text.len())]);
            let before = self.shown[..rewind.offset.min(self.shown.len())].to_vec();
            self.append(&mut screen, &[&before, rewind.discarded.as_bytes()].concat());
            self.strike(&mut screen, before.len());
        }
        self.rewinds_seen = progress.rewinds.len();
        // The beginning of a stop string is on the screen already.
        self.strike(&mut screen, progress.text.len());
        self.append(&mut screen, complete_text(progress.text));
        out.write_all(screen.as_bytes()).and_then(|()| out.flush())
    }

    /// Shows whatever `text` has beyond what is shown.
    fn append(&mut self, screen: &mut String, text: &[u8]) {
        let start = self.shown.len();
        let new = text.get(self.shown.len()..).unwrap_or(&[]);
        for (offset, _, character) in new.char_indices().filter(|&(_, _, character)| character != '\r') {
            self.put(screen, character, Some(start + offset));
        }
        self.shown.extend(new);
    }

    fn put(&mut self, screen: &mut String, character: char, offset: Option<usize>) {
        self.glyphs.push(Glyph { character, offset, row: self.row, column: self.column });
        let shown = if character == '\t' { " ".to_owned() } else { printable(&character.to_string()) };
        let width = shown.chars().filter_map(UnicodeWidthChar::width).sum::<usize>();
        if character == '\n' || self.column + width > self.width {
            screen.push('\n');
            (self.row, self.column) = (self.row + 1, 0);
        }
        if character != '\n' {
            screen.push_str(&shown);
            self.column += width;
        }
    }

    /// Strikes out the output from `offset` on, as far as it is still on the screen.
    fn strike(&mut self, screen: &mut String, offset: usize) {
        if offset >= self.shown.len() {
            return;
        }
        self.shown.truncate(offset);
        let kept = self
            .glyphs
            .iter()
            .rposition(|glyph| glyph.offset.is_some_and(|at| at < offset))
            .map_or(0, |last| last + 1);
        let visible = self.glyphs.partition_point(|glyph| glyph.row + self.height <= self.row);
        for glyph in &mut self.glyphs[kept..] {
            glyph.offset = None;
        }
        let redrawn = self.glyphs.split_off(kept.max(visible));
        let Some(first) = redrawn.first() else { return };
        if first.row < self.row {
            screen.push_str(&format!("\x1b[{}A", self.row - first.row));
        }
        screen.push_str(&format!("\x1b[{}G{STRUCK}", first.column + 1));
        (self.row, self.column) = (first.row, first.column);
        for glyph in redrawn {
            self.put(screen, glyph.character, None);
        }
        screen.push_str(PLAIN);
    }
}

#[cfg(test)]
mod tests {
    use unloop_core::Rewind;

    use super::*;

    #[test]
    fn a_rewind_goes_back_over_a_wrapped_line_and_commands_stay_text() {
        let mut live = Live::new((24, 7));
        let mut out = Vec::new();
        live.show(&mut out, Progress { text: b"abcd efg", ..Progress::default() }).unwrap();
        let rewinds = &[Rewind {
            by: String::new(),
            from: 0,
            to: 0,
            discarded: " efgh".into(),
            tokens: Vec::new(),
            offset: 4,
        }];
        live.show(&mut out, Progress { text: b"abcd\x1b", rewinds, ..Progress::default() }).unwrap();
        assert_eq!(out.to_str().unwrap(), format!("abcd e\nfgh\x1b[1A\x1b[5G{STRUCK} e\nfgh{PLAIN}␛"));
    }
}
