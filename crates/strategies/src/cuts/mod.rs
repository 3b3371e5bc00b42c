//! The list of cuts. Each file registers its own.

mod all;
mod cheapest;
mod paragraph;
mod sentence;
mod start;
mod unit;
mod word;

pub(crate) use paragraph::PARAGRAPH_DEPTH;
