//! Run folders, read and lined up so that every arm has the same prompts.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rayon::prelude::*;
use unloop_core::{Finish, Result, mistake, require, suggest};
use unloop_metrics::{Baseline, Goal};

use super::checker::Checker;
use super::judged::attach_scores;
use super::sample::Sample;
use crate::host::Host;
use crate::identity::NO_TEMPLATE;
use crate::names::short_names;
use crate::store::{ArmFacts, Folder, HUMAN, Manifest, Record, View, read_check_results};

/// A prompt and a seed: what every arm answers once.
type Unit = (String, u64);

/// One arm's texts, or the human's, in the order of their units.
pub struct Column {
    pub model: String,
    pub facts: ArmFacts,
    pub samples: Vec<Sample>,
    /// How many of its generations failed. Those are likely to be its worst, so what is left cannot speak for it.
    pub failed: usize,
    /// Its place among the arms as they were written, whichever is the baseline.
    pub place: usize,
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

    pub fn group_count(&self) -> usize {
        self.groups.iter().max().map_or(0, |last| last + 1)
    }

    pub fn seed_count(&self) -> usize {
        self.arms[0].samples.iter().map(|sample| sample.seed).collect::<HashSet<_>>().len()
    }

    /// By unit: its prompt's id, with the turn and the seed where those vary.
    pub fn labels(&self) -> Vec<String> {
        let has_seeds = self.seed_count() > 1;
        let label = |sample: &Sample| {
            let turn = (sample.record.turn > 0).then(|| format!(", turn {}", sample.record.turn));
            let seed = has_seeds.then(|| format!(", seed {}", sample.seed));
            [Some(sample.record.prompt_id.clone()), turn, seed].into_iter().flatten().collect()
        };
        self.arms[0].samples.iter().map(label).collect()
    }
}

pub struct Study {
    pub name: String,
    /// One for each run.
    pub manifests: Vec<Manifest>,
    pub panels: Vec<Panel>,
    /// The scores that were made elsewhere, and which way is better for each.
    pub extra: IndexMap<String, Goal>,
    /// What a reader should know about what is missing.
    pub notes: Vec<String>,
}

/// A run folder's texts by model and arm.
struct Run {
    label: String,
    manifest: Manifest,
    samples: HashMap<(String, String), IndexMap<Unit, Sample>>,
    failures: HashMap<(String, String), Vec<Record>>,
}

/// A run's texts with their scores, and apart from them its failures. New scores of the judge go to `cache`.
pub fn read_samples(
    host: &dyn Host,
    view: &View,
    cache: Option<&Folder>,
) -> Result<(Vec<Sample>, Vec<Record>)> {
    let (mut samples, mut failures) = (Vec::new(), Vec::new());
    let mut add = |record: Record| {
        if record.generation.finish == Finish::Error {
            failures.push(record);
        } else if record.token_bytes.len() == record.generation.tokens.len() {
            samples.push(Sample::new(record));
        }
        Ok(())
    };
    view.generations(&mut add)?;
    view.references(&mut add)?;
    attach_scores(host, view, cache, &mut samples)?;
    let checker = Checker::new(view.manifest.settings.check.as_ref(), read_check_results(&view.path)?);
    samples.par_iter_mut().for_each(|sample| sample.is_correct = checker.is_correct(&sample.record));
    Ok((samples, failures))
}

