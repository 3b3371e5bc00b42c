//! The top of a distribution, which is all that a server shows of one.

use super::{Candidates, Sampler};
use crate::text::Token;

/// A model's likeliest tokens, with their log-probabilities before any bias or filter.
#[derive(Clone, Debug)]
pub struct TopTokens {
    /// Best first.
    listed: Vec<(Token, f32)>,
    /// No other token is likelier than this.
    floor: f32,
}

impl TopTokens {
    /// From the `count` best of `listed`, in any order.
    pub fn new(mut listed: Vec<(Token, f32)>, count: usize) -> Self {
        listed.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        listed.truncate(count);
        Self { floor: listed.last().map_or(0.0, |last| last.1), listed }
    }

    /// Best first.
    pub fn listed(&self) -> &[(Token, f32)] {
        &self.listed
    }

    /// The token's log-probability, if it is listed.
    pub fn get(&self, token: Token) -> Option<f32> {
        self.listed.iter().find(|listed| listed.0 == token).map(|listed| listed.1)
    }

    /// Forgets the tokens that fail `test`.
    pub fn retain(&mut self, test: impl Fn(Token) -> bool) {
        self.listed.retain(|listed| test(listed.0));
    }

    /// Adds a token from further down.
    pub(crate) fn add(&mut self, token: Token, log_probability: f32) {
        if self.get(token).is_none() {
            let place = self.listed.partition_point(|listed| listed.1 >= log_probability);
            self.listed.insert(place, (token, log_probability));
        }
    }

    pub(crate) fn candidates(&self) -> Candidates<'static> {
        Candidates::narrowed(self.listed.clone(), 0)
    }

    /// Whether no unlisted token could be among those that `sampler` keeps.
    pub(crate) fn decides(&self, sampler: &Sampler) -> bool {
        let boosts = sampler.biases.iter().filter(|&&(token, bias)| bias > 0.0 && self.get(token).is_none());
        self.decides_under(sampler, self.floor + boosts.map(|boost| boost.1).fold(0.0, f32::max))
    }

    /// The same, given that with its bias no unlisted token is over `ceiling`.
    pub(crate) fn decides_under(&self, sampler: &Sampler, ceiling: f32) -> bool {
        let clear = self.listed.iter().filter(|&&(token, value)| value + sampler.bias(token) >= ceiling);
        sampler.deciding_tokens().is_some_and(|count| clear.count() >= count)
    }
}
