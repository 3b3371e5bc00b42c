//! The trait that makes a part its own settings and help.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use unloop_core::{Result, Vocabulary};

use crate::files::Files;

/// Keys and their values, in the order given.
pub type Items = Vec<(String, Value)>;

/// A strategy, cut, repair, search or score that is its own settings.
///
/// The struct's fields are its keys, and the first is the one that a bare value sets. Doc comments
/// are the help, `Default` gives the defaults, and `#[schemars(range(..))]` the limits. Mark a field
/// `#[serde(skip)]` if it is not a key.
pub trait Settings: Default + Serialize + DeserializeOwned + JsonSchema + 'static {
    /// Rewrites the items given, to expand a preset.
    fn expand(items: Items) -> Items {
        items
    }

    /// Checks the keys together and reads any files. This runs before a model loads.
    fn prepare(&mut self, _files: &mut Files) -> Result<()> {
        Ok(())
    }

    /// Does whatever needs the model's vocabulary.
    fn bind(&mut self, _vocabulary: &Vocabulary) -> Result<()> {
        Ok(())
    }
}
