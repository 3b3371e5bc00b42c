//! A dry run: what a run would do, and how long it might take.

use std::time::{Duration, Instant};

use unloop_core::{Batching, Cache, Job, Limits, Prompt, Result, Scheduler};

use super::RunOptions;
use super::plan::Plan;
use crate::dataset::Selection;
use crate::experiment::Experiment;
use crate::host::Host;
use crate::store::Index;

/// What a run would do.
pub struct Forecast {
    /// The arms' names, with the sweeps expanded.
    pub arms: Vec<String>,
    /// How many prompts each arm answers, for each model and seed.
    pub prompts: usize,
    /// How many generations the run calls for.
    pub generations: usize,
    /// How many of those are still to make.
    pub missing: usize,
    /// With every text at full length, no rewinds, no work shared between arms, and no judge.
    pub time: Duration,
}

/// Checks everything that a run would, and times a few passes of each model. Writes nothing.
pub fn forecast(host: &dyn Host, experiment: &Experiment, options: &RunOptions) -> Result<Forecast> {
    const PROBE_TOKENS: usize = 8;
    const PROBE_TIME: Duration = Duration::from_secs(3);
    experiment.load_plugins(host)?;
    let mut plan = Plan::new(host, experiment, experiment.arms()?, Selection::Reported, options)?;
    let made = Index::scan(&options.out, &plan.stored)?;
    let generations = plan.tasks().count();
    let mut to_decode = vec![0; plan.models.len()];
    for task in plan.tasks() {
        if !made.has(plan.stored.key(task)) && plan.imported(task).is_none() {
            to_decode[task.model] += 1;
        }
    }

    let mut time = Duration::ZERO;
    for (index, &texts) in to_decode.iter().enumerate().filter(|&(_, &texts)| texts > 0) {
        let mut model = plan.load(host, index)?;
        let mut scheduler =
            Scheduler::new(&mut model, Batching { sharing: false, drafting: false, ..options.batching });
        // Decoding is what takes the time, so the probe's prompts are cut to a token.
        for task in plan.stored.starts(index, plan.shard).take(options.batching.batch.min(texts)) {
            let job = plan.job(task, &plan.conversations[task.conversation].ask(0, &[]))?;
            let prompt =
                Prompt::from_tokens(&plan.models[index].vocabulary, job.prompt.tokens[..1].to_vec())?;
            scheduler.submit((), Job::new(prompt, job.chain, Limits::new(PROBE_TOKENS)), Cache::default());
        }
        let started = Instant::now();
        while !scheduler.is_idle() && started.elapsed() < PROBE_TIME {
            scheduler.step();
        }
        let share = texts as f64 * plan.models.len() as f64 / generations.max(1) as f64;
        let rows = texts as f64 * experiment.limits.max_tokens as f64
            + share * plan.models[index].prompt_tokens as f64;
        time += started.elapsed().mul_f64(rows / scheduler.rows().max(1) as f64);
    }
    let arms = &plan.stored.manifest.settings.arms;
    Ok(Forecast {
        arms: arms.iter().map(|arm| arm.name.clone()).collect(),
        prompts: generations / (arms.len() * plan.models.len() * experiment.seeds.len()),
        generations,
        missing: plan.missing(&made).into_iter().sum(),
        time,
    })
}
