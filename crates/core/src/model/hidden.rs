//! What a model makes of each token, before that is turned into logits.

use std::sync::Arc;

/// The last layer's output for one token, after the final norm.
pub type HiddenState = Arc<[f32]>;

/// The hidden state of each token of a text, prompt included. It is cheap to clone.
#[derive(Clone, Default)]
pub struct HiddenStates(imbl::Vector<HiddenState>);

impl HiddenStates {
    /// The state of the token at `position`.
    pub fn get(&self, position: usize) -> Option<&[f32]> {
        self.0.get(position).map(|state| &**state)
    }

    /// From the first token of the prompt to the newest.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[f32]> + ExactSizeIterator {
        self.0.iter().map(|state| &**state)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The first `len` states, and then `more`.
    pub(crate) fn spliced(&self, len: usize, more: Vec<HiddenState>) -> Self {
        let mut states = self.0.clone();
        states.truncate(len);
        states.extend(more);
        Self(states)
    }
}
