//! From a row of logits to a token: edits, filters, probabilities and noise.

mod candidates;
mod distribution;
mod logits;
mod mask;
mod narrowing;
mod recording;
mod rng;
mod sampler;
mod simd;
mod top_tokens;

pub use candidates::{Candidates, Edit};
pub use distribution::Distribution;
pub use logits::Logits;
pub use mask::Mask;
pub(crate) use narrowing::Extent;
pub use narrowing::Narrowing;
pub(crate) use rng::{Enumerator, Rng};
pub use sampler::{Filter, Sampler};
pub(crate) use simd::all_valid;
pub use top_tokens::TopTokens;
