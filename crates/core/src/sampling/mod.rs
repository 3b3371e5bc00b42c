//! From a row of logits to a token: edits, filters, probabilities and noise.

mod candidates;
mod distribution;
mod logits;
mod mask;
mod rng;
mod simd;

pub(crate) use candidates::FirstRead;
pub use candidates::{Candidates, Edit, Narrowing};
pub use distribution::Distribution;
pub use logits::Logits;
pub use mask::Mask;
pub(crate) use rng::{Enumerator, Rng};
pub(crate) use simd::all_valid;
