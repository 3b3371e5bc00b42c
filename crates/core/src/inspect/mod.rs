//! Ways to see what a chain does.

pub mod bias;
mod explain;
mod interval;

pub use explain::{Explanation, Stage, explain};
pub use interval::wilson_interval;
