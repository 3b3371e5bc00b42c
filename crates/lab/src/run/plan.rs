//! Every generation that an experiment calls for, checked and named before any is made.

use std::sync::Arc;

use serde_json::json;
use unloop_core::{Chain, Finish, Generation, Job, Model, Prompt, Token, Vocabulary};
use unloop_core::{Result, require};

use crate::dataset::{Asked, Selection, Step, Thread};
use crate::experiment::{Arm, HUMAN};
use crate::manifest::{FORMAT, Manifest, ModelFacts, Settings};
use crate::{Eos, Experiment, Host, Record, Shard, digest, hex};

const MOST_GENERATIONS: usize = 100_000_000;

pub struct Plan<'a> {
    pub experiment: &'a Experiment,
    pub arms: Vec<Arm>,
    pub threads: Vec<Thread>,
    /// By thread and step: the name of the dataset's content up to there.
    prompt_keys: Vec<Vec<u128>>,
    pub models: Vec<ModelPlan>,
    judge: Option<ModelFacts>,
    prompts_digest: u128,
    shard: Option<Shard>,
}

pub struct ModelPlan {
    pub facts: ModelFacts,
    pub vocabulary: Arc<Vocabulary>,
    pub context: usize,
    /// One for each arm.
    pub chains: Vec<Arc<Chain>>,
    /// By thread and step: a digest of the model's tokens for it and the steps before, outputs aside.
    prompt_digests: Vec<Vec<u128>>,
    /// By arm: a digest of all else that shapes a generation, the seed aside.
    arm_digests: Vec<u128>,
    /// The tokens of all its prompts, outputs aside.
    pub prompt_tokens: usize,
    pub longest_prompt: Arc<Prompt>,
}

/// One generation, by its indices in the plan.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub model: usize,
    pub thread: usize,
    pub seed: u64,
    pub arm: usize,
    pub step: usize,
}

/// Each step's digest, which also covers the steps before it.
fn chained(thread: &Thread, mut own: impl FnMut(usize) -> Result<u128>) -> Result<Vec<u128>> {
    let mut digests = Vec::new();
    for step in 0..thread.steps.len() {
        digests.push(digest(&(digests.last(), own(step)?, thread.occurrence)));
    }
    Ok(digests)
}

fn facts(name: &str, vocabulary: &Vocabulary) -> ModelFacts {
    let pieces: Vec<&[u8]> = (0..vocabulary.size() as Token).map(|token| vocabulary.bytes(token)).collect();
    ModelFacts { name: name.to_owned(), tokenizer: hex(digest(&pieces)), provenance: Default::default() }
}

impl<'a> Plan<'a> {
    pub fn new(
        host: &dyn Host,
        experiment: &'a Experiment,
        arms: Vec<Arm>,
        selection: Selection,
        shard: Option<Shard>,
    ) -> Result<Self> {
        crate::experiment::check_names(&arms)?;
        crate::report::metric_names()?;
        let all =
            experiment.prompts.load(host, &experiment.models[0], experiment.limits.max_tokens, selection)?;
        let prompts_digest = digest(&all);
        let threads: Vec<Thread> = all
            .into_iter()
            .enumerate()
            .filter(|(index, _)| shard.is_none_or(|shard| shard.has(*index)))
            .map(|(_, thread)| thread)
            .collect();
        let prompt_keys = threads
            .iter()
            .map(|thread| chained(thread, |step| Ok(digest(&thread.ask(step, &[])))))
            .collect::<Result<_>>()?;
        let mut plan = Self {
            experiment,
            arms,
            threads,
            prompt_keys,
            models: Vec::new(),
            judge: None,
            prompts_digest,
            shard,
        };

        let count = plan.len();
        require!(
            count <= MOST_GENERATIONS,
            "this makes {count} generations, over the limit of {MOST_GENERATIONS}; split the experiment"
        );
        plan.models =
            experiment.models.iter().map(|name| plan.check_model(host, name)).collect::<Result<_>>()?;
        if let Some(name) = &experiment.judge {
            let judge = host.load(name, experiment.precision)?;
            plan.judge =
                Some(ModelFacts { provenance: judge.provenance()?, ..facts(name, judge.vocabulary()) });
        }
        Ok(plan)
    }

    fn check_model(&self, host: &dyn Host, name: &str) -> Result<ModelPlan> {
        let (vocabulary, context) = host.outline(name)?;
        let chain =
            |arm: &Arm| arm.recipe.build(&vocabulary).map(Arc::new).map_err(|error| error.within(&arm.place));
        let chains = self.arms.iter().map(chain).collect::<Result<_>>()?;
        let (mut prompt_tokens, mut longest_prompt) = (0, Arc::<Prompt>::default());
        let mut check = |thread: &Thread, step: usize| {
            let prompt = thread.ask(step, &[]).encode(&vocabulary, &self.experiment.prompts.template_args);
            let prompt = prompt.and_then(|prompt| prompt.check_fits(context).map(|()| prompt));
            let place = || {
                let Step { line, id, .. } = &thread.steps[step];
                format!("{}: line {line}: prompt `{id}`, for {name}", self.experiment.prompts.file)
            };
            let prompt = prompt.map_err(|error| error.within(place()))?;
            prompt_tokens += prompt.tokens.len();
            if prompt.tokens.len() > longest_prompt.tokens.len() {
                longest_prompt = Arc::new(prompt.clone());
            }
            Ok(digest(&(&prompt.tokens, &thread.steps[step].parts, &thread.steps[step].opening)))
        };
        let prompt_digests = self
            .threads
            .iter()
            .map(|thread| chained(thread, |step| check(thread, step)))
            .collect::<Result<_>>()?;
        let facts = facts(name, &vocabulary);
        Ok(ModelPlan {
            facts,
            chains,
            context,
            prompt_digests,
            arm_digests: Vec::new(),
            prompt_tokens,
            longest_prompt,
            vocabulary,
        })
    }

