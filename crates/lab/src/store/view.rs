//! What a run folder shows: its manifest and its records, read from the store without writing to it.

use std::io;
use std::path::{Path, PathBuf};

use unloop_core::{Result, mistake};

use super::carried::Restorer;
use super::folder::{GENERATIONS, REFERENCES};
use super::index::Standing;
use super::lines::{LINES_AT_ONCE, write_line};
use super::manifest::MANIFEST;
use super::plan::PLAN;
use super::storeless::{self, Merged};
use super::{Folder, HUMAN, Index, Log, Manifest, Record, Shard, StoredPlan, Task, read_manifest};

pub struct View {
    pub path: PathBuf,
    pub manifest: Manifest,
    pub judge_location: Option<String>,
    pub embedder_location: Option<String>,
    /// What a reader should know about what is missing.
    pub notes: Vec<String>,
    source: Source,
}

enum Source {
    Store { plan: Box<StoredPlan>, index: Index, shard: Option<Shard> },
    Storeless(Box<Merged>),
}

impl View {
    pub fn exists(run: &Path) -> Result<bool> {
        Ok(!storeless::parts(run)?.is_empty() || run.join(PLAN).exists())
    }

    pub fn open(run: &Path) -> Result<Self> {
        // This refuses a newer format, whose plan may be anywhere.
        read_manifest(run)?;
        if let Some(plan) = StoredPlan::read(run)? {
            return Self::of_plan(run, plan, None);
        }
        let merged = storeless::merge(run)?;
        let merged = merged
            .ok_or_else(|| mistake!("{} is not a run folder: it has no manifest.json", run.display()))?;
        Ok(Self {
            path: run.to_owned(),
            manifest: merged.manifest.clone(),
            judge_location: None,
            embedder_location: None,
            notes: merged.notes.clone(),
            source: Source::Storeless(Box::new(merged)),
        })
    }

    /// What the store holds of a plan, or of one shard of it.
    pub fn of_plan(run: &Path, plan: StoredPlan, shard: Option<Shard>) -> Result<Self> {
        let index = Index::scan(run, &plan)?;
        let mut manifest = plan.manifest.clone();
        Log::Work.read(run, |work| manifest.work.add(work))?;
        Ok(Self {
            path: run.to_owned(),
            manifest,
            judge_location: plan.judge_location.clone(),
            embedder_location: plan.embedder_location.clone(),
            notes: notes_on_shards(&plan, &index),
            source: Source::Store { plan: Box::new(plan), index, shard },
        })
    }

    /// Visits the generations, failed ones included, in the plan's order.
    pub fn generations(&self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut restorer = Restorer::default();
        self.generations_as_written(|record| visit(restorer.restore(record)))
    }

    fn generations_as_written(&self, visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        match &self.source {
            Source::Store { plan, index, shard } => {
                read(plan, index, plan.tasks(*shard).map(|task| (task, plan.key(task))), visit)
            }
            Source::Storeless(merged) => {
                merged.records.iter().filter(|record| record.arm != HUMAN).cloned().try_for_each(visit)
            }
        }
    }

    /// Visits the dataset's references, as the records of an arm.
    pub fn references(&self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        match &self.source {
            Source::Store { plan, index, shard } => read(plan, index, plan.references(*shard), |record| {
                visit(Record { arm: HUMAN.to_owned(), key: String::new(), ..record })
            }),
            Source::Storeless(merged) => {
                merged.records.iter().filter(|record| record.arm == HUMAN).cloned().try_for_each(visit)
            }
        }
    }

    /// Where the run loaded one of its models from.
    pub fn model_location(&self, model: usize) -> &str {
        let stored = match &self.source {
            Source::Store { plan, .. } => plan.model_locations.get(model),
            Source::Storeless(_) => None,
        };
        stored.unwrap_or(&self.manifest.models[model].name)
    }

    /// The files that may hold the judge's scores.
    pub fn judge_files(&self) -> Result<Vec<PathBuf>> {
        Ok([storeless::judge_files(&self.path)?, Log::Judge.files(&self.path)?].concat())
    }

    /// Makes sure that a store about to be used holds whatever only the folder's views have.
    pub fn adopt(folder: &Folder) -> Result<()> {
        storeless::adopt_views(folder)
    }

    /// Brings `manifest.json`, `generations.jsonl` and `references.jsonl` up to date, in its own locked folder.
    pub fn write(&self, folder: &Folder) -> Result<()> {
        let would_lose_work = match &self.source {
            Source::Storeless(merged) if !merged.has_shards => return Ok(()),
            Source::Storeless(merged) => merged.leaves_some_out,
            Source::Store { .. } => {
                storeless::parts(&folder.path)?.first().is_some_and(|(_, manifest)| manifest.format == 1)
            }
        };
        if would_lose_work {
            storeless::archive(folder)?;
        }
        let written = |outcome: io::Result<()>| outcome.map_err(|error| unloop_core::failure!("{error}"));
        folder.replace(GENERATIONS, |out| {
            self.generations_as_written(|record| written(write_line(out, &record))).map_err(io::Error::other)
        })?;
        folder.replace(REFERENCES, |out| {
            self.references(|record| written(write_line(out, &record))).map_err(io::Error::other)
        })?;
        folder.write(
            MANIFEST,
            &(serde_json::to_string_pretty(&self.manifest).expect("it is plain data") + "\n"),
        )
    }
}

fn read(
    plan: &StoredPlan,
    index: &Index,
    wanted: impl Iterator<Item = (Task, u128)>,
    mut visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut present = wanted.filter(|&(_, key)| index.standing(key).is_some()).peekable();
    while present.peek().is_some() {
        let (tasks, keys): (Vec<_>, Vec<_>) = present.by_ref().take(LINES_AT_ONCE).unzip();
        for (task, record) in tasks.into_iter().zip(index.read(&keys)?) {
            visit(plan.label(task, record))?;
        }
    }
    Ok(())
}

fn notes_on_shards(plan: &StoredPlan, index: &Index) -> Vec<String> {
    let Some(count) = plan.shards else { return Vec::new() };
    let mut planned = vec![0; count];
    let mut present = vec![0; count];
    let mut from_other_kernels = 0;
    for task in plan.tasks(None) {
        let standing = index.standing(plan.key(task));
        planned[task.conversation % count] += 1;
        present[task.conversation % count] += usize::from(standing.is_some());
        from_other_kernels += usize::from(standing == Some(Standing::OtherKernels));
    }
    let mut notes = Vec::new();
    for (index, (planned, present)) in (1..).zip(planned.into_iter().zip(present)) {
        let shard = Shard { index, count };
        if present == 0 && planned > 0 {
            notes.push(format!("Shard {shard} is missing."));
        } else if present < planned {
            notes.push(format!("Shard {shard} is unfinished: it has {present} of {planned} generations."));
        }
    }
    if from_other_kernels > 0 {
        notes.push(format!("{from_other_kernels} texts were made on other kernels than the last shard's, so they may differ in rounding."));
    }
    notes
}
