//! The rule of the cot-loop study: some 30 tokens come for the twentieth time, overlaps included.

use std::ops::Range;

use unloop_core::Token;

use super::hash;
use crate::SharedMap;

const LEN: usize = 30;
const TIMES: u32 = 20;

#[derive(Clone, Debug, Default, PartialEq)]
struct Sightings {
    count: u32,
    second_start: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ngram {
    ngrams: SharedMap<Sightings>,
    read: usize,
}

impl Ngram {
    pub fn read(&mut self, tokens: &[Token]) -> Option<Range<usize>> {
        while self.read < tokens.len() {
            self.read += 1;
            let Some(start) = self.read.checked_sub(LEN) else { continue };
            let sightings = self.ngrams.entry(hash(&tokens[start..self.read])).or_default();
            sightings.count += 1;
            if sightings.count == 2 {
                sightings.second_start = start;
            }
            if sightings.count >= TIMES {
                return Some(sightings.second_start..self.read);
            }
        }
        None
    }
}

#[test]
fn copies_may_overlap_or_lie_apart() {
    assert_eq!([48, 60].map(|len| Ngram::default().read(&vec![7; len])), [None, Some(1..49)]);
    let apart: Vec<Token> = (100..120).flat_map(|between| (0..30).chain([between])).collect();
    assert_eq!(Ngram::default().read(&apart), Some(31..619));
}
