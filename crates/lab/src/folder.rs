//! The files of a run folder. Each is appended to or replaced whole, so a crash leaves none half changed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use unloop_core::{Error, Result, failure, mistake, require};

use crate::manifest::{FORMAT, Manifest};

pub const MANIFEST: &str = "manifest.json";
pub const GENERATIONS: &str = "generations.jsonl";
pub const REFERENCES: &str = "references.jsonl";
pub const JUDGED: &str = "judge.jsonl";
pub const CHECKED: &str = "checks.jsonl";
pub const ARCHIVE: &str = "archive";
pub const SHARDS: &str = "shards";
/// Files that a report makes from the others.
pub const DERIVED: [&str; 8] = [
    "report.html",
    "report.md",
    "table.tex",
    "summary.csv",
    "comparisons.csv",
    "metrics.parquet",
    "trace.parquet",
    "plots",
];
const LOCK: &str = ".lock";

pub fn io_failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failure!("{}: {error}", path.display())
}

/// A folder that this process alone may write to.
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self> {
        if !path.join(LOCK).exists() && read_manifest(path)?.is_none() {
            for name in DERIVED.iter().chain(&[GENERATIONS, REFERENCES, JUDGED]) {
                require!(
                    !path.join(name).exists(),
                    "{} has a {name} that is not ours to replace; choose another --out",
                    path.display()
                );
            }
        }
        fs::create_dir_all(path).map_err(io_failure(path))?;
        let lock = File::create(path.join(LOCK)).map_err(io_failure(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(fs::TryLockError::WouldBlock) => Err(failure!(
                "another run is writing to {}; wait for it, or choose another --out",
                path.display()
            )),
            Err(fs::TryLockError::Error(error)) => Err(failure!("cannot lock {}: {error}", path.display())),
        }
    }

    /// Replaces a file with what `write` writes, or leaves it as it was.
    pub fn replace(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}.part")));
        let written = (|| {
            fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
            let mut file = BufWriter::with_capacity(1 << 20, File::create(&draft)?);
            write(&mut file)?;
            file.into_inner()?.sync_all()?;
            fs::rename(&draft, &path)
        })();
        written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(io_failure(&path))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        self.replace(name, |file| file.write_all(text.as_bytes()))
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        self.write(MANIFEST, &(serde_json::to_string_pretty(manifest).expect("it is plain data") + "\n"))
    }

    /// Removes the report, which no longer describes the folder.
    pub fn remove_derived(&self) -> Result<()> {
        let plots = files_in(&self.path.join("plots"))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|end| end == "svg" || end == "csv"));
        let files =
            DERIVED.iter().map(|name| self.path.join(name)).chain(plots).filter(|path| path.is_file());
        files.into_iter().try_for_each(|path| fs::remove_file(&path).map_err(io_failure(&path)))
    }

    /// A name in the archive that is not taken yet.
    pub fn archive_name(&self, stem: &str, extension: &str) -> String {
        let mut names = (1..).map(|number| format!("{ARCHIVE}/{stem}-{number}{extension}"));
        names.find(|name| !self.path.join(name).exists()).expect("some number is free")
    }

    pub fn appender(&self, name: &str) -> Result<Appender> {
        let path = self.path.join(name);
        let file = OpenOptions::new().create(true).append(true).open(&path).map_err(io_failure(&path))?;
        let is_started = file.metadata().map_err(io_failure(&path))?.len() > 0;
        Ok(Appender { file, path, may_be_torn: is_started })
    }
}

/// Writes JSON lines straight through to the system, so that killing the process loses none.
pub struct Appender {
    file: File,
    path: PathBuf,
    may_be_torn: bool,
}

impl Appender {
    pub fn append(&mut self, value: &impl Serialize) -> Result<()> {
        let mut line = Vec::new();
        if std::mem::take(&mut self.may_be_torn)
            && !ends_with_newline(&self.path).map_err(io_failure(&self.path))?
        {
            line.push(b'\n');
        }
        write_line(&mut line, value).and_then(|()| self.file.write_all(&line)).map_err(io_failure(&self.path))
    }
}

fn ends_with_newline(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    io::Seek::seek(&mut file, io::SeekFrom::End(-1))?;
    io::Read::read_exact(&mut file, &mut last).map(|()| last == *b"\n")
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// What a folder holds, by name. A missing folder holds nothing.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn read_manifest(folder: &Path) -> Result<Option<Manifest>> {
    let path = folder.join(MANIFEST);
    let bytes = match fs::read(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other.map_err(io_failure(&path))?,
    };
    let invalid = |error| mistake!("{} is not the manifest of a run: {error}", path.display());
    let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(invalid)?;
    let format = json["format"].as_u64().unwrap_or(0);
    require!(
        format <= FORMAT.into(),
        "{} has format {format}, from a newer unloop; upgrade to read it",
        folder.display()
    );
    serde_json::from_value(json).map(Some).map_err(invalid)
}

/// Visits each line of a JSON Lines file: its offset, its bytes, and its value unless it is damaged.
/// A missing file has none.
pub fn read_lines<T: DeserializeOwned + Send>(
    path: &Path,
    mut visit: impl FnMut(u64, &[u8], Option<T>) -> Result<()>,
) -> Result<()> {
    const LINES_AT_ONCE: usize = 512;
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other.map_err(io_failure(path))?,
    };
    let (mut lines, mut offset) = (BufReader::with_capacity(1 << 20, file).split(b'\n'), 0);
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
