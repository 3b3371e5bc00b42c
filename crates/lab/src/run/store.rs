//! Which generations exist already, and keeping `generations.jsonl` to those of the current plan.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use unloop_core::{Finish, Result, failure};

use super::plan::Plan;
use crate::Record;
use crate::folder::{ARCHIVE, Folder, GENERATIONS, files_in, io_failure, read_lines, write_line};

/// Superseded generations can be reused if their settings come back. Those that the user had redone cannot.
const SUPERSEDED: &str = "superseded";
const REDONE: &str = "redone";

#[derive(Deserialize)]
struct Head {
    key: String,
    finish: Finish,
}

impl Head {
    fn key(&self) -> Option<u128> {
        u128::from_str_radix(&self.key, 16).ok()
    }
}

#[derive(Clone, Copy)]
struct Location {
    file: u32,
    offset: u64,
    failed: bool,
}

/// Where each generation is. Only this index is held in memory.
pub struct Store {
    files: Vec<PathBuf>,
    index: HashMap<u128, Location>,
    /// The file that was read last.
    reader: Option<(u32, BufReader<File>)>,
}

impl Store {
    /// Indexes a folder's generations, and those in its archive that can be reused.
    pub fn scan(folder: &Path) -> Result<Self> {
        let archived = |stem: &'static str| {
            let is_named = move |path: &PathBuf| {
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(stem))
            };
            files_in(&folder.join(ARCHIVE)).into_iter().filter(is_named)
        };
        // An older copy of a generation that was redone is no better than the one that it replaced.
        let mut redone = HashSet::default();
        for path in archived(REDONE) {
            read_lines(&path, |_, _, head: Option<Head>| {
                redone.extend(head.and_then(|head| head.key()));
                Ok(())
            })?;
        }
        let files: Vec<_> = archived(SUPERSEDED).chain([folder.join(GENERATIONS)]).collect();
        let mut index: HashMap<u128, Location> = HashMap::default();
        for (file, path) in (0..).zip(&files) {
            read_lines(path, |offset, _, head: Option<Head>| {
                let Some((key, head)) = head.and_then(|head| Some((head.key()?, head))) else {
                    return Ok(());
                };
                let (failed, is_stale) =
                    (head.finish == Finish::Error, !path.ends_with(GENERATIONS) && redone.contains(&key));
                if !is_stale && (!failed || index.get(&key).is_none_or(|known| known.failed)) {
                    index.insert(key, Location { file, offset, failed });
                }
                Ok(())
            })?;
        }
        Ok(Self { files, index, reader: None })
    }

    pub fn has(&self, key: u128) -> bool {
        self.index.get(&key).is_some_and(|location| !location.failed)
    }

    pub fn read(&mut self, key: u128) -> Result<Record> {
        let Location { file, offset, .. } = self.index[&key];
        let (path, mut line) = (&self.files[file as usize], Vec::new());
        let reader = match self.reader.take().filter(|open| open.0 == file) {
            Some((_, reader)) => reader,
            None => BufReader::new(File::open(path).map_err(io_failure(path))?),
        };
        let (_, reader) = self.reader.insert((file, reader));
        reader
            .seek(io::SeekFrom::Start(offset))
            .and_then(|_| reader.read_until(b'\n', &mut line))
            .map_err(io_failure(path))?;
        serde_json::from_slice(&line).map_err(|error| {
            failure!("{}: a line is damaged ({error}); remove it to have it made again", path.display())
        })
    }

    /// Rewrites `generations.jsonl` to hold what exists of the plan, in the plan's order and under its
    /// names. Every other line goes to the archive first. Those of `redo` go there for good, and
    /// failures are kept only if `keep_failures`.
    pub fn reconcile(folder: &Folder, plan: &Plan, redo: &HashSet<u128>, keep_failures: bool) -> Result<()> {
        let mut store = Self::scan(&folder.path)?;
        store.index.retain(|key, location| !redo.contains(key) && (keep_failures || !location.failed));
        let wanted: HashSet<u128> =
            plan.tasks().map(|task| plan.key(task)).filter(|key| store.index.contains_key(key)).collect();

        let current = folder.path.join(GENERATIONS);
        let mut archives = [REDONE, SUPERSEDED].map(|stem| (folder.archive_name(stem, ".jsonl"), None));
        read_lines(&current, |_, line, head: Option<Head>| {
            let key = head.and_then(|head| head.key());
            if key.is_some_and(|key| wanted.contains(&key)) {
                return Ok(());
            }
            let (name, file) = &mut archives[usize::from(key.is_none_or(|key| !redo.contains(&key)))];
            let path = folder.path.join(name);
            if file.is_none() {
                *file = Some(
                    std::fs::create_dir_all(folder.path.join(ARCHIVE))
                        .and_then(|()| File::create(&path))
                        .map_err(io_failure(&path))?,
                );
            }
            file.iter_mut()
                .try_for_each(|file| file.write_all(&[line, b"\n"].concat()))
                .map_err(io_failure(&path))
        })?;
        archives
            .iter()
            .flat_map(|(_, file)| file)
            .try_for_each(File::sync_all)
            .map_err(io_failure(&folder.path))?;

        folder.replace(GENERATIONS, |out| {
            for task in plan.tasks().filter(|&task| wanted.contains(&plan.key(task))) {
                write_line(out, &plan.label(task, store.read(plan.key(task)).map_err(io::Error::other)?))?;
            }
            Ok(())
        })
    }

    /// Treats these generations as missing.
    pub fn forget(&mut self, keys: &HashSet<u128>) {
        self.index.retain(|key, _| !keys.contains(key));
    }
}
