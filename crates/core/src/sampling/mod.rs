//! From a row of logits to a token: edits, filters, probabilities and noise.

mod candidates;
mod distribution;
mod logits;
mod mask;
mod narrowing;
mod rng;
mod simd;

pub use candidates::{Candidates, Edit};
pub use distribution::Distribution;
pub use logits::Logits;
pub use mask::Mask;
pub(crate) use narrowing::Extent;
pub use narrowing::Narrowing;
pub(crate) use rng::{Enumerator, Rng};
pub(crate) use simd::all_valid;
