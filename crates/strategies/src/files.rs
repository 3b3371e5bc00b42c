use std::path::{Path, PathBuf};

use unloop_core::{Result, decode_text, mistake, require};
use xxhash_rust::xxh3::xxh3_128;

/// Reads a user's text file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let unreadable = |error| mistake!("cannot read {}: {error}", path.display());
    let size = path.metadata().map_err(unreadable)?.len();
    require!(size <= limit, "{} has {} MB, over the limit of {} MB", path.display(), size >> 20, limit >> 20);
    decode_text(&std::fs::read(path).map_err(unreadable)?).map_err(|error| error.within(path.display()))
}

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
    const LIMIT: u64 = 64 << 20;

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
