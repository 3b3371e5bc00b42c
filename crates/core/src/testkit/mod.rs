//! The tests that every part and every model must pass. They panic on failure.

mod bench;
mod chain;
mod model;
mod toy;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

pub use bench::Bench;
pub use chain::check_chain;
pub use model::check_model;
pub use toy::ToyModel;

/// A generator whose values never change between versions.
pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}
