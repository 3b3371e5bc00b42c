//! What the searches that sample share: drawing from the chain, with detectors as hard constraints.

use crate::prelude::*;

/// What a search draws its tokens from: what the chain leaves, at some temperature.
pub struct Proposal {
    temperature: f32,
}

impl Proposal {
    pub const CHAIN: Self = Self { temperature: 1.0 };

    /// One that suits the model's distribution raised to `alpha`, unless the user has set a temperature.
    pub fn for_power(alpha: f64, text: &Branch) -> Self {
        let has_temperature = text.chain().links().iter().any(|link| link.name() == "temperature");
        if has_temperature { Self::CHAIN } else { Self { temperature: 1.0 / alpha as f32 } }
    }

    /// What an importance weight is made from.
    pub fn needs() -> Needs {
        Needs::measuring(Measures::LOG_PROBABILITY | Measures::CHAIN_PROBABILITY)
    }

    /// Adds a token, and leaves any match standing. Returns whether there was one to draw.
    pub async fn step(&self, text: &mut Branch) -> bool {
        let next = text.next().await;
        self.take(text, next)
    }

    /// The second half of a step, for a search that edits the candidates first.
    pub fn take(&self, text: &mut Branch, mut next: Next) -> bool {
        if self.temperature != 1.0 {
            next.candidates().map(|logit| logit / self.temperature);
        }
        let token = text.draw(&mut next);
        if let Some(token) = token {
            text.push(&mut next, token);
        }
        token.is_some()
    }

    /// Steps until the text ends or has `len` tokens. Returns `false` at a match or a dead end.
    pub async fn grow(&self, text: &mut Branch, len: usize) -> bool {
        while !text.has_ended() && text.len() < len {
            if !self.step(text).await || text.has_match() {
                return false;
            }
        }
        true
    }
}
