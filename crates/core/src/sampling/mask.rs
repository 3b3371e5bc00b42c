//! A set of tokens that may come next.

use std::sync::Arc;

use crate::text::Token;

/// The tokens that a constraint, such as a grammar, allows next. It is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mask(Arc<[u32]>);

impl Mask {
    /// From 32 tokens to a word, with the lowest id in the lowest bit. Tokens past the end are not allowed.
    pub fn from_bits(words: &[u32]) -> Self {
        Self(words.into())
    }

    /// From the tokens that it allows.
    pub fn of(tokens: &[Token]) -> Self {
        let mut words = vec![0; tokens.iter().max().map_or(0, |last| *last as usize / 32 + 1)];
        for token in tokens {
            words[*token as usize / 32] |= 1 << (token % 32);
        }
        Self(words.into())
    }

    /// Whether the token is in the set.
    #[inline]
    pub fn allows(&self, token: Token) -> bool {
        self.0.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
    }

    /// The same, and one more token.
    pub(crate) fn with(&self, token: Token) -> Self {
        let mut words = self.0.to_vec();
        words.resize(words.len().max(token as usize / 32 + 1), 0);
        words[token as usize / 32] |= 1 << (token % 32);
        Self(words.into())
    }

    /// Whether it allows nothing but some of these tokens.
    pub(crate) fn allows_only(&self, tokens: &[Token]) -> bool {
        let count: u32 = self.0.iter().map(|word| word.count_ones()).sum();
        count as usize <= tokens.iter().filter(|&&token| self.allows(token)).count()
    }
}
