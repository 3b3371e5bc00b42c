use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use unloop_core::{Precision, Provenance};

use crate::check::Check;
use crate::{Eos, Shard};

/// The version of the run folder's format. A change that older folders cannot be read under needs
/// a new number and a migration.
pub const FORMAT: u32 = 1;

/// `manifest.json`: what was run, on what, and how far it got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub unloop: String,
    pub name: String,
    pub settings: Settings,
    pub models: Vec<ModelFacts>,
    pub judge: Option<ModelFacts>,
    pub hardware: String,
    pub shard: Option<Shard>,
    /// How many generations the folder holds when it is complete.
    pub planned: usize,
    /// These three add up over every run that wrote to the folder.
    pub passes: u64,
    pub rows: u64,
    pub generate_seconds: f64,
}

/// The experiment, with every default filled in and every sweep expanded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub judge: Option<String>,
    pub max_tokens: usize,
    pub max_draws: usize,
    pub seeds: Vec<u64>,
    pub eos: Eos,
    pub stop: Vec<String>,
    pub precision: Precision,
    pub trace: bool,
    /// The list for `phrase_rate`.
    pub phrases: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    pub prompts: Value,
    /// A digest of the prompts that those settings gave.
    pub prompts_digest: String,
    pub arms: Vec<ArmFacts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArmFacts {
    pub name: String,
    /// The name in the experiment file, which the arms of one sweep share.
    pub family: String,
    pub sweep: IndexMap<String, Value>,
    pub strategies: Vec<Value>,
    /// A digest of the strategies' settings, files and code.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelFacts {
    pub name: String,
    /// A digest of its vocabulary.
    pub tokenizer: String,
    /// Its `revision`, the `digest` of its files and its `kernels`, once it has been loaded.
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl ModelFacts {
    /// What decides its logits. Where the weights came from does not matter if we know what they are.
    pub fn identity(&self) -> Provenance {
        let mut identity = self.provenance.clone();
        match identity.contains_key("digest") {
            true => identity.remove("revision"),
            false => identity.insert("name".to_owned(), self.name.clone()),
        };
        identity
    }
}
