//! Ways to see what a chain does.

pub mod bias;
mod explain;
mod interval;
mod likeliest;

pub use explain::{Explanation, Stage, explain};
pub use interval::wilson_interval;
pub use likeliest::likeliest;
