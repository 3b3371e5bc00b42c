//! Rules that tell when a text is stuck in a loop: ours, which weighs [`Evidence`], and five published ones.
//!
//! A rule reads a text as it grows, at a cost for each token that does not grow with it. What it has
//! learnt is a [`Watcher`], which is cheap to clone, so a strategy can hold one as its state.

#![warn(missing_docs)]

mod evidence;
mod fold;
mod kind;
mod numbers;
mod published;
mod rule;
#[cfg(test)]
mod samples;

pub use evidence::{Evidence, Stretch};
pub use kind::Kind;
pub use rule::{Loop, Rule, RuleName, Text, Watcher};

/// A map from hashes whose clones share their memory. Its own hasher is fixed, so that equal maps print alike.
type SharedMap<V> =
    imbl::GenericHashMap<u64, V, foldhash::fast::FixedState, imbl::shared_ptr::DefaultSharedPtr>;

/// This crate's code, so that a run notices an edit to it.
#[doc(hidden)]
pub static SOURCE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
