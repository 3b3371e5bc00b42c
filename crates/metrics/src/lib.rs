//! Measures of text: pure functions of tokens and words.

mod builtin;
mod corpus;
mod metric;
#[doc(hidden)]
pub mod testing;
mod text;

pub use corpus::{Corpus, Postings};
#[doc(hidden)]
pub use inventory;
pub use metric::{Family, Goal, Measure, Metric, Setting};
pub use text::{Baseline, Cost, Text, ngrams, repeated, share, unicode_words};

/// What a metric's file needs.
pub mod prelude {
    pub use crate::{Corpus, Goal, Metric, Setting, Text, ngrams, register_metric, repeated, share};
}
