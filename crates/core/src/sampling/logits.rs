//! A row of logits.

use std::ops::Deref;
use std::sync::Arc;

/// One logit for each token of the vocabulary, cheap to clone. Minus infinity rules a token out.
#[derive(Clone, Debug)]
pub struct Logits(Arc<Vec<f32>>);

impl Deref for Logits {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl From<Vec<f32>> for Logits {
    fn from(values: Vec<f32>) -> Self {
        Self(Arc::new(values))
    }
}

impl FromIterator<f32> for Logits {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}
