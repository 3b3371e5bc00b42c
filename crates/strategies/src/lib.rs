//! The built-in strategies, and the way from `name:key=value` to one of them.

mod builtin;
mod catalog;
mod files;
mod keys;
mod spec;
#[doc(hidden)]
pub mod testing;

pub use catalog::{Entry, Items, Settings};
pub use files::{Files, phrase_list};
pub use keys::Key;
pub use spec::{Recipe, Spec};

#[doc(hidden)]
pub use inventory;

/// What a strategy's file needs.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use unloop_core::{Candidates, Edit, Match, Path, Result, Rewinding, Role, Scope, Step, Strategy};
    pub use unloop_core::{Token, Vocabulary, mistake, require};

    pub use crate::{Files, Settings, register};
}
