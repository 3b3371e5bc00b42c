//! The files and models that a part names.

use std::path::{Path, PathBuf};

use serde_json::Value;
use unloop_core::{Result, read_bytes, read_text, require};
use xxhash_rust::xxh3::xxh3_128;

use crate::syntax::unquoted;

/// The phrases of a list with one on each line, in quotation marks or not. Lines that start with `# ` are comments.
pub fn phrase_list(text: &str) -> Result<Vec<&str>> {
    let is_json = serde_json::from_str(text).is_ok_and(|json: Value| json.is_array() || json.is_object());
    require!(!is_json, "the list of phrases is JSON; write one phrase on each line");
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with("# "));
    let phrases = lines.map(|line| unquoted(line.trim_end_matches(',')).unwrap_or(line));
    Ok(phrases.filter(|phrase| !phrase.trim().is_empty()).collect())
}

/// The files that a strategy reads. Reading them here means that a run notices when they change.
pub struct Files {
    folder: PathBuf,
    pub(crate) digests: Vec<u128>,
}

impl Files {
    /// The most bytes that one may have.
    pub const LIMIT: u64 = 64 << 20;

    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), digests: Vec::new() }
    }

    /// A relative path starts from the experiment file, or on the command line from the working folder.
    pub fn read(&mut self, path: &str) -> Result<String> {
        let text = read_text(&self.folder.join(path), Self::LIMIT)?;
        self.digests.push(xxh3_128(text.as_bytes()));
        Ok(text)
    }

    /// For a part that reads a file by itself: where it is, if there is one. A run notices when it changes.
    pub fn watch(&mut self, path: &str) -> Result<Option<PathBuf>> {
        let path = self.folder.join(path);
        if !path.is_file() {
            return Ok(None);
        }
        self.digests.push(xxh3_128(&read_bytes(&path, u64::MAX - 1)?));
        Ok(Some(path))
    }

    /// Where a second model is, for [`Needs`](unloop_core::Needs): beside the experiment file, or else as it is named.
    pub fn locate_model(&self, name: &str) -> String {
        let beside = self.folder.join(name);
        if beside.exists() { beside.display().to_string() } else { name.to_owned() }
    }
}
