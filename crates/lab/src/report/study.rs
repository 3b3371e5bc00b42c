//! Run folders, read and lined up so that every arm has the same prompts.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rayon::prelude::*;
use unloop_core::{Finish, Result, mistake, require};
use unloop_metrics::Baseline;

use super::judged::attach_scores;
use super::sample::Sample;
use crate::check::Checker;
use crate::check::command::{Line, Verdicts};
use crate::experiment::HUMAN;
use crate::folder::{Folder, GENERATIONS, REFERENCES, read_lines, read_manifest};
use crate::manifest::{ArmFacts, Manifest};
use crate::{Host, Record};

/// A prompt and a seed: what every arm answers once.
type Unit = (String, u64);

/// One arm's texts, or the human's, in the order of their units.
pub struct Column {
    pub model: String,
    pub facts: ArmFacts,
    pub samples: Vec<Sample>,
}

/// The arms that are compared with each other: those of one model.
pub struct Panel {
    pub model: String,
    /// The baseline comes first.
    pub arms: Vec<Column>,
    pub human: Option<Column>,
    /// By unit: the group that it is resampled with, numbered from 0.
    pub groups: Vec<usize>,
}

impl Panel {
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.arms.iter().chain(&self.human)
    }
}

pub struct Study {
    pub name: String,
    /// One for each run.
    pub manifests: Vec<Manifest>,
    pub panels: Vec<Panel>,
    /// The names of the scores that were made elsewhere.
    pub extra: Vec<String>,
    /// What a reader should know about what is missing.
    pub notes: Vec<String>,
}

/// A run folder's texts by model and arm.
struct Run {
    label: String,
    manifest: Manifest,
    samples: HashMap<(String, String), IndexMap<Unit, Sample>>,
}

impl Run {
    fn read(host: &dyn Host, path: &Path, cache: Option<&Folder>, notes: &mut Vec<String>) -> Result<Self> {
        let manifest = read_manifest(path)?
            .ok_or_else(|| mistake!("{} is not a run folder: it has no manifest.json", path.display()))?;
        let (mut samples, mut damaged, mut failed) = (Vec::new(), 0, 0);
        for name in [GENERATIONS, REFERENCES] {
            read_lines(&path.join(name), |_, _, record: Option<Record>| {
                match record {
                    Some(record) if record.generation.finish == Finish::Error => failed += 1,
                    Some(record) if record.token_bytes.len() == record.generation.tokens.len() => {
                        samples.push(Sample::new(record))
                    }
                    _ => damaged += 1,
                }
                Ok(())
            })?;
        }
        attach_scores(host, path, cache, &manifest, &mut samples)?;
        let mut verdicts = Verdicts::default();
        for file in crate::run::shards::judged_files(path) {
            read_lines(&file.with_file_name(crate::folder::CHECKED), |_, _, line: Option<Line>| {
                verdicts.extend(line.map(|line| (line.key, line.correct)));
                Ok(())
            })?;
        }
        let checker = Checker::new(manifest.settings.check.as_ref(), verdicts);
        samples.par_iter_mut().for_each(|sample| sample.is_correct = checker.is_correct(&sample.record));

        let label = path
            .canonicalize()
            .ok()
            .and_then(|path| Some(path.file_name()?.to_string_lossy().into()))
            .unwrap_or(manifest.name.clone());
        let missing = manifest
            .planned
            .saturating_sub(failed + samples.iter().filter(|sample| !sample.is_human()).count());
        for (count, what) in [
            (failed, "generations failed"),
            (missing, "generations are not made yet"),
            (damaged, "lines are damaged"),
        ] {
            notes.extend((count > 0).then(|| format!("In {label}, {count} {what}.")));
        }
        let mut by_arm: HashMap<_, IndexMap<_, _>> = HashMap::default();
        for sample in samples {
            let Record { model, arm, prompt_key, seed, .. } = &*sample.record;
            let seed = if sample.is_human() { 0 } else { *seed };
            by_arm
                .entry((model.clone(), arm.clone()))
                .or_default()
                .insert((prompt_key.clone(), seed), sample);
        }
        Ok(Self { label, manifest, samples: by_arm })
    }

    fn check_comparable(&self, other: &Self) -> Result<()> {
        let facts = |run: &Self| {
            let (settings, models) = (&run.manifest.settings, &run.manifest.models);
            let tokenizers: Vec<_> = models.iter().map(|model| &model.tokenizer[..8]).collect();
            [
                ("max_tokens", settings.max_tokens.to_string()),
                ("judge", settings.judge.clone().unwrap_or("none".into())),
                ("check", serde_json::json!(settings.check).to_string()),
                ("tokenizer", tokenizers.join(" and ")),
            ]
        };
        for ((what, ours), (_, theirs)) in facts(self).into_iter().zip(facts(other)) {
            require!(
                ours == theirs,
                "{} and {} cannot be compared: their {what} is {ours} and {theirs}; run one again with the other's",
                self.label,
                other.label
            );
        }
        Ok(())
    }
}

impl Study {
    /// Reads the folder, and has its judge score whatever it has not yet.
    pub fn of_folder(host: &dyn Host, folder: &Folder) -> Result<Self> {
        Self::of_runs(host, &[(&folder.path, Some(folder))])
    }

