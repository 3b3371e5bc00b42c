//! The built-in strategies, cuts, repairs, searches and scores, and the way from `name:key=value` to one of them.
//!
//! They use nothing of the engine but its public interface, so a crate of your own can do all that they do.

#![warn(missing_docs)]

mod builtin;
mod catalog;
mod cuts;
mod files;
mod keys;
mod recipe;
mod repairs;
mod scores;
mod searches;
mod settings;
mod spec;
mod syntax;
pub mod testing;
mod vectors;

#[doc(hidden)]
pub use catalog::Registration;
pub use catalog::{Entry, PartKind};
pub use files::{Files, phrase_list};
pub use keys::{Key, schema_of};
pub use recipe::Recipe;
pub use settings::{Items, Settings};
pub use spec::Spec;

#[doc(hidden)]
pub use inventory;

/// What the file of a strategy, cut, repair, search or score needs.
pub mod prelude {
    pub use std::ops::Range;

    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use unloop_core::{
        Branch, Cut, Measures, Needs, Next, Repair, Score, Search, Site, join_all, scores,
    };
    pub use unloop_core::{Candidates, Edit, Match, Path, Result, Rewinding, Role, Scope, Step, Strategy};
    pub use unloop_core::{Distribution, Token, Vocabulary, mistake, require};

    pub use crate::{
        Files, Settings, register, register_cut, register_repair, register_score, register_search,
    };
}
