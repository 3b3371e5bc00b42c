//! The tests that every strategy and every model must pass. They panic on failure.

mod model;
mod strategy;
mod toy;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

pub use model::check_model;
pub use strategy::{Bench, check_chain};
pub use toy::ToyModel;

/// A generator whose values never change between versions.
pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}
