//! Measures of text: pure functions of tokens, words and embeddings.

#![warn(missing_docs)]

mod builtin;
mod clusters;
mod corpus;
mod family;
mod metric;
#[doc(hidden)]
pub mod testing;
mod text;

pub use clusters::Clusters;
pub use corpus::{Corpus, Postings};
pub use family::MetricFamily;
pub use metric::{Goal, Measure, Metric, Role, Setting};
pub use text::{
    Baseline, Cost, Embeddings, Text, Thinking, is_shock, ngrams, repeated, share, unicode_words,
};
#[doc(hidden)]
pub use {family::Registration, inventory};

/// What a metric's file needs.
pub mod prelude {
    pub use crate::{Corpus, Goal, Metric, Role, Setting, Text, ngrams, register_metric, repeated, share};
}
