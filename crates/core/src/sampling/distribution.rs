//! Logits read as probabilities.

use std::cell::OnceCell;
use std::ops::Deref;

use super::{Candidates, Logits, TopTokens, simd};
use crate::text::Token;

#[derive(Clone, Copy)]
struct Totals {
    max: f32,
    /// The log of the sum of e^(logit - max).
    log_sum: f64,
    entropy: f64,
}

enum Source<'a> {
    Here(&'a [f32]),
    /// Costly to get, and seldom read.
    Deferred(&'a dyn Deref<Target = Logits>),
}

impl Deref for Source<'_> {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        match self {
            Self::Here(logits) => logits,
            Self::Deferred(logits) => logits,
        }
    }
}

/// Logits read as probabilities. Nothing is normalised until something asks.
pub struct Distribution<'a> {
    logits: Source<'a>,
    /// The ids that `logits` belong to, ascending, when they are not the whole vocabulary.
    tokens: Option<&'a [Token]>,
    totals: OnceCell<Totals>,
    /// The leads that are known without the logits.
    leads: &'a [(Token, f32)],
    /// The log-probabilities that are known without them.
    top: Option<&'a TopTokens>,
}

impl<'a> Distribution<'a> {
    /// From one logit for each token of the vocabulary.
    pub fn new(logits: &'a [f32]) -> Self {
        Self::over(logits, None)
    }

    pub(crate) fn over(logits: &'a [f32], tokens: Option<&'a [Token]>) -> Self {
        Self { logits: Source::Here(logits), tokens, totals: OnceCell::new(), leads: &[], top: None }
    }

    pub(crate) fn deferred(logits: &'a dyn Deref<Target = Logits>, leads: &'a [(Token, f32)]) -> Self {
        Self { logits: Source::Deferred(logits), tokens: None, totals: OnceCell::new(), leads, top: None }
    }

    /// Answers from `top` where that can.
    pub(crate) fn with_top(self, top: Option<&'a TopTokens>) -> Self {
        Self { top, ..self }
    }

    fn listed(&self, token: Token) -> Option<f32> {
        self.top?.get(token)
    }

    /// The tokens of a model's distribution, or all that are known of them.
    pub(crate) fn candidates(&self) -> Candidates<'_> {
        self.top.map_or_else(|| Candidates::new(&*self.logits), |top| top.candidates())
    }

    fn token(&self, index: usize) -> Token {
        self.tokens.map_or(index as Token, |tokens| tokens[index])
    }

    pub(crate) fn index(&self, token: Token) -> Option<usize> {
        self.tokens.map_or(Some(token as usize), |tokens| tokens.binary_search(&token).ok())
    }

    fn totals(&self) -> Totals {
        *self.totals.get_or_init(|| {
            let max = self.max().max(f32::MIN);
            let (sum, weighted) = simd::exp_sums(&self.logits, max);
            Totals { max, log_sum: sum.ln(), entropy: (sum.ln() - weighted / sum).max(0.0) }
        })
    }

    /// The tokens that remain and their logits, by ascending id.
    pub fn iter(&self) -> impl Iterator<Item = (Token, f32)> {
        let remaining = self.logits.iter().enumerate().filter(|(_, logit)| logit.is_finite());
        remaining.map(|(index, &logit)| (self.token(index), logit))
    }

    /// One logit for each of a vocabulary's `size` tokens, with minus infinity for those that were removed.
    pub fn to_row(&self, size: usize) -> Vec<f32> {
        let mut row = vec![f32::NEG_INFINITY; size];
        for (token, logit) in self.iter() {
            row[token as usize] = logit;
        }
        row
    }

    /// Minus infinity for a token that was removed.
    pub fn logit(&self, token: Token) -> f32 {
        let in_row = || self.index(token).map_or(f32::NEG_INFINITY, |index| self.logits[index]);
        self.listed(token).unwrap_or_else(in_row)
    }

    /// The greatest logit, or minus infinity if no token remains.
    pub fn max(&self) -> f32 {
        simd::max(&self.logits)
    }

    /// The likeliest token. Ties go to the lower id.
    pub fn best(&self) -> Option<Token> {
        simd::argmax(&self.logits).map(|index| self.token(index))
    }

    /// In nats.
    pub fn log_probability(&self, token: Token) -> f64 {
        if let Some(listed) = self.listed(token) {
            return listed.into();
        }
        let Totals { max, log_sum, .. } = self.totals();
        f64::from(self.logit(token)) - f64::from(max) - log_sum
    }

    /// What a logit exceeds its log-probability by.
    pub fn log_normaliser(&self) -> f64 {
        f64::from(self.totals().max) + self.totals().log_sum
    }

    /// In nats.
    pub fn entropy(&self) -> f64 {
        self.totals().entropy
    }

    /// How far the token's logit is above that of the best other token.
    pub fn lead(&self, token: Token) -> f32 {
        if let Some(&(_, lead)) = self.leads.iter().find(|known| known.0 == token) {
            return lead;
        }
        if let Some((top, own)) = self.top.zip(self.listed(token)) {
            let best_other = top.listed().iter().find(|other| other.0 != token);
            return own - best_other.map_or(f32::NEG_INFINITY, |other| other.1);
        }
        let Some(at) = self.index(token) else { return f32::NEG_INFINITY };
        self.logits[at].max(f32::MIN) - simd::max(&self.logits[..at]).max(simd::max(&self.logits[at + 1..]))
    }

    /// The log of the odds on `token`, exact even where its probability rounds to 1.
    pub(crate) fn log_odds(&self, token: Token) -> f64 {
        let Some(at) = self.index(token) else { return f64::NEG_INFINITY };
        let others = [&self.logits[..at], &self.logits[at + 1..]];
        let max = others.map(simd::max).into_iter().fold(f32::NEG_INFINITY, f32::max);
        if max == f32::NEG_INFINITY {
            return f64::INFINITY;
        }
        let sum: f64 = others.iter().map(|part| simd::exp_sums(part, max).0).sum();
        f64::from(self.logits[at]) - f64::from(max) - sum.ln()
    }

    pub(crate) fn sample(&self, key: u64) -> Option<Token> {
        simd::gumbel_argmax(&self.logits, self.tokens, key).map(|index| self.token(index))
    }
}
