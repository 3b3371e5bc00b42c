//! Liquid AI's Antidoom: every 128 characters it takes a sample, whose nearest other copies suggest a period.
//!
//! The original searches a finished text. Here each suggested period waits until enough text has come to prove it.

use std::ops::Range;

use bstr::ByteSlice;
use unloop_core::complete_text;

// All in characters.
const SAMPLE_EVERY: usize = 128;
const SAMPLE: usize = 16;
const LONGEST_PERIOD: usize = 1024;
const LEAST_COVERED: usize = 60;

const LEAST_COPIES: usize = 4;

/// A sample whose next copy may still come.
#[derive(Clone, Debug, PartialEq)]
struct PendingSample {
    bytes: Range<usize>,
    /// The characters before it.
    index: usize,
}

/// These bytes are a loop if they have this period.
#[derive(Clone, Debug, PartialEq)]
struct Suspect {
    bytes: Range<usize>,
    period: usize,
}

impl Suspect {
    /// `copy` runs from one copy of a sample to the next.
    fn new(text: &[u8], copy: Range<usize>) -> Option<Self> {
        let (block, period) = (&text[copy.clone()], copy.len());
        let characters = block.chars().count();
        if characters > LONGEST_PERIOD {
            return None;
        }
        let needed = LEAST_COPIES.max(LEAST_COVERED.div_ceil(characters));
        let before = text[..copy.start].rchunks_exact(period).take_while(|earlier| *earlier == block).count();
        let start = copy.start - before * period;
        Some(Self { bytes: start..start + needed.max(before + 1) * period, period })
    }

    fn is_loop(&self, text: &[u8]) -> bool {
        let copies = &text[self.bytes.clone()];
        copies[self.period..] == copies[..copies.len() - self.period]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Antidoom {
    /// The bytes and the characters that have been read.
    read: usize,
    characters: usize,
    samples: Vec<PendingSample>,
    suspects: Vec<Suspect>,
}

impl Antidoom {
    pub fn read(&mut self, text: &[u8]) -> Option<Range<usize>> {
        let from = self.read;
        for (start, end, _) in complete_text(&text[from..]).char_indices() {
            // A sample counts once a character follows it.
            if self.characters % SAMPLE_EVERY == SAMPLE {
                self.take_sample(&text[..from + start]);
            }
            self.read = from + end;
            self.characters += 1;
            let text = &text[..self.read];
            self.look_for_next_copies(text);

            let due: Vec<_> =
                self.suspects.extract_if(.., |suspect| suspect.bytes.end <= text.len()).collect();
            if let Some(found) = due.into_iter().find(|suspect| suspect.is_loop(text)) {
                return Some(found.bytes.start + found.period..text.len());
            }
        }
        None
    }

    /// Takes the last characters of `text` as a sample, and looks for its previous copy.
    fn take_sample(&mut self, text: &[u8]) {
        let start = text.char_indices().nth_back(SAMPLE - 1).map_or(0, |(start, ..)| start);
        let window = start.saturating_sub(LONGEST_PERIOD * char::MAX_LEN_UTF8);
        if let Some(previous) = text[window..start].rfind(&text[start..]) {
            self.suspects.extend(Suspect::new(text, window + previous..start));
        }
        self.samples.push(PendingSample { bytes: start..text.len(), index: self.characters - SAMPLE });
    }

    fn look_for_next_copies(&mut self, text: &[u8]) {
        self.samples.retain(|PendingSample { bytes, index }| {
            let has_come = text[bytes.end..].ends_with(&text[bytes.clone()]);
            if has_come {
                self.suspects.extend(Suspect::new(text, bytes.start..text.len() - bytes.len()));
            }
            !has_come && self.characters - SAMPLE - index < LONGEST_PERIOD
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::near_loops;

    /// The rule as it is published, for a whole text.
    fn is_flagged(text: &[char]) -> bool {
        let is_loop = |start: usize, period: usize| {
            let block = &text[start..start + period];
            let after = text[start..].chunks_exact(period).take_while(|copy| *copy == block).count();
            let before = text[..start].rchunks_exact(period).take_while(|copy| *copy == block).count();
            period <= 1024 && before + after >= 4 && (before + after) * period >= 60
        };
        (0..text.len().saturating_sub(16)).step_by(128).any(|at| {
            let is_copy = |window: &[char]| *window == text[at..at + 16];
            let next = text[at + 16..].windows(16).position(is_copy);
            let previous = text[..at].windows(16).rposition(is_copy);
            next.is_some_and(|gap| is_loop(at, gap + 16))
                || previous.is_some_and(|start| is_loop(start, at - start))
        })
    }

    #[test]
    fn it_fires_on_the_shortest_start_that_the_original_flags() {
        let mut fired = 0;
        for seed in 0..200 {
            let text = near_loops(seed);
            let characters: Vec<char> = text.chars().collect();
            let expected = (0..=characters.len()).find(|&len| is_flagged(&characters[..len]));
            let found = Antidoom::default().read(text.as_bytes());
            assert_eq!(found.map(|span| text[..span.end].chars().count()), expected, "seed {seed}");
            fired += usize::from(expected.is_some());
        }
        assert!((40..160).contains(&fired), "{fired}");
    }
}
