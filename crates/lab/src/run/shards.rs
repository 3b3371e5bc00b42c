//! Splitting a run between machines, and putting it together again.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use unloop_core::{Error, Result, mistake, require};
use xxhash_rust::xxh3::xxh3_128;

use crate::folder::{
    Folder, GENERATIONS, JUDGED, REFERENCES, SHARDS, files_in, io_failure, read_lines, read_manifest,
};
use crate::manifest::Manifest;

/// One of `count` parts of a run, numbered from 1. A prompt's arms and seeds stay together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    const MOST: usize = 100_000;

    pub(crate) fn has(self, thread: usize) -> bool {
        thread % self.count + 1 == self.index
    }

    pub(crate) fn folder(self, run: &Path) -> PathBuf {
        run.join(SHARDS).join(format!("{}-of-{}", self.index, self.count))
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        let shard =
            shard.filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= Self::MOST);
        shard.ok_or_else(|| mistake!("write a shard as I/N, from 1/N to N/N, with N up to {}", Self::MOST))
    }
}

impl Display for Shard {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

fn lines(path: &Path, mut visit: impl FnMut(&[u8]) -> std::io::Result<()>) -> Result<()> {
    read_lines(path, |_, line, _: Option<serde::de::IgnoredAny>| visit(line).map_err(io_failure(path)))
}

/// A hash of each line of a folder's generations.
fn line_hashes(folder: &Path) -> Result<Vec<u128>> {
    let mut hashes = Vec::new();
    lines(&folder.join(GENERATIONS), |line| {
        hashes.push(xxh3_128(line));
        Ok(())
    })?;
    Ok(hashes)
}

fn copy_lines(sources: &[PathBuf], name: &str, out: &mut impl Write) -> std::io::Result<()> {
    let copy = |source: &PathBuf| {
        lines(&source.join(name), |line| out.write_all(line).and_then(|()| out.write_all(b"\n")))
    };
    sources.iter().try_for_each(copy).map_err(std::io::Error::other)
}

/// Copies the shards' lines in the order that one run of the whole would have left them.
fn interleave(
    sources: &[PathBuf],
    name: &str,
    manifest: &Manifest,
    out: &mut impl Write,
) -> std::io::Result<()> {
    #[derive(Deserialize)]
    struct Head {
        model: String,
        prompt_index: usize,
    }

    let mut places = Vec::new();
    for (source, folder) in sources.iter().enumerate() {
        read_lines(&folder.join(name), |offset, line, head: Option<Head>| {
            let order = head.map(|head| {
                (manifest.models.iter().position(|model| model.name == head.model), head.prompt_index)
            });
            places.push((order, source, offset, line.len() as u64));
            Ok(())
        })
        .map_err(std::io::Error::other)?;
    }
    places.sort_unstable();
    // There may be more shards than files can be open, so each is opened for a stretch at a time.
    for stretch in places.chunk_by(|a, b| a.1 == b.1 && a.2 + a.3 + 1 == b.2) {
        let ((_, source, start, _), (_, _, last, len)) = (stretch[0], stretch[stretch.len() - 1]);
        let mut file = File::open(sources[source].join(name))?;
        file.seek(SeekFrom::Start(start))?;
        std::io::copy(&mut file.take(last + len - start), out)?;
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// Makes the folder hold its shards' generations, if it has shards. Returns what is amiss with them.
pub fn merge(folder: &Folder) -> Result<Vec<String>> {
    let mut shards: Vec<(PathBuf, Manifest, Shard)> = Vec::new();
    for path in files_in(&folder.path.join(SHARDS)) {
        shards.extend(
            read_manifest(&path)?.and_then(|manifest| Some((path, manifest.clone(), manifest.shard?))),
        );
    }
    shards.sort_by_key(|(_, _, shard)| shard.index);
    let Some((first_path, first, Shard { count, .. })) = shards.first().cloned() else {
        return Ok(Vec::new());
    };

    let (mut merged, mut notes) = (
        Manifest { shard: None, planned: 0, passes: 0, rows: 0, generate_seconds: 0.0, ..first.clone() },
        Vec::new(),
    );
    let weights = |manifest: &Manifest| {
        manifest
            .models
            .iter()
            .map(|model| (model.name.clone(), model.provenance.get("digest").cloned()))
            .collect::<Vec<_>>()
    };
    let mut kept = HashSet::default();
    for (path, manifest, shard) in &shards {
        let (here, there) = (path.display(), first_path.display());
        require!(
            shard.count == count,
            "{here} and {there} split the run differently; move the older shards away"
        );
        require!(
            manifest.settings == first.settings && weights(manifest) == weights(&first),
            "{here} and {there} ran different experiments; run the older one again"
        );
        let hashes = line_hashes(path)?;
        let done = hashes.len();
        kept.extend(hashes);
        notes.extend((done < manifest.planned).then(|| {
            format!("Shard {shard} is unfinished: it has {done} of {} generations.", manifest.planned)
        }));
        notes.extend((manifest.models != first.models).then(|| {
            format!("Shard {shard} ran on other kernels than the first, so its texts may differ in rounding.")
        }));
        merged.planned += manifest.planned;
        merged.passes += manifest.passes;
        merged.rows += manifest.rows;
        merged.generate_seconds += manifest.generate_seconds;
    }
    let missing = (1..=count).filter(|&index| shards.iter().all(|(_, _, shard)| shard.index != index));
    notes.extend(missing.map(|index| format!("Shard {} is missing.", Shard { index, count })));

    // Whatever the folder held that no shard has is superseded.
    let sources: Vec<PathBuf> = shards.into_iter().map(|(path, ..)| path).collect();
    let current = folder.path.join(GENERATIONS);
    if line_hashes(&folder.path)?.iter().any(|hash| !kept.contains(hash)) {
        let archive = |out: &mut std::io::BufWriter<_>| {
            lines(&current, |line| {
                if kept.contains(&xxh3_128(line)) { Ok(()) } else { out.write_all(&[line, b"\n"].concat()) }
            })
        };
        folder.replace(&folder.archive_name("superseded", ".jsonl"), |out| {
            archive(out).map_err(std::io::Error::other)
        })?;
    }
    for name in [GENERATIONS, REFERENCES] {
        folder.replace(name, |out| interleave(&sources, name, &merged, out))?;
    }
    folder.write_manifest(&merged)?;
    Ok(notes)
}

/// Every file of judge's scores that a run folder or its shards hold.
pub fn judged_files(run: &Path) -> Vec<PathBuf> {
    files_in(&run.join(SHARDS))
        .into_iter()
        .chain([run.to_owned()])
        .map(|folder| folder.join(JUDGED))
        .collect()
}

/// Hands the shards' work over to a run of the whole, and moves them to the archive.
pub fn absorb(folder: &Folder) -> Result<()> {
    let sources = files_in(&folder.path.join(SHARDS));
    if sources.is_empty() {
        return Ok(());
    }
    let _locks: Vec<Folder> = sources.iter().map(|path| Folder::lock(path)).collect::<Result<_>>()?;
    folder.replace(&folder.archive_name("superseded", ".jsonl"), |out| {
        copy_lines(&sources, GENERATIONS, out)
    })?;
    folder.replace(JUDGED, |out| {
        copy_lines(&[&sources[..], std::slice::from_ref(&folder.path)].concat(), JUDGED, out)
    })?;
    std::fs::rename(folder.path.join(SHARDS), folder.path.join(folder.archive_name(SHARDS, "")))
        .map_err(io_failure(&folder.path))
}
