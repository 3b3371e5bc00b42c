//! The list of searches. Each file registers its own.

mod beam;
