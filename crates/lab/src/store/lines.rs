//! The store's files of JSON Lines. Each has one writer, so a killed one can only tear its last line.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use unloop_core::Result;

use super::{STORE, io_failure};

pub(super) const LINES_AT_ONCE: usize = 512;

/// A kind of line that the store keeps.
#[derive(Clone, Copy)]
pub enum Log {
    Generations,
    Judge,
    Embeddings,
    Checks,
    Work,
}

impl Log {
    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::Generations => ".generations.jsonl",
            Self::Judge => ".judge.jsonl",
            Self::Embeddings => ".embeddings.jsonl",
            Self::Checks => ".checks.jsonl",
            Self::Work => ".work.jsonl",
        }
    }

    /// Every writer's file, oldest first.
    pub fn files(self, run: &Path) -> Result<Vec<PathBuf>> {
        let mut files = files_in(&run.join(STORE))?;
        files.retain(|file| file.to_string_lossy().ends_with(self.suffix()));
        Ok(files)
    }

    /// Visits every line that is whole, oldest first.
    pub fn read<T: DeserializeOwned + Send>(self, run: &Path, mut visit: impl FnMut(T)) -> Result<()> {
        for file in self.files(run)? {
            read_lines(&file, |_, _, value: Option<T>| {
                if let Some(value) = value {
                    visit(value);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Writes lines straight through to the system, so that killing the process loses none. The file comes with the first.
pub struct Appender {
    path: PathBuf,
    file: Option<File>,
}

impl Appender {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    pub fn append(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(value).map_err(io_failure(&self.path))
    }

    fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
                self.file.insert(File::create_new(&self.path)?)
            }
        };
        let mut line = Vec::new();
        write_line(&mut line, value)?;
        file.write_all(&line)
    }

    /// Waits until the lines would outlast a power cut too.
    pub fn finish(self) -> Result<()> {
        self.file.map_or(Ok(()), |file| file.sync_all()).map_err(io_failure(&self.path))
    }
}

pub(super) fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// `None` if there is no such file or folder.
pub(super) fn if_present<T>(path: &Path, outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some).map_err(io_failure(path)),
    }
}

/// What a folder holds, by name. A missing folder holds nothing.
pub(super) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = if_present(folder, paths)?.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

/// Visits each line of a JSON Lines file: its offset, its bytes, and its value unless it is damaged.
/// A missing file has none.
pub fn read_lines<T: DeserializeOwned + Send>(
    path: &Path,
    mut visit: impl FnMut(u64, &[u8], Option<T>) -> Result<()>,
) -> Result<()> {
    let Some(file) = if_present(path, File::open(path))? else { return Ok(()) };
    let mut lines = BufReader::with_capacity(1 << 20, file).split(b'\n');
    let mut offset = 0;
    loop {
        let batch: Vec<Vec<u8>> =
            lines.by_ref().take(LINES_AT_ONCE).collect::<io::Result<_>>().map_err(io_failure(path))?;
        if batch.is_empty() {
            return Ok(());
        }
        let values: Vec<Option<T>> = batch.par_iter().map(|line| serde_json::from_slice(line).ok()).collect();
        for (line, value) in batch.iter().zip(values) {
            if !line.trim_ascii().is_empty() {
                visit(offset, line, value)?;
            }
            offset += line.len() as u64 + 1;
        }
    }
}
