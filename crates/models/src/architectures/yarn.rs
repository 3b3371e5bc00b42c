//! YaRN: a RoPE whose slow pairs are stretched over a longer context, and whose attention is sharpened.

use std::f32::consts::TAU;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Yarn {
    factor: f32,
    original_max_position_embeddings: f32,
    attention_factor: Option<f32>,
    mscale: Option<f32>,
    mscale_all_dim: Option<f32>,
    beta_fast: Option<f32>,
    beta_slow: Option<f32>,
    truncate: Option<bool>,
}

impl Yarn {
    /// A pair that turned `beta_fast` times in the original context is left alone, and one that turned only
    /// `beta_slow` times is slowed by the whole factor.
    pub fn stretch(&self, frequency: f32, pair: usize, dim: usize, theta: f32) -> f32 {
        let pair_that_turns = |turns: f32| {
            dim as f32 * (self.original_max_position_embeddings / (turns * TAU)).ln() / (2.0 * theta.ln())
        };
        let mut first = pair_that_turns(self.beta_fast.unwrap_or(32.0));
        let mut last = pair_that_turns(self.beta_slow.unwrap_or(1.0));
        if self.truncate.unwrap_or(true) {
            (first, last) = (first.floor(), last.ceil());
        }
        let (first, last) = (first.max(0.0), last.min(dim as f32 - 1.0));
        let width = if first == last { 0.001 } else { last - first };
        let slowed = ((pair as f32 - first) / width).clamp(0.0, 1.0);
        slowed * frequency / self.factor + (1.0 - slowed) * frequency
    }

    pub fn scale(&self) -> f32 {
        let scale = |weight: f32| 1.0 + 0.1 * weight * self.factor.ln().max(0.0);
        match (self.attention_factor, self.mscale, self.mscale_all_dim) {
            (Some(given), ..) => given,
            (None, Some(over), Some(under)) if over != 0.0 && under != 0.0 => scale(over) / scale(under),
            _ => scale(1.0),
        }
    }

    /// Qwen's configs leave `max_position_embeddings` as it was before the stretch.
    pub fn context(&self) -> usize {
        (self.factor * self.original_max_position_embeddings) as usize
    }
}
