//! Running an experiment: only what is missing, into a folder that survives any interruption.

mod forecast;
mod generate;
mod plan;
pub(crate) mod shards;
mod store;
mod verdicts;

use std::path::PathBuf;
use std::time::Instant;

use foldhash::HashSet;
use unloop_core::{AnyModel, Batching, Job, Result, Scheduler, require, suggest};

pub use self::forecast::{Forecast, forecast};
use self::generate::Generator;
use self::plan::Plan;
pub use self::shards::Shard;
use self::store::Store;
use crate::dataset::Selection;
use crate::experiment::Arm;
use crate::folder::{Folder, GENERATIONS, REFERENCES, read_manifest, write_line};
use crate::report::{Study, Summary};
use crate::{Experiment, Host};

pub struct RunOptions {
    pub out: PathBuf,
    pub batching: Batching,
    pub shard: Option<Shard>,
    /// Arms to generate again, each by its own name or that of its sweep.
    pub redo: Vec<String>,
}

impl RunOptions {
    fn folder(&self) -> PathBuf {
        self.shard.map_or(self.out.clone(), |shard| shard.folder(&self.out))
    }

    fn check_redo(&self, arms: &[Arm]) -> Result<()> {
        for name in &self.redo {
            let is_known = arms.iter().any(|arm| [&arm.facts.name, &arm.facts.family].contains(&name));
            require!(
                is_known,
                "--redo: there is no arm `{name}`; {}",
                suggest(name, arms.iter().map(|arm| arm.facts.name.as_str()))
            );
        }
        Ok(())
    }

    fn redo_keys(&self, plan: &Plan) -> HashSet<u128> {
        let is_redone =
            |arm: &Arm| self.redo.contains(&arm.facts.name) || self.redo.contains(&arm.facts.family);
        plan.tasks().filter(|task| is_redone(&plan.arms[task.arm])).map(|task| plan.key(task)).collect()
    }
}

/// Generates what is missing, scores it and reports. A shard leaves the report to `report`.
pub fn run(host: &dyn Host, experiment: &Experiment, options: &RunOptions) -> Result<Option<Summary>> {
    let folder = fill(host, experiment, experiment.arms()?, Selection::Reported, options)?;
    let study = Study::of_folder(host, &folder)?;
    options.shard.is_none().then(|| study.publish(&folder)).transpose()
}

/// Loads each model once, to learn what it is and that every job fits. Returns the first, still loaded.
fn identify(host: &dyn Host, plan: &mut Plan, batching: Batching) -> Result<AnyModel> {
    let mut loaded = None;
    for index in (0..plan.models.len()).rev() {
        drop(loaded.take());
        let model = loaded.insert(host.load(&plan.models[index].facts.name, plan.experiment.precision)?);
        plan.identify(index, model)?;
        let scheduler = Scheduler::<_, ()>::new(model, batching);
        for chain in &plan.models[index].chains {
            let prompt = plan.models[index].longest_prompt.clone();
            scheduler.measure(&Job::new(prompt, chain.clone(), plan.experiment.limits.clone()))?;
        }
    }
    Ok(loaded.expect("an experiment has a model"))
}

/// Brings the run folder up to date with the experiment, and returns it still locked.
pub(crate) fn fill(
    host: &dyn Host,
    experiment: &Experiment,
    arms: Vec<Arm>,
    selection: Selection,
    options: &RunOptions,
) -> Result<Folder> {
    options.check_redo(&arms)?;
    let mut plan = Plan::new(host, experiment, arms, selection, options.shard)?;
    let mut first = Some(identify(host, &mut plan, options.batching)?);
    let folder = Folder::lock(&options.folder())?;
    let mut manifest = plan.manifest();
    if let Some(earlier) = read_manifest(&folder.path)? {
        (manifest.passes, manifest.rows, manifest.generate_seconds) =
            (earlier.passes, earlier.rows, earlier.generate_seconds);
    }

    let redo = options.redo_keys(&plan);
    folder.remove_derived()?;
    shards::absorb(&folder)?;
    Store::reconcile(&folder, &plan, &redo, false)?;
    folder.replace(REFERENCES, |out| {
        plan.references().try_for_each(|record| write_line(out, &record.map_err(std::io::Error::other)?))
    })?;
    folder.write_manifest(&manifest)?;

    let (mut store, mut out) = (Store::scan(&folder.path)?, folder.appender(GENERATIONS)?);
    store.forget(&redo);
    let missing = missing(&plan, &store);
    let (total, mut failed, mut first_error) = (missing.iter().sum::<usize>(), 0, None);
    host.note(&format!("{} generations: {} reused, {total} to make", plan.len(), plan.len() - total));
    for (index, &missing) in missing.iter().enumerate() {
        let loaded = first.take();
        if missing == 0 {
            continue;
        }
        let mut model =
            loaded.map_or_else(|| host.load(&plan.models[index].facts.name, experiment.precision), Ok)?;
        let (started, mut generator) =
            (Instant::now(), Generator::new(&plan, &mut store, &mut out, &mut model, options.batching));
        generator.run(host, index, missing)?;
        let (passes, rows) = generator.work();
        (manifest.passes, manifest.rows, failed) =
            (manifest.passes + passes, manifest.rows + rows, failed + generator.failed);
        first_error = first_error.or(generator.first_error);
        manifest.generate_seconds += started.elapsed().as_secs_f64();
        folder.write_manifest(&manifest)?;
    }
    if total > 0 {
        drop((store, out));
        Store::reconcile(&folder, &plan, &HashSet::default(), true)?;
    }
    verdicts::check_texts(host, &plan, &folder)?;
    match first_error {
        Some(error) if failed == plan.len() => {
            return Err(unloop_core::failure!("every generation failed: {error}"));
        }
        Some(error) => host.note(&format!(
            "{failed} generations failed, and the next run tries them again. The first: {error}"
        )),
        None => {}
    }
    Ok(folder)
}

/// By model, how many generations are still to make.
fn missing(plan: &Plan, store: &Store) -> Vec<usize> {
    let mut missing = vec![0; plan.models.len()];
    plan.tasks().filter(|&task| !store.has(plan.key(task))).for_each(|task| missing[task.model] += 1);
    missing
}
