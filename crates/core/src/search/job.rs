//! One text to generate.

use std::sync::Arc;

use super::Chain;
use crate::sampling::Enumerator;
use crate::strategy::Limits;
use crate::text::Prompt;

/// One text to generate.
#[derive(Clone)]
pub struct Job {
    /// What the text continues.
    pub prompt: Arc<Prompt>,
    /// How it is decoded.
    pub chain: Arc<Chain>,
    /// When it ends.
    pub limits: Limits,
    /// Decides the noise, with the prompt and `occurrence`.
    pub seed: u64,
    /// How many times this prompt has come before, so that a duplicate draws differently.
    pub occurrence: u64,
    /// Record every draw.
    pub trace: bool,
    /// For `bias`, which visits every outcome in turn.
    #[doc(hidden)]
    pub enumerator: Option<Enumerator>,
}

impl Job {
    /// With seed 0 and no trace.
    pub fn new(prompt: impl Into<Arc<Prompt>>, chain: impl Into<Arc<Chain>>, limits: Limits) -> Self {
        Self {
            prompt: prompt.into(),
            chain: chain.into(),
            limits,
            seed: 0,
            occurrence: 0,
            trace: false,
            enumerator: None,
        }
    }
}
