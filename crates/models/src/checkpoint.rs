//! Finds and reads a model's files, in a folder or on the Hub.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;
use unloop_core::{Error, Result, failure, mistake, read_text, require};

use crate::hub::{Repository, RepositoryKind};

/// For a model's files other than its weights.
pub const FILE_LIMIT: u64 = 1 << 30;

/// The remedy for a model that only transformers can load.
pub const USE_TRANSFORMERS: &str = "use the Python package, with `transformers:` before the model's name";
const ADAPTER: &str = "adapter_config.json";

/// A model's files as transformers saves them, in a folder or on the Hub.
pub enum Checkpoint {
    Folder(PathBuf),
    Hub(Repository),
}

impl Checkpoint {
    pub fn open(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let is_word = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        let could_be_on_hub =
            id.splitn(2, '/').all(is_word) && !id.ends_with(".json") && !id.ends_with(".gguf");
        require!(
            could_be_on_hub,
            "there is no such file or folder, and it is not a Hub name like openai-community/gpt2"
        );

        let mut hub = Repository::new(RepositoryKind::Model, id, revision)?;
        let config = hub.fetch("config.json")?;
        if config.is_none() && hub.fetch_if_reachable(ADAPTER)?.is_some() {
            return Err(has_adapter());
        }
        let config = config.ok_or_else(|| {
            mistake!("there is no such folder, and no model by this name on the Hub; check the spelling")
        })?;
        // The cache names a snapshot's folder for its commit. Every other file comes from the same one.
        hub.revision = config.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into();
        Ok(Self::Hub(hub))
    }

    /// The commit, for a model from the Hub.
    pub fn revision(&self) -> Option<&str> {
        if let Self::Hub(hub) = self { Some(&hub.revision) } else { None }
    }

    /// The file, if it is on this machine already.
    pub fn local(&self, file: &str) -> Option<PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder.join(file)).filter(|path| path.exists()),
            Self::Hub(hub) => hub.cached(file),
        }
    }

    pub fn optional(&self, file: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(_) => Ok(self.local(file)),
            Self::Hub(hub) => hub.fetch(file),
        }
    }

    pub fn optional_json(&self, file: &str) -> Result<Option<Value>> {
        self.optional(file)?.map(|path| read_json(&path)).transpose()
    }

    /// As `optional`, for a file that few models have. With no Hub to ask, one that is not cached is absent.
    pub fn optional_if_reachable(&self, file: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(_) => Ok(self.local(file)),
            Self::Hub(hub) => hub.fetch_if_reachable(file),
        }
    }

    /// Refuses a model whose adapter would go unused.
    pub fn check_has_no_adapter(&self) -> Result<()> {
        if self.optional_if_reachable(ADAPTER)?.is_some() { Err(has_adapter()) } else { Ok(()) }
    }

    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.optional(file)?.ok_or_else(|| mistake!("it has no {file}"))
    }
}

fn has_adapter() -> Error {
    mistake!("it has an adapter, {ADAPTER}; {USE_TRANSFORMERS}, or merge it in with PEFT's merge_and_unload")
}

/// One that cannot be opened is the disk's failure, and no mistake of the user's.
pub fn read_file(path: &Path) -> Result<String> {
    std::fs::File::open(path).map_err(|error| failure!("cannot read {}", path.display()).because(error))?;
    read_text(path, FILE_LIMIT)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_file(path)?).map_err(|error| mistake!("{}", path.display()).because(error))
}

#[test]
fn a_file_that_cannot_be_opened_is_not_the_user_s_mistake() {
    assert!(!read_file(Path::new("absent")).unwrap_err().is_mistake());
}
