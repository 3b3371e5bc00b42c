//! The tokens that could come next, and the edits that strategies make to their logits.

mod filters;

use std::borrow::Cow;
use std::ops::Deref;

use super::narrowing::Extent;
use super::recording::Recording;
use super::{Distribution, Filter, Logits, Mask, Sampler};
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
    pub(super) fn sanitised(self) -> Self {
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

    /// The same, to learn how much of the chain a server can do.
    pub(crate) fn recording() -> Self {
        Self::dry_run().with_extent(Extent::Recorded(Recording::default()))
    }

    /// As much of what was recorded as a sampler can say, and whether that is all of it.
    pub(crate) fn recorded(&self) -> Option<(Sampler, bool)> {
        if let Extent::Recorded(recording) = &self.extent { recording.sampler(&self.edits) } else { None }
    }

    /// Returns whether a recording took the filter, so that there is nothing to do.
    fn record(&mut self, filter: Filter) -> bool {
        let Extent::Recorded(recording) = &mut self.extent else { return false };
        recording.note(filter, self.edits.len())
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
        self.edits.push((token, edit.sanitised()));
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
        match &mut self.extent {
            Extent::Unread { .. } => self.extent = Extent::Whole,
            Extent::Recorded(recording) => recording.note_read(self.edits.len()),
            _ => {}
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
        if temperature > 0.0 && self.record(Filter::Temperature(temperature)) {
            return;
        }
        let is_first = matches!(self.extent, Extent::Unread { divided: None }) && temperature > 0.0;
        self.map(|logit| logit / temperature);
        if is_first {
            self.extent = Extent::Unread { divided: Some((temperature, self.edits.len())) };
        }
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
}

#[cfg(test)]
mod tests {
    use super::*;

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
