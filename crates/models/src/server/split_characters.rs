//! Works out from a stream's text the tokens that llama-server left out of it.

use std::collections::HashMap;

use unloop_core::{Token, Vocabulary};

/// With more left out in a row, the ways to spell them are too many to try.
const MOST_SKIPPED: usize = 8;

/// The tokens that hold part of a character.
pub struct SplitCharacters {
    by_bytes: HashMap<Vec<u8>, Token>,
    lengths: HashMap<Token, usize>,
}

impl SplitCharacters {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let all = (0..vocabulary.size() as Token).map(|token| (token, vocabulary.bytes(token)));
        let partial = all.filter(|(_, bytes)| str::from_utf8(bytes).is_err());
        Self {
            by_bytes: partial.clone().map(|(token, bytes)| (bytes.to_vec(), token)).collect(),
            lengths: partial.map(|(token, bytes)| (token, bytes.len())).collect(),
        }
    }

    /// Every way to spell an event's `text` as `skipped` tokens that end inside a character, and then those
    /// that were `sent`. Longer tokens come first, as tokenizers prefer them.
    pub fn spellings(&self, text: &str, skipped: usize, sent: &[Token]) -> Vec<Vec<Token>> {
        if skipped == 0 {
            return vec![sent.to_vec()];
        }
        // The server writes this for bytes that make no character, so those are not known.
        if text.contains(char::REPLACEMENT_CHARACTER) || skipped > MOST_SKIPPED {
            return Vec::new();
        }
        let [last] = *sent else { return Vec::new() };
        let Some(end) = self.lengths.get(&last).and_then(|&len| text.len().checked_sub(len)) else {
            return Vec::new();
        };
        let starts = self.spell(text, 0..end, skipped);
        starts.into_iter().map(|start| [&start, sent].concat()).collect()
    }

    fn spell(&self, text: &str, bytes: std::ops::Range<usize>, tokens: usize) -> Vec<Vec<Token>> {
        if tokens == 0 {
            return if bytes.is_empty() { vec![Vec::new()] } else { Vec::new() };
        }
        let mut spellings = Vec::new();
        for cut in (bytes.start + 1..=bytes.end).rev().filter(|&cut| !text.is_char_boundary(cut)) {
            if let Some(&first) = self.by_bytes.get(&text.as_bytes()[bytes.start..cut]) {
                let rests = self.spell(text, cut..bytes.end, tokens - 1);
                spellings.extend(rests.into_iter().map(|rest| [vec![first], rest].concat()));
            }
        }
        spellings
    }
}

#[test]
fn the_text_tells_which_tokens_were_left_out() {
    let pieces: [&[u8]; 6] = [b"\xf0", b"\x9f", b"\x98", b"\x80", b"\xf0\x9f", b"\x9f\x98"];
    let tokens = SplitCharacters {
        by_bytes: pieces.iter().map(|bytes| bytes.to_vec()).zip(0..).collect(),
        lengths: (0..).zip(pieces.map(<[u8]>::len)).collect(),
    };
    assert_eq!(tokens.spellings("😀", 3, &[3]), [[0, 1, 2, 3]]);
    assert_eq!(tokens.spellings("😀", 2, &[3]), [[4, 2, 3], [0, 5, 3]]);
    for (text, skipped, sent) in [("😀", 1, &[3][..]), ("\u{fffd}", 1, &[3]), ("", 2, &[])] {
        assert!(tokens.spellings(text, skipped, sent).is_empty());
    }
}