    /// Each run comes with the folder, if any, where new scores of its judge are kept.
    pub fn of_runs(host: &dyn Host, folders: &[(&Path, Option<&Folder>)]) -> Result<Self> {
        let mut notes = Vec::new();
        let mut runs: Vec<Run> = folders
            .iter()
            .map(|&(path, cache)| Run::read(host, path, cache, &mut notes))
            .collect::<Result<_>>()?;
        runs[1..].iter().try_for_each(|run| runs[0].check_comparable(run))?;
        if runs.iter().map(|run| &run.label).collect::<HashSet<_>>().len() < runs.len() {
            runs.iter_mut().zip(folders).for_each(|(run, (path, _))| run.label = path.display().to_string());
        }
        let panels =
            (0..runs[0].manifest.models.len()).map(|model| line_up(&mut runs, model, &mut notes)).collect();
        let name = match &runs[..] {
            [run] => run.manifest.name.clone(),
            runs => runs.iter().map(|run| run.label.as_str()).collect::<Vec<_>>().join(" and "),
        };
        Ok(Self {
            name,
            panels,
            notes,
            extra: Vec::new(),
            manifests: runs.into_iter().map(|run| run.manifest).collect(),
        })
    }
}

fn pair_with_baseline(arms: &mut [Column]) {
    let baseline = arms[0].samples.clone();
    let soundness: Vec<bool> = baseline.par_iter().map(|sample| sample.text(usize::MAX).is_sound()).collect();
    for sample in arms.iter_mut().flat_map(|arm| &mut arm.samples) {
        let partner = &baseline[sample.unit];
        sample.baseline = Some(Baseline {
            is_correct: partner.is_correct,
            is_sound: soundness[sample.unit],
            is_same: partner.record.generation.tokens == sample.record.generation.tokens,
        });
    }
}

/// The panel of each run's `index`th model. A unit that any arm lacks is left out of them all.
fn line_up(runs: &mut [Run], index: usize, notes: &mut Vec<String>) -> Panel {
    let several = runs.len() > 1;
    let (mut found, mut references, mut models) = (Vec::new(), IndexMap::new(), Vec::new());
    for run in runs {
        let model = run.manifest.models[index].name.clone();
        let mut take = |arm: &str| run.samples.remove(&(model.clone(), arm.to_owned())).unwrap_or_default();
        for facts in &run.manifest.settings.arms {
            let label = |name: &str| if several { format!("{}/{name}", run.label) } else { name.to_owned() };
            found.push((
                model.clone(),
                ArmFacts { name: label(&facts.name), family: label(&facts.family), ..facts.clone() },
                take(&facts.name),
            ));
        }
        references.extend(take(HUMAN));
        models.push(model);
    }
    models.dedup();
    let model = models.join(" and ");

    let units: Vec<Unit> =
        found[0].2.keys().filter(|unit| found.iter().all(|arm| arm.2.contains_key(*unit))).cloned().collect();
    let left_out = found.iter().flat_map(|arm| arm.2.keys()).collect::<HashSet<_>>().len() - units.len();
    notes.extend((left_out > 0).then(|| format!("For {model}, {left_out} prompt and seed pairs lack some arm's text, so they are left out of every arm.")));

    let column = |(model, facts, mut samples): (String, ArmFacts, IndexMap<Unit, Sample>)| {
        let sample = |(unit, key)| Sample { unit, ..samples.swap_remove(key).expect("every arm has it") };
        Column { model, facts, samples: units.iter().enumerate().map(sample).collect() }
    };
    let mut arms: Vec<Column> = found.into_iter().map(column).collect();
    pair_with_baseline(&mut arms);
    let verdicts = || arms.iter().flat_map(|arm| &arm.samples).filter_map(|sample| sample.is_correct);
    if verdicts().next().is_some() && !verdicts().any(|is_correct| is_correct) {
        notes.push(format!(
            "For {model}, no text of any arm is right, so harm to answers cannot show. See that the experiment's `check` suits its answers, and that `max_tokens` leaves room for them."
        ));
    }

    // Every measure grows with length, so a reference is cut to the longest text written for its prompt.
    let reference = |(unit, (key, seed)): (usize, &Unit)| {
        let whole = references.get(&(key.clone(), 0))?;
        let longest = arms.iter().map(|arm| arm.samples[unit].len).max()?;
        Some(Sample { unit, seed: *seed, len: whole.len.min(longest), ..whole.clone() })
    };
    let samples: Vec<Sample> = units.iter().enumerate().filter_map(reference).collect();
    let facts = ArmFacts {
        name: HUMAN.into(),
        family: HUMAN.into(),
        sweep: IndexMap::new(),
        strategies: Vec::new(),
        fingerprint: String::new(),
    };
    let human = (!samples.is_empty()).then(|| Column { model: model.clone(), facts, samples });

    let mut numbers = HashMap::default();
    let group = |sample: &Sample| {
        let (record, next) = (&sample.record, numbers.len());
        *numbers.entry(record.group.clone().ok_or_else(|| record.prompt_id.clone())).or_insert(next)
    };
    Panel { groups: arms[0].samples.iter().map(group).collect(), model, arms, human }
}
