use std::path::{Path, PathBuf};

use unloop_core::{Result, read_text};
use xxhash_rust::xxh3::xxh3_128;

/// The phrases of a list with one on each line. Lines that start with `# ` are comments.
pub fn phrase_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("# "))
}

/// The files that a strategy reads. Reading them here means that a run notices when they change.
pub struct Files {
    folder: PathBuf,
    pub(crate) digests: Vec<u128>,
}

impl Files {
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
}
