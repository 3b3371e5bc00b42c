//! The tokens that could come next, and the edits and filters that strategies apply to them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Deref;

use super::narrowing::{Extent, LIKELY_ENOUGH, Narrowing, nucleus_len};
use super::{Distribution, Logits, Mask, simd};
use crate::text::Token;

/// A change to one token's logit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    /// Removes the token.
    Ban,
    /// Adds to its logit.
    Add(f32),
    /// Divides a positive logit and multiplies any other, so that over 1 is always a penalty.
    Divide(f32),
}

/// However large a reward, it never changes a logit's sign.
const LEAST_DIVISOR: f32 = 1e-6;

impl Edit {
    /// The same edit with a finite number, so that no arithmetic on a host or a device can give NaN.
    #[inline]
    fn tamed(self) -> Self {
        match self {
            Self::Ban | Self::Add(f32::NEG_INFINITY) => Self::Ban,
            Self::Add(amount) if amount.is_nan() => Self::Add(0.0),
            Self::Add(amount) => Self::Add(amount.min(f32::MAX)),
            Self::Divide(divisor) if divisor.is_nan() => Self::Divide(1.0),
            Self::Divide(divisor) => Self::Divide(divisor.clamp(LEAST_DIVISOR, f32::MAX)),
        }
    }

    /// What it makes of a logit.
    pub fn apply(self, logit: f32) -> f32 {
        match self {
            Self::Ban => f32::NEG_INFINITY,
            Self::Add(amount) => saturate(logit, logit + amount),
            Self::Divide(divisor) => {
                saturate(logit, if logit > 0.0 { logit / divisor } else { logit * divisor })
            }
        }
    }
}

/// Arithmetic neither brings a removed token back nor overflows a remaining one.
fn saturate(old: f32, new: f32) -> f32 {
    if old == f32::NEG_INFINITY || new.is_nan() { old } else { new.clamp(f32::MIN, f32::MAX) }
}

/// Logits that are only copied once something changes them.
#[derive(Clone)]
enum Values<'a> {
    Slice(Cow<'a, [f32]>),
    Shared(Logits),
}

impl Values<'_> {
    fn to_mut(&mut self) -> &mut Vec<f32> {
        match self {
            Self::Slice(values) => values.to_mut(),
            Self::Shared(logits) => {
                *self = Self::Slice(logits.to_vec().into());
                self.to_mut()
            }
        }
    }
}

impl Deref for Values<'_> {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        match self {
            Self::Slice(values) => values,
            Self::Shared(logits) => logits,
        }
    }
}

impl FromIterator<f32> for Values<'_> {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        Self::Slice(values.into_iter().collect())
    }
}

/// The tokens that could come next. Edits go on one sparse list, applied in order when something
/// reads the logits. A filter turns the whole vocabulary into a short list.
#[derive(Clone)]
pub struct Candidates<'a> {
    logits: Values<'a>,
    /// After a filter: the ids that remain, ascending.
    tokens: Option<Vec<Token>>,
    edits: Vec<(Token, Edit)>,
    applied: usize,
    masks: Vec<Mask>,
    extent: Extent,
}

impl From<Logits> for Candidates<'_> {
    fn from(logits: Logits) -> Self {
        Self { logits: Values::Shared(logits), ..Self::new(&[][..]) }
    }
}

impl<'a> Candidates<'a> {
    /// From one logit for each token of the vocabulary.
    pub fn new(logits: impl Into<Cow<'a, [f32]>>) -> Self {
        Self {
            logits: Values::Slice(logits.into()),
            tokens: None,
            edits: Vec::new(),
            applied: 0,
            masks: Vec::new(),
            extent: Extent::Whole,
        }
    }