    /// Takes in the facts of a loaded model. Its generations have no keys before this.
    pub fn identify(&mut self, index: usize, model: &impl Model) -> Result<()> {
        let (experiment, plan) = (self.experiment, &mut self.models[index]);
        plan.facts.provenance = model.provenance()?;
        let limits = &experiment.limits;
        let shared = json!([
            env!("CARGO_PKG_VERSION"),
            plan.facts.identity(),
            experiment.precision,
            experiment.trace,
            limits.max_tokens,
            limits.max_draws,
            limits.stop,
            limits.ban_eos
        ]);
        plan.arm_digests = self.arms.iter().map(|arm| digest(&(&shared, &arm.facts.fingerprint))).collect();
        Ok(())
    }

    pub fn len(&self) -> usize {
        let steps = self.threads.iter().map(|thread| thread.steps.len()).sum();
        [self.experiment.models.len(), self.experiment.seeds.len(), self.arms.len()]
            .into_iter()
            .fold(steps, usize::saturating_mul)
    }

    /// The first task of each thread for each seed and arm. A prompt's arms are neighbours, so that
    /// they can share the model's work.
    pub fn starts(&self, model: usize) -> impl Iterator<Item = Task> {
        let seeds = move |thread| self.experiment.seeds.iter().map(move |&seed| (thread, seed));
        let arms = move |(thread, seed)| {
            (0..self.arms.len()).map(move |arm| Task { model, thread, seed, arm, step: 0 })
        };
        (0..self.threads.len()).flat_map(seeds).flat_map(arms)
    }

    /// The task, and those after it in its thread.
    pub fn onward(&self, task: Task) -> impl Iterator<Item = Task> + use<> {
        (task.step..self.threads[task.thread].steps.len()).map(move |step| Task { step, ..task })
    }

    /// Every task, in the order of the run folder.
    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        (0..self.models.len()).flat_map(|model| self.starts(model)).flat_map(|start| self.onward(start))
    }

    /// Names everything that shapes the task's generation.
    pub fn key(&self, task: Task) -> u128 {
        let model = &self.models[task.model];
        digest(&(model.arm_digests[task.arm], model.prompt_digests[task.thread][task.step], task.seed))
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

    /// Gives a record the task's names, which may differ from those that it was made under.
    pub fn label(&self, task: Task, record: Record) -> Record {
        let Step { id, turn, group, answer, check, is_unchecked, .. } =
            &self.threads[task.thread].steps[task.step];
        Record {
            model: self.models[task.model].facts.name.clone(),
            arm: self.arms[task.arm].facts.name.clone(),
            prompt_id: id.clone(),
            prompt_index: self.shard.map_or(task.thread, |shard| task.thread * shard.count + shard.index - 1),
            turn: *turn,
            group: group.clone(),
            answer: answer.clone(),
            check: *check,
            is_unchecked: *is_unchecked,
            seed: task.seed,
            occurrence: self.threads[task.thread].occurrence,
            prompt_key: hex(self.prompt_keys[task.thread][task.step]),
            key: hex(self.key(task)),
            ..record
        }
    }

    pub fn record(
        &self,
        task: Task,
        asked: Asked,
        prompt_tokens: Vec<Token>,
        generation: Generation,
    ) -> Record {
        let record = Record::new(&self.models[task.model].vocabulary, asked.text, prompt_tokens, generation);
        self.label(task, Record { messages: asked.messages, fields: asked.fields, ..record })
    }

    /// The dataset's references in each model's tokens, as the records of an arm.
    pub fn references(&self) -> impl Iterator<Item = Result<Record>> {
        let firsts = self.tasks().filter(|task| task.arm == 0 && task.seed == self.experiment.seeds[0]);
        firsts.filter_map(|task| {
            let thread = &self.threads[task.thread];
            let text = thread.steps[task.step].reference.clone()?;
            let earlier: Vec<String> = thread.steps[..task.step]
                .iter()
                .map(|step| step.reference.clone().unwrap_or_default())
                .collect();
            Some(self.models[task.model].vocabulary.tokenizer().encode(&text).map(|tokens| {
                let record = self.record(
                    task,
                    thread.ask(task.step, &earlier),
                    Vec::new(),
                    Generation::of(text, tokens, Finish::Length),
                );
                Record { arm: HUMAN.to_owned(), key: String::new(), ..record }
            }))
        })
    }

    pub fn manifest(&self) -> Manifest {
        let Experiment { judge, limits, seeds, phrases, prompts, .. } = self.experiment;
        let settings = Settings {
            judge: judge.clone(),
            max_tokens: limits.max_tokens,
            max_draws: limits.max_draws,
            seeds: seeds.clone(),
            eos: if limits.ban_eos { Eos::Ban } else { Eos::Stop },
            stop: limits.stop.clone(),
            precision: self.experiment.precision,
            trace: self.experiment.trace,
            phrases: phrases.clone(),
            check: self.experiment.check.clone(),
            prompts: json!(prompts),
            prompts_digest: hex(self.prompts_digest),
            arms: self.arms.iter().map(|arm| arm.facts.clone()).collect(),
        };
        Manifest {
            format: FORMAT,
            unloop: env!("CARGO_PKG_VERSION").to_owned(),
            name: self.experiment.name.clone(),
            settings,
            models: self.models.iter().map(|model| model.facts.clone()).collect(),
            judge: self.judge.clone(),
            hardware: crate::host::hardware(),
            shard: self.shard,
            planned: self.len(),
            passes: 0,
            rows: 0,
            generate_seconds: 0.0,
        }
    }
}
