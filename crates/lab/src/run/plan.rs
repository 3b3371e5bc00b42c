//! Every generation that an experiment calls for, checked and named before any is made.

use serde_json::json;
use unloop_core::{AnyModel, Finish, Generation, Job, Result, Token, failure, require};

use super::RunOptions;
use super::inspect::{Inspector, ModelPlan};
use crate::dataset::{Asked, Selection, Step, Thread};
use crate::experiment::{Arm, ModelName};
use crate::store::{
    FORMAT, Index, Manifest, ModelFacts, ModelKeys, PromptFacts, Rounds, Settings, StoredPlan, Task,
};
use crate::{Eos, Experiment, Host, Record, Shard, digest, hex, identity};

const MOST_GENERATIONS: usize = 100_000_000;

pub struct Plan<'a> {
    pub experiment: &'a Experiment,
    pub threads: Vec<Thread>,
    pub shard: Option<Shard>,
    pub models: Vec<ModelPlan>,
    pub rounds: Rounds,
    pub stored: StoredPlan,
    /// The first model, which is left loaded from being identified.
    loaded: Option<AnyModel>,
}

impl<'a> Plan<'a> {
    /// Loads each model once, to learn what it is and that every job fits. Writes nothing.
    pub fn new(
        host: &dyn Host,
        experiment: &'a Experiment,
        arms: Vec<Arm>,
        selection: Selection,
        options: &RunOptions,
    ) -> Result<Self> {
        crate::experiment::check_names(&arms)?;
        crate::report::metric_names()?;
        let (shard, mut rounds) = (options.shard, Rounds::read(&options.out)?);
        for fingerprint in options.redone(&arms)? {
            rounds.redo(fingerprint, shard);
        }
        let threads = experiment.prompts.load(
            host,
            &experiment.models[0].location,
            experiment.limits.max_tokens,
            selection,
        )?;
        let steps: usize = threads.iter().map(|thread| thread.steps.len()).sum();
        let planned = [experiment.models.len(), experiment.seeds.len(), arms.len()]
            .into_iter()
            .fold(steps, usize::saturating_mul);
        require!(
            planned <= MOST_GENERATIONS,
            "this makes {planned} generations, over the limit of {MOST_GENERATIONS}; split the experiment"
        );

        let own = threads.iter().enumerate().filter(|(index, _)| shard.is_none_or(|shard| shard.has(*index)));
        let inspector = Inspector {
            host,
            experiment,
            arms: &arms,
            threads: own.map(|(_, thread)| thread).collect(),
            is_chat: threads.iter().flat_map(|thread| &thread.steps).any(|step| step.opening.is_some()),
        };
        let outlines: Vec<_> =
            experiment.models.iter().map(|name| inspector.outline(name)).collect::<Result<_>>()?;
        let judge = experiment.judge.as_ref().map(|name| inspector.judge(name)).transpose()?;
        let (mut models, mut loaded) = (Vec::new(), None);
        for (name, outline) in experiment.models.iter().zip(outlines).rev() {
            drop(loaded.take());
            let model = loaded.insert(host.load(&name.location, experiment.precision)?);
            models.insert(0, inspector.identify(name, model, outline, options.batching)?);
        }

        let manifest = Manifest {
            format: FORMAT,
            unloop: env!("CARGO_PKG_VERSION").to_owned(),
            name: experiment.name.clone(),
            settings: settings(experiment, &arms, &threads),
            models: models.iter().map(|model| model.facts.clone()).collect(),
            judge,
            hardware: crate::host::hardware(),
            shard: None,
            planned,
            work: Default::default(),
        };
        let stored = StoredPlan {
            format: FORMAT,
            judge_location: experiment.judge.as_ref().map(ModelName::absolute_location),
            shards: shard.map(|shard| shard.count),
            models: manifest.models.iter().map(|model| keys(model, &manifest.settings, &rounds)).collect(),
            prompts: threads.iter().map(prompt_facts).collect(),
            manifest,
        };
        Ok(Self { experiment, threads, shard, models, rounds, stored, loaded })
    }

    /// The model that the plan was made for, and no other that has taken its place since.
    pub fn load(&mut self, host: &dyn Host, index: usize) -> Result<AnyModel> {
        if let Some(model) = self.loaded.take().filter(|_| index == 0) {
            return Ok(model);
        }
        let name = &self.experiment.models[index];
        let model = host.load(&name.location, self.experiment.precision)?;
        let known = &self.models[index].facts.provenance;
        if identity::of_model(&name.name, &model, None)?
            .provenance
            .iter()
            .any(|(fact, value)| known.get(fact) != Some(value))
        {
            return Err(failure!("the files of {} changed during the run; run again", name.name));
        }
        Ok(model)
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.stored.tasks(self.shard)
    }

