//! The list of searches. Each file registers its own.

mod beam;
mod best_of;
mod contrastive;
mod look_back;
mod mcmc;
mod proposal;
mod smc;
