//! Running an experiment: only what is missing, into a folder that survives any interruption.

mod checks;
mod forecast;
mod generate;
mod inspect;
mod plan;
mod second_models;

use std::path::PathBuf;

use indexmap::IndexSet;
use unloop_core::{Batching, Error, Result, failure, require, suggest};

pub use self::forecast::{Forecast, forecast};
use self::generate::Generator;
use self::plan::Plan;
use crate::analysis::{Analysis, Study, read_samples};
use crate::dataset::Selection;
use crate::experiment::{Arm, Experiment};
use crate::host::Host;
use crate::report::{Summary, publish};
use crate::store::{Folder, Index, Log, Shard, View};

/// The settings of `unloop run` that are not part of the experiment.
pub struct RunOptions {
    /// The run folder.
    pub out: PathBuf,
    /// How generations share passes of the model.
    pub batching: Batching,
    /// The part of the prompts to do, if not all.
    pub shard: Option<Shard>,
    /// Arms to generate again, each by its own name or that of its sweep.
    pub redo: Vec<String>,
}

impl RunOptions {
    /// The fingerprints of the arms to redo.
    fn redone<'a>(&self, arms: &'a [Arm]) -> Result<IndexSet<&'a str>> {
        let mut fingerprints = IndexSet::new();
        for name in &self.redo {
            let mut named =
                arms.iter().filter(|arm| [&arm.facts.name, &arm.facts.family].contains(&name)).peekable();
            require!(
                named.peek().is_some(),
                "--redo: there is no arm `{name}`; {}",
                suggest(name, arms.iter().map(|arm| arm.facts.name.as_str()))
            );
            fingerprints.extend(named.map(|arm| arm.facts.fingerprint.as_str()));
        }
        Ok(fingerprints)
    }
}

/// How a run went.
pub struct Ran {
    /// A shard leaves the report to `report`.
    pub summary: Option<Summary>,
    /// What went wrong, if some generations failed. The others are kept and reported.
    pub failure: Option<Error>,
}

/// Generates what is missing, scores it and reports.
pub fn run(host: &dyn Host, experiment: &Experiment, options: &RunOptions) -> Result<Ran> {
    experiment.load_plugins(host)?;
    let Filled { folder, view, failure } =
        fill(host, experiment, experiment.arms()?, Selection::Reported, options)?;
    if options.shard.is_some() {
        // This has the judge score the shard's own texts.
        read_samples(host, &view, Some(&folder))?;
        return Ok(Ran { summary: None, failure });
    }
    let views = [view];
    let mut study = Study::new(host, &views, Some(&folder))?;
    study.embed(host, &views, Some(&folder))?;
    let summary = publish(&Analysis::new(&study), &[], &folder)?;
    Ok(Ran { summary: Some(summary), failure })
}

pub(crate) struct Filled {
    /// Still locked, unless this is a shard.
    pub folder: Folder,
    pub view: View,
    pub failure: Option<Error>,
}

/// Brings the run folder up to date with the experiment. A shard only adds to the store.
pub(crate) fn fill(
    host: &dyn Host,
    experiment: &Experiment,
    arms: Vec<Arm>,
    selection: Selection,
    options: &RunOptions,
) -> Result<Filled> {
    let mut plan = Plan::new(host, experiment, arms, selection, options)?;
    let is_whole = options.shard.is_none();
    let folder = if is_whole { Folder::lock(&options.out)? } else { Folder::open(&options.out)? };
    View::adopt(&folder)?;
    plan.rounds.write(&folder)?;
    plan.stored.write(&folder)?;

    let index = Index::scan(&folder.path, &plan.stored)?;
    let missing = plan.missing(&index);
    let planned = plan.tasks().count();
    let total: usize = missing.iter().sum();
    host.note(&format!("{planned} generations: {} reused, {total} to make", planned - total));
    if is_whole {
        // Should this run be cut short, the folder must not go on showing another's texts.
        folder.remove_report()?;
        if total > 0 {
            View::of_plan(&folder.path, plan.stored.clone(), None)?.write(&folder)?;
        }
    }

    let mut out = folder.appender(Log::Generations);
    let mut work = folder.appender(Log::Work);
    for (task, key) in plan.stored.references(plan.shard).filter(|&(_, key)| !index.has(key)) {
        out.append(&plan.reference(task, key)?)?;
    }
    let (mut failed, mut first_error) = (0, None);
    for (number, missing) in missing.into_iter().enumerate().filter(|&(_, missing)| missing > 0) {
        let mut model = plan.load(host, number)?;
        let mut generator = Generator::new(&plan, &index, &mut out, &mut model, options.batching);
        work.append(&generator.run(host, number, missing)?)?;
        failed += generator.failed;
        first_error = first_error.or(generator.first_error);
    }
    out.finish()?;

    let view = View::of_plan(&folder.path, plan.stored.clone(), plan.shard)?;
    if is_whole {
        view.write(&folder)?;
    }
    if let Some(error) = first_error.as_ref().filter(|_| failed == planned) {
        return Err(failure!("every generation failed: {error}"));
    }
    checks::check_texts(host, &plan, &view, &folder)?;
    let failure = first_error.map(|error| {
        failure!("{failed} generations failed, and the next run tries them again. The first: {error}")
    });
    Ok(Filled { folder, view, failure })
}
