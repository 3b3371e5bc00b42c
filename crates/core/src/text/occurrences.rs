//! The index behind all counting and n-gram matching: each position links to the last one that
//! held the same token.

use std::iter::successors;
use std::ops::Range;

use foldhash::HashMap;

use super::Token;

/// An earlier occurrence of the history's newest tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TailMatch {
    /// The position of the occurrence's last token.
    pub end: usize,
    /// How many tokens agree.
    pub len: usize,
}

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Occurrence {
    previous: u32,
    /// How many times the token came before.
    rank: u32,
    /// The token's place in `distinct`.
    slot: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Distinct {
    token: Token,
    last: u32,
    count: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Occurrences {
    by_position: Vec<Occurrence>,
    /// In order of first appearance, so that a rewind only ever pops.
    distinct: Vec<Distinct>,
    slots: HashMap<Token, u32>,
}

impl Occurrences {
    pub fn push(&mut self, token: Token) {
        let slot = *self.slots.entry(token).or_insert_with(|| {
            self.distinct.push(Distinct { token, last: NONE, count: 0 });
            self.distinct.len() as u32 - 1
        });
        let entry = &mut self.distinct[slot as usize];
        self.by_position.push(Occurrence { previous: entry.last, rank: entry.count, slot });
        entry.last = self.by_position.len() as u32 - 1;
        entry.count += 1;
    }

    pub fn truncate(&mut self, len: usize) {
        for Occurrence { previous, rank, slot } in self.by_position.drain(len..).rev() {
            let entry = &mut self.distinct[slot as usize];
            (entry.last, entry.count) = (previous, rank);
            if rank == 0 {
                self.slots.remove(&entry.token);
                self.distinct.pop();
            }
        }
    }

    /// Each token from position `start` on, with its count there.
    pub fn counts(&self, start: usize) -> Vec<(Token, u32)> {
        if start == 0 {
            return self.distinct.iter().map(|entry| (entry.token, entry.count)).collect();
        }
        let is_first = |at: &&Occurrence| at.previous == NONE || (at.previous as usize) < start;
        let count = |at: &Occurrence| {
            let entry = self.distinct[at.slot as usize];
            (entry.token, entry.count - at.rank)
        };
        self.by_position[start..].iter().filter(is_first).map(count).collect()
    }

    /// The positions that hold `token`, newest first.
    pub fn positions(&self, token: Token) -> impl Iterator<Item = usize> {
        self.chain_from(self.slots.get(&token).map_or(NONE, |&slot| self.distinct[slot as usize].last))
    }

    fn chain_from(&self, first: u32) -> impl Iterator<Item = usize> {
        let position = |link: u32| (link != NONE).then_some(link as usize);
        successors(position(first), move |&at| position(self.by_position[at].previous))
    }

    /// Every earlier occurrence in `window` of the window's tail, newest first, at its full length.
    ///
    /// This is the Z algorithm run backwards, visiting only the positions that hold the last token.
    /// Inside the match that reaches furthest back, those positions mirror the newest ones in order,
    /// so their lengths are known already, and a loop costs linear time rather than quadratic.
    pub fn tail_matches(&self, tokens: &[Token], window: Range<usize>) -> Vec<TailMatch> {
        if window.is_empty() {
            return Vec::new();
        }
        let last = self.by_position[window.end - 1];
        let mut matches: Vec<TailMatch> = Vec::with_capacity((last.rank as usize).min(window.len()));
        let (mut reach, mut reaching) = (window.end, 0);
        for end in self.chain_from(last.previous).take_while(|&end| end >= window.start) {
            let mut len = 0;
            if end >= reach {
                let mirror = matches[matches.len() - reaching - 1];
                len = mirror.len.min(end + 1 - reach);
            }
            if end + 1 - len <= reach {
                let earlier = tokens[window.start..end + 1 - len].iter().rev();
                len +=
                    earlier.zip(tokens[..window.end - len].iter().rev()).take_while(|(a, b)| a == b).count();
                (reach, reaching) = (end + 1 - len, matches.len());
            }
            matches.push(TailMatch { end, len });
        }
        matches
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::testkit::seeded;

    #[test]
    fn the_index_agrees_with_plain_scans_through_rewinds() {
        for seed in 0..300 {
            let mut rng = seeded(seed);
            let alphabet = rng.random_range(1..5);
            let (mut tokens, mut index) = (Vec::new(), Occurrences::default());
            for _ in 0..60 {
                if rng.random_bool(0.05) {
                    tokens.truncate(rng.random_range(0..=tokens.len()));
                    index.truncate(tokens.len());
                }
                tokens.push(rng.random_range(0..alphabet));
                index.push(tokens[tokens.len() - 1]);

                let stop = rng.random_range(1..=tokens.len());
                let start = rng.random_range(0..stop);
                let len = |end: usize| {
                    (0..=end - start).take_while(|i| tokens[end - i] == tokens[stop - 1 - i]).count()
                };
                let plain = (start..stop - 1).rev().map(|end| TailMatch { end, len: len(end) });
                let plain: Vec<_> = plain.filter(|found| found.len > 0).collect();
                assert_eq!(index.tail_matches(&tokens, start..stop), plain, "seed {seed}");

                let mut counts = index.counts(start);
                counts.sort();
                let count = |token| (token, tokens[start..].iter().filter(|&&t| t == token).count() as u32);
                assert_eq!(
                    counts,
                    (0..alphabet).map(count).filter(|c| c.1 > 0).collect::<Vec<_>>(),
                    "seed {seed}"
                );
            }
        }
    }
}
