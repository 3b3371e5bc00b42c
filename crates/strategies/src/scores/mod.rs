//! The list of scores. Each file registers its own.

mod likelihood;
mod model;
mod none;
