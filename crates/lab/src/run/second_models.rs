//! The models that arms consult, besides the one that writes. Each is loaded once for the whole run.

use std::path::Path;

use indexmap::IndexMap;
use unloop_core::{Chain, Precision, Result, SecondModel};

use crate::host::Host;
use crate::identity;
use crate::model_name::ModelName;
use crate::store::ModelFacts;

pub struct SecondModels<'a> {
    host: &'a dyn Host,
    precision: Precision,
    /// By location.
    loaded: IndexMap<String, (SecondModel, ModelFacts)>,
}

impl<'a> SecondModels<'a> {
    pub fn new(host: &'a dyn Host, precision: Precision) -> Self {
        Self { host, precision, loaded: IndexMap::new() }
    }

    /// Gives a chain the models that it names.
    pub fn supply(&mut self, chain: Chain) -> Result<Chain> {
        chain.with_second_models(|location| {
            if !self.loaded.contains_key(location) {
                let model = self.host.load(location, self.precision)?;
                let facts = identity::of_model(&ModelName::new(location, Path::new("")).name, &model, None)?;
                self.loaded.insert(location.to_owned(), (SecondModel::new(model), facts));
            }
            Ok(self.loaded[location].0.clone())
        })
    }

    /// Those of a chain that has been supplied.
    pub fn facts_of(&self, chain: &Chain) -> Vec<&ModelFacts> {
        chain.needs().second_models.iter().map(|location| &self.loaded[location].1).collect()
    }

    pub fn all_facts(&self) -> Vec<ModelFacts> {
        self.loaded.values().map(|(_, facts)| facts.clone()).collect()
    }
}
