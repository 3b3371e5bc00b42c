//! The ways to keep only some of the candidates.

use std::cmp::Ordering;

use super::{Candidates, Values};
use crate::sampling::narrowing::{Extent, LIKELY_ENOUGH, Narrowing, nucleus_len};
use crate::sampling::{Filter, simd};
use crate::text::Token;

impl Candidates<'_> {
    /// Runs a filter that keeps some of the likeliest tokens. A dry run notes that it can work on the best
    /// `count`, and on a shortlist it is checked that it has left some of those out.
    fn keep_top(&mut self, count: Option<usize>, is_by_mass: bool, filter: impl FnOnce(&mut Self)) {
        if let Extent::Unread { divided } = self.extent
            && divided.is_none_or(|(_, edits)| edits == self.edits.len())
        {
            // Dividing can make a tie of the last token that is kept and the next.
            let is_sure = count.is_some() && divided.is_none();
            let narrowing = Narrowing {
                edits: self.edits.clone(),
                count: count.map_or(LIKELY_ENOUGH, |count| count.saturating_add(usize::from(!is_sure))),
                normaliser_at: is_by_mass.then(|| divided.map_or(1.0, |(temperature, _)| temperature)),
            };
            self.extent = Extent::Wanted { narrowing, is_sure };
        }
        self.settle();
        if !matches!(self.extent, Extent::Shortlist { .. }) {
            return filter(self);
        }
        let least = self.logits.iter().copied().fold(f32::INFINITY, f32::min);
        filter(self);
        let is_enough = least == f32::NEG_INFINITY || self.logits.iter().all(|&logit| logit > least);
        self.extent = if is_enough { Extent::Whole } else { Extent::TooShort };
    }

    /// Keeps the tokens that are at least `share` times as likely as the likeliest.
    pub fn keep_share_of_best(&mut self, share: f32) {
        if self.record(Filter::MinP(share)) {
            return;
        }
        self.keep_top(None, false, |all| all.keep_at_least(simd::max(&all.logits) + share.ln()));
    }

    /// Keeps the tokens whose probability reaches `least`, and in any case those that tie for first.
    pub fn keep_probable(&mut self, least: f64) {
        let all = self.distribution();
        let floor = ((least.ln() + all.log_normaliser()) as f32).min(all.max());
        self.keep_at_least(floor);
    }

    /// Keeps the tokens whose logit reaches `floor`.
    pub fn keep_at_least(&mut self, floor: f32) {
        self.settle();
        self.keep_at(simd::at_least(&self.logits, floor));
    }

    /// Keeps the candidates at these indices, which ascend.
    fn keep_at(&mut self, mut kept: Vec<u32>) {
        self.logits = kept.iter().map(|&index| self.logits[index as usize]).collect();
        if let Some(tokens) = &self.tokens {
            for index in &mut kept {
                *index = tokens[*index as usize];
            }
        }
        self.tokens = Some(kept);
    }

    /// Keeps the tokens that pass `test`, given their id and logit.
    pub fn retain(&mut self, test: impl Fn(Token, f32) -> bool) {
        let remaining = self.distribution();
        let (tokens, logits): (_, Vec<f32>) =
            remaining.iter().filter(|&(token, logit)| test(token, logit)).unzip();
        self.tokens = Some(tokens);
        self.logits = Values::Slice(logits.into());
    }

    /// Keeps the `count` likeliest tokens, and at least one. Ties go to the lower id.
    pub fn keep_best(&mut self, count: usize) {
        let count = count.max(1);
        if self.record(Filter::TopK(count)) {
            return;
        }
        self.keep_top(Some(count), false, |all| all.select_best(count));
    }

    fn select_best(&mut self, count: usize) {
        // The maxima of `count` stretches are `count` logits, so the least of them is a safe floor.
        let stretch = (self.logits.len() / count.saturating_mul(16)).max(1).next_multiple_of(64);
        let maxima: Vec<f32> = self.logits.chunks(stretch).map(simd::max).collect();
        if maxima.len() >= count {
            let floor = *maxima.clone().select_nth_unstable_by(count - 1, |a, b| b.total_cmp(a)).1;
            let stretches = (0..).step_by(stretch).zip(self.logits.chunks(stretch)).zip(maxima);
            let kept = stretches.filter(|&(_, max)| max >= floor).flat_map(|((start, logits), _)| {
                simd::at_least(logits, floor).into_iter().map(move |index| start + index)
            });
            self.keep_at(kept.collect());
        }
        let mut ranked = self.ranked(|logit| -logit);
        if ranked.len() > count {
            let last = *ranked.select_nth_unstable_by(count - 1, Ranked::order).1;
            self.keep_through(last, |logit| -logit);
        }
    }

    /// Keeps the shortest run of the likeliest tokens whose probability reaches `mass`.
    pub fn keep_nucleus(&mut self, mass: f64) {
        if self.record(Filter::TopP(mass)) {
            return;
        }
        let Extent::Shortlist { log_normaliser } = self.extent else {
            return self.keep_top(None, true, |all| all.select_nucleus(mass));
        };
        match log_normaliser.and_then(|normaliser| nucleus_len(&self.logits, normaliser, mass)) {
            Some(len) => self.keep_best(len),
            None => self.extent = Extent::TooShort,
        }
    }

    fn select_nucleus(&mut self, mass: f64) {
        let normaliser = self.distribution().log_normaliser();
        // Together, the tokens under this floor hold less than what the nucleus leaves out.
        let floor = normaliser + ((1.0 - mass) / self.logits.len() as f64).ln();
        self.keep_at_least((floor as f32).next_down());
        self.keep_run(normaliser, |sum| sum >= mass, |logit| -logit);
    }

    /// Orders the tokens by ascending `rank` of their logit, and keeps the shortest run whose
    /// probability is `enough`. A logit less `normaliser` is a log-probability.
    pub fn keep_run(
        &mut self,
        normaliser: f64,
        enough: impl Fn(f64) -> bool,
        rank: impl Fn(f32) -> f32 + Copy,
    ) {
        let mass = |run: &[Ranked]| -> f64 {
            run.iter().map(|entry| f64::from(((f64::from(entry.logit) - normaliser) as f32).exp())).sum()
        };
        // Halving finds where the run ends in linear time, with no sort.
        let mut ranked = self.ranked(rank);
        let (mut unsure, mut kept) = (&mut ranked[..], 0.0);
        while unsure.len() > 1 {
            let half = unsure.len() / 2;
            unsure.select_nth_unstable_by(half, Ranked::order);
            let (front, back) = unsure.split_at_mut(half);
            let with_front = kept + mass(front);
            (unsure, kept) = if enough(with_front) { (front, kept) } else { (back, with_front) };
        }
        if let [last] = *unsure {
            self.keep_through(last, rank);
        }
    }

    fn ranked(&mut self, rank: impl Fn(f32) -> f32) -> Vec<Ranked> {
        self.distribution().iter().map(|(token, logit)| Ranked::new(rank(logit), token, logit)).collect()
    }

    fn keep_through(&mut self, last: Ranked, rank: impl Fn(f32) -> f32) {
        self.retain(|token, logit| Ranked::new(rank(logit), token, logit).order(&last).is_le());
    }
}