impl Run {
    fn read(
        host: &dyn Host,
        view: &View,
        label: String,
        cache: Option<&Folder>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let manifest = view.manifest.clone();
        let (samples, failed) = read_samples(host, view, cache)?;
        notes.extend(view.notes.iter().cloned());
        let made = failed.len() + samples.iter().filter(|sample| !sample.is_human()).count();
        if made < manifest.planned {
            notes.push(format!("In {label}, {} generations are not made yet.", manifest.planned - made));
        }
        if let Some(judge) = &manifest.judge
            && judge.provenance.get("template").is_some_and(|template| template == NO_TEMPLATE)
        {
            notes.push(format!(
                "The judge {} has no chat template, so it read each chat as plain paragraphs.",
                judge.name
            ));
        }

        let mut failures: HashMap<_, Vec<_>> = HashMap::default();
        for record in failed {
            failures.entry((record.model.clone(), record.arm.clone())).or_default().push(record);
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
        Ok(Self { label, manifest, samples: by_arm, failures })
    }

    fn check_comparable(&self, other: &Self) -> Result<()> {
        let facts = |run: &Self| {
            let settings = &run.manifest.settings;
            let models = &run.manifest.models;
            let tokenizers: Vec<_> = models.iter().map(|model| &model.tokenizer[..8]).collect();
            [
                ("max_tokens", settings.max_tokens.to_string()),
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
        let judges = [self, other].map(|run| run.manifest.judge.as_ref());
        let is_same_judge = match judges {
            [Some(ours), Some(theirs)] => ours.is_same_model(theirs),
            [ours, theirs] => ours.is_none() && theirs.is_none(),
        };
        let [ours, theirs] = judges.map(|judge| judge.map_or("none", |judge| &judge.name));
        require!(
            is_same_judge,
            "{} and {} cannot be compared: their judge is {ours} and {theirs}, which differ in their files or template; run one again with the other's",
            self.label,
            other.label
        );
        Ok(())
    }
}

impl Study {
    /// Reads the runs, and has their judge score whatever it has not yet. For one run, `cache` may be its own folder.
    pub fn new(host: &dyn Host, views: &[View], cache: Option<&Folder>) -> Result<Self> {
        let paths: Vec<_> =
            views.iter().map(|view| view.path.canonicalize().unwrap_or(view.path.clone())).collect();
        let mut runs = Vec::new();
        let mut notes = Vec::new();
        for (view, label) in views.iter().zip(short_names(&paths)) {
            runs.push(Run::read(host, view, label, cache, &mut notes)?);
        }
        for run in &runs[1..] {
            runs[0].check_comparable(run)?;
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
            extra: IndexMap::new(),
            manifests: runs.into_iter().map(|run| run.manifest).collect(),
        })
    }

    /// Makes the arm of this name the baseline.
    pub fn set_baseline(&mut self, name: &str) -> Result<()> {
        for Panel { arms, .. } in &mut self.panels {
            let names = || arms.iter().map(|arm| arm.facts.name.as_str());
            let index = names().position(|known| known == name);
            let index =
                index.ok_or_else(|| mistake!("there is no arm `{name}`; {}", suggest(name, names())))?;
            arms[..=index].rotate_right(1);
            pair_with_baseline(arms);
        }
        Ok(())
    }
}

/// Texts that failed, and texts that the model's context had no room for.
fn note_trouble(arm: &str, samples: &IndexMap<Unit, Sample>, failures: &[Record], notes: &mut Vec<String>) {
    let all = samples.len() + failures.len();
    if let Some(first) = failures.first() {
        let error = first.generation.error.as_deref().unwrap_or_default();
        notes.push(format!(
            "{arm} failed on {} of {all} texts, so it gets no verdict. The first error: {error}",
            failures.len()
        ));
    }
    let generations = samples.values().map(|sample| &sample.record.generation);
    let cut_short: Vec<_> = generations.filter(|generation| generation.finish == Finish::Context).collect();
    if !cut_short.is_empty() {
        let empty = cut_short.iter().filter(|generation| generation.tokens.is_empty()).count();
        notes.push(format!(
            "{arm} filled the model's context in {} of {all} texts, and {empty} of those are empty.",
            cut_short.len()
        ));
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
    let mut found = Vec::new();
    let mut references = IndexMap::new();
    let mut models = Vec::new();
    for run in runs {
        let model = run.manifest.models[index].name.clone();
        for facts in &run.manifest.settings.arms {
            let label = |name: &str| if several { format!("{}/{name}", run.label) } else { name.to_owned() };
            let key = (model.clone(), facts.name.clone());
            let samples = run.samples.remove(&key).unwrap_or_default();
            let failures = run.failures.remove(&key).unwrap_or_default();
            let facts = ArmFacts { name: label(&facts.name), family: label(&facts.family), ..facts.clone() };
            note_trouble(&format!("For {model}, the arm {}", facts.name), &samples, &failures, notes);
            found.push((
                Column {
                    model: model.clone(),
                    facts,
                    samples: Vec::new(),
                    failed: failures.len(),
                    place: found.len(),
                },
                samples,
            ));
        }
        references.extend(run.samples.remove(&(model.clone(), HUMAN.to_owned())).unwrap_or_default());
        models.push(model);
    }
    models.dedup();
    let model = models.join(" and ");

    let units: Vec<Unit> =
        found[0].1.keys().filter(|unit| found.iter().all(|arm| arm.1.contains_key(*unit))).cloned().collect();
    let left_out = found.iter().flat_map(|arm| arm.1.keys()).collect::<HashSet<_>>().len() - units.len();
    if left_out > 0 {
        notes.push(format!(
            "For {model}, {left_out} prompt and seed pairs lack some arm's text, so they are left out of every arm."
        ));
    }

    let column = |(column, mut samples): (Column, IndexMap<Unit, Sample>)| {
        let sample = |(unit, key)| Sample { unit, ..samples.swap_remove(key).expect("every arm has it") };
        Column { samples: units.iter().enumerate().map(sample).collect(), ..column }
    };
    let mut arms: Vec<Column> = found.into_iter().map(column).collect();
    pair_with_baseline(&mut arms);
    let checked = || arms.iter().flat_map(|arm| &arm.samples).filter_map(|sample| sample.is_correct);
    if checked().next().is_some() && !checked().any(|is_correct| is_correct) {
        notes.push(format!(
            "For {model}, no text of any arm is right, so harm to answers cannot show. See that the experiment's `check` suits its answers, and that `max_tokens` leaves room for them."
        ));
    }

    let human = human_column(&model, &references, &units, &arms);
    Panel { groups: number_groups(&arms[0].samples), model, arms, human }
}

/// Every measure grows with length, so a reference is cut to the longest text written for its prompt.
fn human_column(
    model: &str,
    references: &IndexMap<Unit, Sample>,
    units: &[Unit],
    arms: &[Column],
) -> Option<Column> {
    let reference = |(unit, (key, seed)): (usize, &Unit)| {
        let whole = references.get(&(key.clone(), 0))?;
        let longest = arms.iter().map(|arm| arm.samples[unit].len).max()?;
        Some(Sample { unit, seed: *seed, len: whole.len.min(longest), ..whole.clone() })
    };
    let samples: Vec<Sample> = units.iter().enumerate().filter_map(reference).collect();
    if samples.is_empty() {
        return None;
    }
    let facts = ArmFacts { name: HUMAN.into(), family: HUMAN.into(), ..ArmFacts::default() };
    Some(Column { model: model.to_owned(), facts, samples, failed: 0, place: arms.len() })
}

/// By sample: the number of its group, in the order that groups first appear.
fn number_groups(samples: &[Sample]) -> Vec<usize> {
    let mut numbers = HashMap::default();
    let group = |sample: &Sample| {
        // A prompt with no group is a group of its own.
        let key = match &sample.record.group {
            Some(group) => ("group", group.clone()),
            None => ("prompt", sample.record.prompt_id.clone()),
        };
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    };
    samples.iter().map(group).collect()
}
