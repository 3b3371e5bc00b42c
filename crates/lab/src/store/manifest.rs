//! `manifest.json`: what was run, and on what.

use std::path::Path;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use unloop_core::{Precision, Provenance, Result, mistake, require};

use super::Shard;
use super::lines::if_present;
use crate::check::Check;

/// The version of the run folder's format. A change that older folders cannot be read under needs
/// a new number and a migration.
pub const FORMAT: u32 = 2;
pub(super) const MANIFEST: &str = "manifest.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub unloop: String,
    pub name: String,
    pub settings: RunSettings,
    pub models: Vec<ModelFacts>,
    /// Those that arms consult.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub second_models: Vec<ModelFacts>,
    pub judge: Option<ModelFacts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub embedder: Option<ModelFacts>,
    pub hardware: String,
    /// In format 1, where each shard had a folder of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// How many generations the folder holds when it is complete.
    pub planned: usize,
    /// Added up over every run that wrote to the folder.
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub passes: u64,
    pub rows: u64,
    pub generate_seconds: f64,
}

impl Work {
    pub fn add(&mut self, more: Self) {
        self.passes += more.passes;
        self.rows += more.rows;
        self.generate_seconds += more.generate_seconds;
    }
}

/// What end-of-sequence does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Eos {
    /// It ends the text.
    #[default]
    Stop,
    /// It is never drawn, so that all texts have one length.
    Ban,
}

/// The experiment, with every default filled in and every sweep expanded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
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
    /// The columns of the main table, if not the usual ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<String>,
    /// The names of the Python files that it loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<String>,
    pub prompts: Value,
    /// A digest of the prompts that those settings gave.
    pub prompts_digest: String,
    pub arms: Vec<ArmFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ArmFacts {
    pub name: String,
    /// The name in the experiment file, which the arms of one sweep share.
    pub family: String,
    pub sweep: IndexMap<String, Value>,
    pub strategies: Vec<Value>,
    /// The dataset's column that its texts were taken from, if they were written elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// A digest of the strategies' settings, files and code, or of that column's name.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelFacts {
    pub name: String,
    /// A digest of its vocabulary.
    pub tokenizer: String,
    /// Its `revision`, the `digest` of its files, its `kernels`, the `code` that runs it, and in a chat its `template`.
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl ModelFacts {
    /// What decides its logits. Where the weights came from does not matter if we know what they are.
    pub fn identity(&self) -> Provenance {
        let mut identity = self.provenance.clone();
        if identity.contains_key("digest") {
            identity.remove("revision");
        } else {
            identity.insert("name".to_owned(), self.name.clone());
        }
        identity
    }

    /// Whether both are one model with one chat template, on whatever machine. A fact that either lacks is passed over.
    pub fn is_same_model(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.identity(), other.identity());
        let agree =
            |fact: &str| ours.get(fact).zip(theirs.get(fact)).is_none_or(|(ours, theirs)| ours == theirs);
        ours.get("digest") == theirs.get("digest") && agree("name") && agree("template")
    }
}

pub fn read_manifest(folder: &Path) -> Result<Option<Manifest>> {
    read_versioned(&folder.join(MANIFEST))
}

/// Reads a JSON file that has a `format`, unless that is newer than ours.
pub(super) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let Some(bytes) = if_present(path, std::fs::read(path))? else { return Ok(None) };
    let invalid = |error: serde_json::Error| mistake!("{} is not a run's", path.display()).because(error);
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(invalid)?;
    require!(
        format <= FORMAT,
        "{} has format {format}, from a newer unloop; upgrade to read it",
        path.display()
    );
    serde_json::from_slice(&bytes).map(Some).map_err(invalid)
}
