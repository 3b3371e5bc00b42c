//! Reading `config.json`.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use unloop_core::{Result, mistake, require};

use crate::checkpoint::USE_TRANSFORMERS;

/// Fields that would change the arithmetic, each with the values that we implement.
pub type Assumed = &'static [(&'static str, &'static [&'static str])];

pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn new(fields: Map<String, Value>) -> Self {
        Self(fields)
    }

    /// Fills in what transformers takes for a field that is absent. One that is null stays unset.
    pub fn or_defaults(mut self, defaults: Value) -> Self {
        for (name, value) in defaults.as_object().into_iter().flatten() {
            self.0.entry(name).or_insert(value.clone());
        }
        self
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// The fields of one of several models that the file describes.
    pub fn nested(&self, name: &str) -> Self {
        Self(self.get(name).and_then(Value::as_object).cloned().unwrap_or_default())
    }

    /// Refuses a field that is set to a value that is not listed for it. An absent or null one passes.
    pub fn assume(&self, assumed: Assumed) -> Result<()> {
        for (name, supported) in assumed {
            let Some(value) = self.get(name) else { continue };
            require!(
                supported.contains(&&*value.to_string().replace('"', "")),
                "`{name}` is {value}, and only {} is supported; {USE_TRANSFORMERS}",
                supported.join(" or ")
            );
        }
        Ok(())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let set = self.0.clone().into_iter().filter(|(_, value)| !value.is_null());
        serde_json::from_value(set.collect()).map_err(|error| mistake!("{error}"))
    }
}
