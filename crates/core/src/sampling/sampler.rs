//! One step of a chain in the terms that a server takes: biases, and then the usual filters.

use super::{Candidates, Edit};
use crate::text::Token;

/// A change to the whole distribution that servers can make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    /// Divides the logits.
    Temperature(f32),
    /// Keeps so many of the likeliest tokens.
    TopK(usize),
    /// Keeps the nucleus of this probability.
    TopP(f64),
    /// Keeps the tokens that have this share of the best one's probability.
    MinP(f32),
}

/// How a server draws each token of a request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sampler {
    /// Added to the logits first, by ascending token. Minus infinity bans.
    pub biases: Vec<(Token, f32)>,
    /// In the order that they apply.
    pub filters: Vec<Filter>,
}

impl Sampler {
    /// Takes the best token after `biases`.
    pub fn greedy(biases: Vec<(Token, f32)>) -> Self {
        Self { biases, filters: vec![Filter::TopK(1)] }
    }

    /// Whether it leaves nothing to chance.
    pub fn is_greedy(&self) -> bool {
        self.filters.contains(&Filter::TopK(1))
    }

    /// What it adds to a token's logit.
    pub fn bias(&self, token: Token) -> f32 {
        self.biases.binary_search_by_key(&token, |bias| bias.0).map_or(0.0, |index| self.biases[index].1)
    }

    /// Does here what the server would do.
    pub fn apply(&self, next: &mut Candidates) {
        for &(token, bias) in &self.biases {
            next.edit(token, Edit::Add(bias));
        }
        for &filter in &self.filters {
            match filter {
                Filter::Temperature(temperature) => next.apply_temperature(temperature),
                Filter::TopK(count) => next.keep_best(count),
                Filter::TopP(mass) => next.keep_nucleus(mass),
                Filter::MinP(share) => next.keep_share_of_best(share),
            }
        }
    }

    /// How many of the best tokens decide the draw, if it starts by keeping a fixed number.
    pub(crate) fn deciding_tokens(&self) -> Option<usize> {
        match self.filters.iter().find(|filter| !matches!(filter, Filter::Temperature(_)))? {
            Filter::TopK(count) => Some(*count),
            _ => None,
        }
    }
}
