//! exllamav3's rule: it follows up to eight periods at once, each suggested by the distances back to
//! earlier copies of the newest six tokens, and fires when one has held for long enough.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use unloop_core::Token;

use super::hash;
use crate::SharedMap;

const GRAM: usize = 6;
const COPIES_KEPT: usize = 4;
const LONGEST_DISTANCE: usize = 32_768;
const MOST_RUNS: usize = 8;
/// A run ends at this many misses in a row.
const MOST_MISSES: usize = 25;

/// A period that the text has kept to since `start`.
#[derive(Clone, Debug, PartialEq)]
struct PeriodicRun {
    start: usize,
    period: usize,
    /// A moving average of its matches.
    rate: f64,
    matches: usize,
    misses: usize,
    misses_in_a_row: usize,
    /// The misses that were new text from the prompt, as when a model works through its input.
    prompt_misses: usize,
    quiet_until: usize,
}

impl PeriodicRun {
    fn new(position: usize, period: usize) -> Self {
        Self {
            start: position - period,
            period,
            rate: 1.0,
            matches: 1,
            misses: 0,
            misses_in_a_row: 0,
            prompt_misses: 0,
            quiet_until: 0,
        }
    }

    /// Whether `distance` is about `laps` periods.
    fn fits(&self, distance: usize, laps: usize) -> bool {
        distance.abs_diff(laps * self.period) <= laps * (self.period / 20)
    }

    /// Whether the text keeps to the period at its newest token. A close fit of one lap becomes the period.
    fn follow(&mut self, tokens: &[Token], distances: &[usize]) -> bool {
        for laps in 1..=3 {
            if let Some(&distance) = distances.iter().find(|&&distance| self.fits(distance, laps)) {
                if laps == 1 {
                    self.period = distance;
                }
                return true;
            }
            let earlier = &tokens[..tokens.len().saturating_sub(laps * self.period)];
            if earlier.ends_with(&tokens[tokens.len() - GRAM..]) {
                return true;
            }
        }
        false
    }

    fn record(&mut self, position: usize, is_match: bool, is_from_prompt: bool) {
        self.rate += (f64::from(is_match) - self.rate) / self.period.max(32) as f64;
        if is_match {
            self.matches += 1;
            self.misses_in_a_row = 0;
            return;
        }
        self.misses += 1;
        self.misses_in_a_row += 1;
        if is_from_prompt {
            self.prompt_misses += 1;
            if self.prompt_misses >= 4 && 4 * self.prompt_misses >= self.misses {
                self.quiet_until = position + 2 * self.period;
            }
        }
    }

    fn is_loop(&self, tokens: &[Token]) -> bool {
        let position = tokens.len() - 1;
        let span = position - self.start;
        if position < self.quiet_until || 2 * self.matches + self.period < span {
            return false;
        }
        let loose_rate = || {
            let newest = &tokens[tokens.len() - self.period.clamp(64, 256)..];
            if newest.iter().collect::<HashSet<_>>().len() < 12 { 0.97 } else { 0.75 }
        };
        let is_exact = span >= 1024.max(4 * self.period) && self.rate >= 0.995;
        is_exact || (span >= 8192.max(8 * self.period) && self.rate >= loose_rate())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exllama {
    prompt_grams: Arc<HashSet<u64>>,
    /// By gram: where its latest copies ended, newest first.
    copies: SharedMap<[Option<u32>; COPIES_KEPT]>,
    runs: Vec<PeriodicRun>,
    read: usize,
}

impl Exllama {
    pub fn new(prompt: &[Token]) -> Self {
        let prompt_grams = Arc::new(prompt.windows(GRAM).map(hash).collect());
        Self { prompt_grams, copies: SharedMap::default(), runs: Vec::new(), read: 0 }
    }

    pub fn read(&mut self, tokens: &[Token]) -> Option<Range<usize>> {
        while self.read < tokens.len() {
            self.read += 1;
            let tokens = &tokens[..self.read];
            if tokens.len() >= GRAM {
                self.step(tokens);
            }
            if let Some(run) = self.runs.iter().find(|run| run.is_loop(tokens)) {
                return Some((run.start + run.period + 1).saturating_sub(GRAM)..tokens.len());
            }
        }
        None
    }

    fn step(&mut self, tokens: &[Token]) {
        let position = tokens.len() - 1;
        let gram = hash(&tokens[tokens.len() - GRAM..]);
        let copies = self.copies.entry(gram).or_default();
        let distances = copies.iter().flatten().map(|&end| position - end as usize);
        let distances: Vec<usize> = distances.filter(|&distance| distance <= LONGEST_DISTANCE).collect();
        copies.rotate_right(1);
        copies[0] = Some(position as u32);

        let is_from_prompt = distances.is_empty() && self.prompt_grams.contains(&gram);
        for run in &mut self.runs {
            let is_match = run.follow(tokens, &distances);
            run.record(position, is_match, is_from_prompt);
        }
        self.runs.retain(|run| run.misses_in_a_row < MOST_MISSES);

        for distance in distances {
            if self.runs.iter().any(|run| (1..=3).any(|laps| run.fits(distance, laps))) {
                continue;
            }
            if self.runs.len() < MOST_RUNS {
                self.runs.push(PeriodicRun::new(position, distance));
            } else if let Some(unproven) = self.runs.iter_mut().find(|run| run.matches == 1) {
                *unproven = PeriodicRun::new(position, distance);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Laps of `period` tokens, each opened by `opening` of its number.
    fn laps(period: u32, opening: impl Fn(u32) -> Vec<Token>) -> Vec<Token> {
        (0..).flat_map(|lap| opening(lap).into_iter().chain(0..period)).take(12_000).collect()
    }

    #[test]
    fn an_exact_loop_takes_1024_tokens_or_four_laps() {
        let read = |period| Exllama::new(&[]).read(&laps(period, |_| Vec::new()));
        // The first gram that comes again ends at token 5, which is where the span starts.
        assert_eq!([read(50), read(400)], [Some(50..5 + 1024 + 1), Some(400..5 + 1600 + 1)]);
    }

    #[test]
    fn a_loose_loop_takes_8192_unless_its_changes_come_from_the_prompt() {
        let item = |lap: u32| Vec::from_iter((0..9).map(|at| 1000 + 9 * lap + at));
        let (text, prompt) = (laps(91, item), Vec::from_iter((0..120).flat_map(item)));
        assert_eq!(Exllama::new(&[]).read(&text).map(|span| span.end), Some(14 + 8192 + 1));
        assert_eq!(Exllama::new(&prompt).read(&text), None);
    }
}
