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

    /// Whether the token is in the set.
    #[inline]
    pub fn allows(&self, token: Token) -> bool {
        self.0.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
    }
}