    /// By model, how many generations are still to make.
    pub fn missing(&self, index: &Index) -> Vec<usize> {
        let mut missing = vec![0; self.models.len()];
        for task in self.tasks().filter(|&task| !index.has(self.stored.key(task))) {
            missing[task.model] += 1;
        }
        missing
    }

    pub fn job(&self, task: Task, asked: &Asked) -> Result<Job> {
        let model = &self.models[task.model];
        let prompt = asked.encode(&model.vocabulary, &self.experiment.prompts.template_args)?;
        let job = Job::new(prompt, model.chains[task.arm].clone(), self.experiment.limits.clone());
        Ok(Job {
            seed: task.seed,
            occurrence: self.threads[task.thread].occurrence,
            trace: self.experiment.trace,
            ..job
        })
    }

    pub fn record(
        &self,
        task: Task,
        asked: Asked,
        prompt_tokens: Vec<Token>,
        generation: Generation,
    ) -> Record {
        let record = Record::new(&self.models[task.model].vocabulary, asked.text, prompt_tokens, generation);
        let kernels = self.stored.kernels(task.model).to_owned();
        self.stored.label(task, Record { messages: asked.messages, fields: asked.fields, kernels, ..record })
    }

    /// The task's reference in its model's tokens, as the store keeps it under `key`.
    pub fn reference(&self, task: Task, key: u128) -> Result<Record> {
        let thread = &self.threads[task.thread];
        let mut texts: Vec<String> = thread.steps[..=task.step]
            .iter()
            .map(|step| step.reference.clone().unwrap_or_default())
            .collect();
        let text = texts.pop().unwrap_or_default();
        let tokens = self.models[task.model].vocabulary.tokenizer().encode(&text)?;
        let record = self.record(
            task,
            thread.ask(task.step, &texts),
            Vec::new(),
            Generation::of(text, tokens, Finish::Length),
        );
        Ok(Record {
            arm: crate::experiment::HUMAN.to_owned(),
            key: hex(key),
            kernels: String::new(),
            ..record
        })
    }
}

fn keys(model: &ModelFacts, settings: &Settings, rounds: &Rounds) -> ModelKeys {
    let mut identity = model.identity();
    identity.remove("kernels");
    let template = identity.remove("template");
    let Settings { precision, trace, max_tokens, max_draws, stop, eos, .. } = settings;
    let shared = json!([identity, precision, trace, max_tokens, max_draws, stop, eos]);
    let arms = settings
        .arms
        .iter()
        .map(|arm| hex(digest(&(&shared, &arm.fingerprint, rounds.current(&arm.fingerprint)))));
    ModelKeys { arms: arms.collect(), template }
}

fn prompt_facts(thread: &Thread) -> Vec<PromptFacts> {
    // Each digest covers the steps before it too.
    let (mut prompt_key, mut content, mut references) = (None, 0, 0);
    let facts = |(index, step): (usize, &Step)| {
        let key = digest(&(prompt_key, digest(&thread.ask(index, &[])), thread.occurrence));
        prompt_key = Some(key);
        content = digest(&(content, &step.parts, &step.opening, step.turn, thread.occurrence));
        references = digest(&(references, &step.reference));
        PromptFacts {
            id: step.id.clone(),
            turn: step.turn,
            group: step.group.clone(),
            answer: step.answer.clone(),
            check: step.check,
            is_unchecked: step.is_unchecked,
            occurrence: thread.occurrence,
            is_chat: step.opening.is_some(),
            prompt_key: hex(key),
            content: hex(content),
            reference: step.reference.as_ref().map(|_| hex(references)),
        }
    };
    thread.steps.iter().enumerate().map(facts).collect()
}

fn settings(experiment: &Experiment, arms: &[Arm], threads: &[Thread]) -> Settings {
    let limits = &experiment.limits;
    Settings {
        judge: experiment.judge.as_ref().map(|judge| judge.name.clone()),
        max_tokens: limits.max_tokens,
        max_draws: limits.max_draws,
        seeds: experiment.seeds.clone(),
        eos: if limits.ban_eos { Eos::Ban } else { Eos::Stop },
        stop: limits.stop.clone(),
        precision: experiment.precision,
        trace: experiment.trace,
        phrases: experiment.phrases.clone(),
        check: experiment.check.clone(),
        prompts: experiment.prompts.shown(),
        prompts_digest: hex(digest(&threads)),
        arms: arms.iter().map(|arm| arm.facts.clone()).collect(),
    }
}
