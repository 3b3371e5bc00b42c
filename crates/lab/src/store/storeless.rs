//! Folders with no store: those of format 1, and copies of a run's views alone.
//!
//! There `generations.jsonl` is all that there is, and in format 1 each shard has such a folder of its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::json;
use unloop_core::{Finish, Result};

use super::folder::{GENERATIONS, REFERENCES, new_log_name};
use super::lines::files_in;
use super::manifest::MANIFEST;
use super::{Folder, Log, Manifest, Record, Shard, Work, io_failure, read_lines, read_manifest};

const JUDGED: &str = "judge.jsonl";

/// The folder itself and its shards, as far as each has a manifest. Anything else in `shards/` is the user's.
pub fn parts(run: &Path) -> Result<Vec<(PathBuf, Manifest)>> {
    let mut parts = Vec::from_iter(read_manifest(run)?.map(|manifest| (run.to_owned(), manifest)));
    for path in files_in(&run.join("shards")).unwrap_or_default() {
        let manifest = read_manifest(&path).ok().flatten().filter(|manifest| manifest.shard.is_some());
        parts.extend(manifest.map(|manifest| (path, manifest)));
    }
    Ok(parts)
}

pub fn judge_files(run: &Path) -> Result<Vec<PathBuf>> {
    Ok(parts(run)?.into_iter().map(|(path, _)| path.join(JUDGED)).collect())
}

/// A folder's texts and its shards', together.
pub struct Merged {
    pub manifest: Manifest,
    pub records: Vec<Record>,
    pub notes: Vec<String>,
    pub has_shards: bool,
    /// Whether the folder's own files hold a line that `records` lacks.
    pub leaves_some_out: bool,
}

/// What two parts must share to be one run. Names and paths may be spelt in any way.
fn experiment(manifest: &Manifest) -> serde_json::Value {
    let settings = &manifest.settings;
    let arms: Vec<_> = settings.arms.iter().map(|arm| [&arm.name, &arm.fingerprint]).collect();
    let weights: Vec<_> =
        manifest.models.iter().chain(&manifest.judge).map(|model| model.provenance.get("digest")).collect();
    let limits =
        json!([settings.max_tokens, settings.max_draws, settings.eos, settings.stop, settings.precision]);
    json!([arms, weights, limits, settings.prompts_digest, settings.seeds])
}

/// Where parts ran different experiments, the latest counts.
pub fn merge(run: &Path) -> Result<Option<Merged>> {
    let all = parts(run)?;
    let written = |path: &Path| path.join(MANIFEST).metadata().and_then(|metadata| metadata.modified()).ok();
    let Some((_, latest)) = all.iter().max_by_key(|(path, _)| written(path)) else { return Ok(None) };
    let (parts, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|(_, manifest)| experiment(manifest) == experiment(latest));
    let name = |manifest: &Manifest| {
        manifest.shard.map_or("The folder's own run".to_owned(), |shard| format!("Shard {shard}"))
    };
    let mut notes: Vec<_> = others
        .iter()
        .map(|(_, other)| format!("{} is of an older experiment, so it is left out.", name(other)))
        .collect();

    let mut manifest = Manifest { shard: None, ..parts[0].1.clone() };
    let mut records = IndexMap::new();
    let mut leaves_some_out = others.iter().any(|(path, _)| path == run);
    for (path, part) in &parts {
        let mut damaged = 0;
        for file in [GENERATIONS, REFERENCES] {
            read_lines(&path.join(file), |_, _, record: Option<Record>| {
                let model = record
                    .as_ref()
                    .and_then(|record| part.models.iter().position(|model| model.name == record.model));
                let (Some(model), Some(mut record)) = (model, record) else {
                    damaged += 1;
                    return Ok(());
                };
                record.model.clone_from(&manifest.models[model].name);
                let place = (model, record.arm.clone(), record.prompt_key.clone(), record.seed);
                if record.generation.finish != Finish::Error || !records.contains_key(&place) {
                    let generation = record.generation.clone();
                    let replaced: Option<Record> = records.insert(place, record);
                    leaves_some_out |= replaced.is_some_and(|replaced| replaced.generation != generation);
                }
                Ok(())
            })?;
        }
        if damaged > 0 {
            notes.push(format!("{} has {damaged} damaged lines.", name(part)));
        }
        leaves_some_out |= damaged > 0 && path == run;
    }
    records.sort_by(|a, ours, b, theirs| (a.0, ours.prompt_index).cmp(&(b.0, theirs.prompt_index)));

    let shards: Vec<_> = parts.iter().filter_map(|(_, part)| Some((part.shard?, part))).collect();
    if let Some(&(Shard { count, .. }, _)) = shards.first() {
        let split: Vec<_> = shards.iter().filter(|(shard, _)| shard.count == count).collect();
        let planned: usize = split.iter().map(|(_, part)| part.planned).sum();
        if planned >= manifest.planned {
            manifest.planned = planned;
            manifest.work = Work::default();
            for (_, part) in &split {
                manifest.work.add(part.work);
            }
        }
        let has_texts = |shard: &Shard| records.values().any(|record| shard.has(record.prompt_index));
        for index in 1..=count {
            let shard = Shard { index, count };
            if split.iter().all(|part| part.0 != shard) && !has_texts(&shard) {
                notes.push(format!("Shard {shard} is missing."));
            }
        }
    }
    let records = records.into_values().collect();
    Ok(Some(Merged { manifest, records, notes, has_shards: !shards.is_empty(), leaves_some_out }))
}

/// Copies a run of format 1 into `archive/`, where it still opens, before its files are replaced.
pub fn archive(folder: &Folder) -> Result<()> {
    let mut names = (1..).map(|number| format!("archive/format-1-run-{number}"));
    let name = names.find(|name| !folder.path.join(name).exists()).expect("some number is free");
    for (part, _) in parts(&folder.path)? {
        let inside = part.strip_prefix(&folder.path).unwrap_or(&part);
        for file in [GENERATIONS, REFERENCES, JUDGED, MANIFEST] {
            copy(folder, &part.join(file), &Path::new(&name).join(inside).join(file).to_string_lossy())?;
        }
    }
    Ok(())
}

/// Starts a store from the texts of a copy that came without one.
pub fn adopt_views(folder: &Folder) -> Result<()> {
    let is_copy = read_manifest(&folder.path)?.is_some_and(|manifest| manifest.format > 1);
    if is_copy && Log::Generations.files(&folder.path)?.is_empty() {
        copy(folder, &folder.path.join(GENERATIONS), &new_log_name(Log::Generations))?;
    }
    Ok(())
}

fn copy(folder: &Folder, from: &Path, to: &str) -> Result<()> {
    if !fs::exists(from).map_err(io_failure(from))? {
        return Ok(());
    }
    folder.replace(to, |out| io::copy(&mut File::open(from)?, out).map(drop))
}