#[derive(Clone, Copy)]
struct Ranked {
    /// The rank and then the id, as one integer that compares quickly.
    key: i64,
    logit: f32,
}

impl Ranked {
    fn new(rank: f32, token: Token, logit: f32) -> Self {
        // Adding zero makes -0 and 0 a tie.
        let bits = (rank + 0.0).to_bits() as i32;
        let ordered = if bits < 0 { bits ^ i32::MAX } else { bits };
        Self { key: i64::from(ordered) << 32 | i64::from(token), logit }
    }

    fn order(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::sampling::Distribution;
    use crate::testkit::seeded;

    fn remaining(mut next: Candidates) -> Vec<Token> {
        next.distribution().iter().map(|(token, _)| token).collect()
    }

    #[test]
    fn filters_agree_with_a_full_sort() {
        for seed in 0..300 {
            let mut rng = seeded(seed);
            let logits: Vec<f32> =
                (0..rng.random_range(1..2000)).map(|_| rng.random_range(-60..60) as f32 / 5.0).collect();
            let mut sorted: Vec<Token> = (0..logits.len() as Token).collect();
            sorted.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
            let first = |count: usize| {
                let mut tokens: Vec<Token> = sorted.iter().copied().take(count).collect();
                tokens.sort();
                tokens
            };

            let (count, mut next) = (rng.random_range(1..50), Candidates::new(&logits));
            next.keep_best(count);
            assert_eq!(remaining(next), first(count), "seed {seed}");

            let (mass, mut next) = (rng.random_range(0.0..0.99), Candidates::new(&logits));
            next.keep_nucleus(mass);
            let (whole, mut sum) = (Distribution::new(&logits), 0.0);
            let last = sorted.iter().position(|&token| {
                sum += whole.log_probability(token).exp();
                sum >= mass
            });
            assert_eq!(remaining(next), first(last.unwrap() + 1), "seed {seed}");
        }
    }
}