    /// The same candidates, with a copy of any logits that they had borrowed.
    pub fn into_owned(self) -> Candidates<'static> {
        let logits = match self.logits {
            Values::Slice(values) => Values::Slice(values.into_owned().into()),
            Values::Shared(logits) => Values::Shared(logits),
        };
        let Self { tokens, edits, applied, masks, extent, .. } = self;
        Candidates { logits, tokens, edits, applied, masks, extent }
    }

    /// Stands in for logits that are not here yet, to learn what a chain will want of them.
    pub(crate) fn dry_run() -> Self {
        Self::narrowed(vec![(0, 0.0)], 0).with_extent(Extent::Unread { divided: None })
    }

    pub(crate) fn with_extent(self, extent: Extent) -> Self {
        Self { extent, ..self }
    }

    pub(crate) fn extent(&self) -> &Extent {
        &self.extent
    }

    /// What a narrowing left. The chain is about to make its `edits` edits again, and they are passed over.
    pub(crate) fn narrowed(mut best: Vec<(Token, f32)>, edits: usize) -> Self {
        best.sort_unstable_by_key(|&(token, _)| token);
        let (tokens, logits): (_, Vec<f32>) = best.into_iter().unzip();
        Self { tokens: Some(tokens), applied: edits, ..Self::new(logits) }
    }

    /// The edits so far, applied to a whole row.
    pub(crate) fn applied_to(&self, logits: &[f32]) -> Vec<f32> {
        let mut whole = Candidates { edits: self.edits.clone(), ..Candidates::new(logits) };
        whole.settle();
        std::mem::take(whole.logits.to_mut())
    }

    /// Changes one token's logit.
    #[inline]
    pub fn edit(&mut self, token: Token, edit: Edit) {
        self.edits.push((token, edit.tamed()));
    }

    /// Removes a token. Nothing brings it back.
    #[inline]
    pub fn ban(&mut self, token: Token) {
        self.edit(token, Edit::Ban);
    }

    /// Lowers a token's logit by `amount`, which may be huge but never amounts to a ban.
    #[inline]
    pub fn penalise(&mut self, token: Token, amount: f32) {
        self.edit(token, Edit::Add(-amount.min(f32::MAX)));
    }

    /// Bans every token outside `mask`.
    pub(crate) fn mask(&mut self, mask: Mask) {
        self.retain(|token, _| mask.allows(token));
        self.masks.push(mask);
    }

    pub(crate) fn is_banned(&self, token: Token) -> bool {
        self.edits.contains(&(token, Edit::Ban)) || self.masks.iter().any(|mask| !mask.allows(token))
    }

    /// The edited tokens, in the order of the edits.
    pub(crate) fn edited(&self) -> impl Iterator<Item = Token> {
        self.edits.iter().map(|edit| edit.0)
    }

    fn settle(&mut self) {
        if let Extent::Unread { .. } = self.extent {
            self.extent = Extent::Whole;
        }
        if self.applied == self.edits.len() {
            return;
        }
        let logits = self.logits.to_mut();
        for &(token, edit) in &self.edits[self.applied..] {
            if let Some(index) = Distribution::over(logits, self.tokens.as_deref()).index(token) {
                logits[index] = edit.apply(logits[index]);
            }
        }
        self.applied = self.edits.len();
    }

    /// The candidates as they stand.
    pub fn distribution(&mut self) -> Distribution<'_> {
        self.settle();
        Distribution::over(&self.logits, self.tokens.as_deref())
    }

    /// Changes every remaining logit.
    pub fn map(&mut self, change: impl Fn(f32) -> f32) {
        self.settle();
        self.logits = self.logits.iter().map(|&logit| saturate(logit, change(logit))).collect();
    }

    /// Divides every logit by a positive `temperature`. Unlike [`map`](Self::map), it leaves a GPU's logits there.
    pub fn apply_temperature(&mut self, temperature: f32) {
        let is_first = matches!(self.extent, Extent::Unread { divided: None }) && temperature > 0.0;
        self.map(|logit| logit / temperature);
        if is_first {
            self.extent = Extent::Unread { divided: Some((temperature, self.edits.len())) };
        }
    }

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
        self.keep_top(None, false, |all| all.keep_at_least(simd::max(&all.logits) + share.ln()));
    }

    /// Gives each remaining token a new logit, from its id and its old one.
    pub fn rescore(&mut self, score: impl Fn(Token, f32) -> f32) {
        let rescored = |(token, logit)| (token, saturate(logit, score(token, logit)));
        let (tokens, logits): (_, Vec<f32>) = self.distribution().iter().map(rescored).unzip();
        self.tokens = Some(tokens);
        self.logits = Values::Slice(logits.into());
    }

    /// Gives each remaining token its logit in `row`, which has one for the whole vocabulary. Minus infinity removes it.
    pub fn replace(&mut self, row: &[f32]) {
        self.settle();
        let replaced = |(index, &old): (usize, &f32)| {
            let new = row[self.tokens.as_ref().map_or(index, |tokens| tokens[index] as usize)];
            if new == f32::NEG_INFINITY { new } else { saturate(old, new) }
        };
        self.logits = self.logits.iter().enumerate().map(replaced).collect();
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

    #[test]
    fn edits_apply_in_order_and_never_undo_a_ban_or_overflow() {
        let mut next = Candidates::new(vec![4.0, -4.0, 1.0, -3e38]);
        for token in 0..2 {
            next.edit(token, Edit::Divide(2.0));
            next.penalise(token, 1.0);
        }
        next.ban(2);
        next.edit(2, Edit::Add(f32::INFINITY));
        next.penalise(3, f32::INFINITY);
        assert_eq!(next.distribution().iter().collect::<Vec<_>>(), [(0, 1.0), (1, -9.0), (3, f32::MIN)]);
    }
}
