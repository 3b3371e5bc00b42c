//! Every generation that an experiment calls for, checked and named before any is made.

use indexmap::IndexMap;
use serde_json::json;
use unloop_core::{AnyModel, Finish, Generation, Job, Result, Token, failure, mistake, require};
use unloop_metrics::{Metric, Setting};

use super::RunOptions;
use super::inspect::{Inspector, ModelPlan};
use super::second_models::SecondModels;
use crate::analysis::{find_metric, metric_names};
use crate::dataset::{Conversation, PromptText, Selection, Turn};
use crate::experiment::{Arm, Experiment, check_names};
use crate::hash::{digest, hex};
use crate::host::{Host, hardware};
use crate::identity;
use crate::model_name::ModelName;
use crate::store::{
    Eos, FORMAT, HUMAN, Index, Manifest, ModelFacts, ModelKeys, PromptFacts, Record, Rounds, RunSettings,
    Shard, StoredPlan, Task,
};

const MOST_GENERATIONS: usize = 100_000_000;

pub struct Plan<'a> {
    pub experiment: &'a Experiment,
    pub conversations: Vec<Conversation>,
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
        check_names(&arms)?;
        metric_names()?;
        let conversations = experiment.load_prompts(host, selection)?;
        let shard = options.shard;
        let mut rounds = Rounds::read(&options.out)?;
        for fingerprint in options.redone(&arms)? {
            rounds.redo(fingerprint, shard);
        }
        let turns: usize = conversations.iter().map(|conversation| conversation.turns.len()).sum();
        let planned = [experiment.models.len(), experiment.seeds.len(), arms.len()]
            .into_iter()
            .fold(turns, usize::saturating_mul);
        require!(
            planned <= MOST_GENERATIONS,
            "this makes {planned} generations, over the limit of {MOST_GENERATIONS}; split the experiment"
        );
        check_metrics(experiment).map_err(|error| error.within("`metrics`"))?;

        let own =
            conversations.iter().enumerate().filter(|(index, _)| shard.is_none_or(|shard| shard.has(*index)));
        let inspector = Inspector {
            host,
            experiment,
            arms: &arms,
            conversations: own.map(|(_, conversation)| conversation).collect(),
            is_chat: conversations
                .iter()
                .flat_map(|conversation| &conversation.turns)
                .any(|turn| turn.opening.is_some()),
        };
        let mut second_models = SecondModels::new(host, experiment.precision);
        let outlines = experiment.models.iter().map(|name| inspector.outline(name, &mut second_models));
        let outlines: Vec<_> = outlines.collect::<Result<_>>()?;
        let judge = experiment.judge.as_ref().map(|name| inspector.judge(name)).transpose()?;
        let embedder = experiment.embedder.as_ref().map(|name| inspector.embedder(name)).transpose()?;
        let mut models = Vec::new();
        let mut loaded = None;
        // One in memory at a time, and the first last, so that it stays loaded for the run.
        for (name, outline) in experiment.models.iter().zip(outlines).rev() {
            drop(loaded.take());
            let model = loaded.insert(host.load(&name.location, experiment.precision)?);
            models.insert(0, inspector.identify(name, model, outline, options.batching)?);
        }
        check_servers_differ(&models)?;

        let manifest = Manifest {
            format: FORMAT,
            unloop: env!("CARGO_PKG_VERSION").to_owned(),
            name: experiment.name.clone(),
            settings: settings(experiment, &arms, &conversations),
            models: models.iter().map(|model| model.facts.clone()).collect(),
            second_models: second_models.all_facts(),
            judge,
            embedder,
            hardware: hardware(),
            shard: None,
            planned,
            work: Default::default(),
        };
        let stored = StoredPlan {
            format: FORMAT,
            judge_location: experiment.judge.as_ref().map(ModelName::absolute_location),
            embedder_location: experiment.embedder.as_ref().map(ModelName::absolute_location),
            model_locations: experiment.models.iter().map(ModelName::absolute_location).collect(),
            shards: shard.map(|shard| shard.count),
            models: models
                .iter()
                .map(|model| keys(model, &second_models, &manifest.settings, &rounds))
                .collect(),
            prompts: conversations.iter().map(prompt_facts).collect(),
            manifest,
        };
        Ok(Self { experiment, conversations, shard, models, rounds, stored, loaded })
    }

    /// The model that the plan was made for, and no other that has taken its place since.
    pub fn load(&mut self, host: &dyn Host, index: usize) -> Result<AnyModel> {
        if let Some(model) = self.loaded.take().filter(|_| index == 0) {
            return Ok(model);
        }
        let name = &self.experiment.models[index];
        let model = host.load(&name.location, self.experiment.precision)?;
        let known = &self.models[index].facts.provenance;
        let actual = identity::of_model(&name.name, &model, None)?.provenance;
        if actual.iter().any(|(fact, value)| known.get(fact) != Some(value)) {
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

    /// The task's text, if its arm takes that from the dataset.
    pub fn imported(&self, task: Task) -> Option<&str> {
        let column = self.stored.manifest.settings.arms[task.arm].column.as_ref()?;
        Some(&self.conversations[task.conversation].turns[task.turn].imported[column])
    }

    /// A text that was written elsewhere, in the tokens of the task's model.
    pub fn tokenised(&self, task: Task, text: String) -> Result<Generation> {
        let tokens = self.models[task.model].vocabulary.tokenizer().encode(&text)?;
        Ok(Generation::of(text, tokens, Finish::Length))
    }

    pub fn job(&self, task: Task, prompt_text: &PromptText) -> Result<Job> {
        let model = &self.models[task.model];
        let prompt = prompt_text.encode(&model.vocabulary, &self.experiment.prompts.template_args)?;
        let job = Job::new(prompt, model.chains[task.arm].clone(), self.experiment.limits.clone());
        Ok(Job {
            seed: task.seed,
            occurrence: self.conversations[task.conversation].occurrence,
            trace: self.experiment.trace,
            ..job
        })
    }

    pub fn record(
        &self,
        task: Task,
        prompt_text: PromptText,
        prompt_tokens: Vec<Token>,
        generation: Generation,
    ) -> Record {
        let record =
            Record::new(&self.models[task.model].vocabulary, prompt_text.text, prompt_tokens, generation);
        let kernels = self.stored.kernels(task.model).to_owned();
        let is_imported = self.imported(task).is_some();
        // Other tools often hand over a reply without its thinking.
        let opens_thinking = record.opens_thinking && !is_imported;
        self.stored.label(
            task,
            Record {
                messages: prompt_text.messages,
                fields: prompt_text.fields,
                kernels,
                is_imported,
                opens_thinking,
                ..record
            },
        )
    }

    /// The task's reference in its model's tokens, as the store keeps it under `key`.
    pub fn reference(&self, task: Task, key: u128) -> Result<Record> {
        let conversation = &self.conversations[task.conversation];
        let mut texts: Vec<String> = conversation.turns[..=task.turn]
            .iter()
            .map(|turn| turn.reference.clone().unwrap_or_default())
            .collect();
        let generation = self.tokenised(task, texts.pop().unwrap_or_default())?;
        let record = self.record(task, conversation.ask(task.turn, &texts), Vec::new(), generation);
        Ok(Record {
            arm: HUMAN.to_owned(),
            key: hex(key),
            kernels: String::new(),
            is_imported: false,
            ..record
        })
    }
}

fn keys(
    model: &ModelPlan,
    second_models: &SecondModels,
    settings: &RunSettings,
    rounds: &Rounds,
) -> ModelKeys {
    // A text counts as done on whichever machine it was made.
    let portable = |facts: &ModelFacts| {
        let mut identity = facts.identity();
        identity.remove("kernels");
        identity
    };
    let mut identity = portable(&model.facts);
    let template = identity.remove("template");
    let RunSettings { precision, trace, max_tokens, max_draws, stop, eos, .. } = settings;
    let shared = json!([identity, precision, trace, max_tokens, max_draws, stop, eos]);
    let mut arms = Vec::new();
    for (arm, chain) in settings.arms.iter().zip(&model.chains) {
        let consulted: Vec<_> = second_models.facts_of(chain).into_iter().map(portable).collect();
        arms.push(hex(digest(&(&shared, &arm.fingerprint, rounds.current(&arm.fingerprint), consulted))));
    }
    ModelKeys { arms, template }
}

fn prompt_facts(conversation: &Conversation) -> Vec<PromptFacts> {
    // Each digest covers the turns before it too.
    let mut imported = IndexMap::<String, u128>::new();
    let mut prompt_key = None;
    let mut content = 0;
    let mut references = 0;
    let facts = |(index, turn): (usize, &Turn)| {
        let key = digest(&(prompt_key, digest(&conversation.ask(index, &[])), conversation.occurrence));
        prompt_key = Some(key);
        content = digest(&(content, &turn.parts, &turn.opening, turn.number, conversation.occurrence));
        references = digest(&(references, &turn.reference));
        for (column, text) in &turn.imported {
            let texts = imported.entry(column.clone()).or_insert(0);
            *texts = digest(&(*texts, text));
        }
        PromptFacts {
            id: turn.id.clone(),
            turn: turn.number,
            group: turn.group.clone(),
            answer: turn.answer.clone(),
            check: turn.check,
            is_unchecked: turn.is_unchecked,
            occurrence: conversation.occurrence,
            is_chat: turn.opening.is_some(),
            prompt_key: hex(key),
            content: hex(content),
            reference: turn.reference.as_ref().map(|_| hex(references)),
            imported: imported.iter().map(|(column, &texts)| (column.clone(), hex(texts))).collect(),
        }
    };
    conversation.turns.iter().enumerate().map(facts).collect()
}

/// A server's weights are known only by what it calls them, and two that say the same would share their texts.
fn check_servers_differ(models: &[ModelPlan]) -> Result<()> {
    let servers =
        models.iter().map(|model| &model.facts).filter(|facts| facts.provenance.contains_key("server"));
    for (index, server) in servers.clone().enumerate() {
        if let Some(twin) = servers.clone().take(index).find(|other| other.is_same_model(server)) {
            return Err(mistake!(
                "{} and {} call their models the same; give each a name of its own, with --served-model-name or --alias",
                twin.name,
                server.name
            ));
        }
    }
    Ok(())
}

/// A misspelt name is refused now, rather than after all the generating.
fn check_metrics(experiment: &Experiment) -> Result<()> {
    let fields = experiment.prompts.fields().into_iter().map(str::to_owned).collect();
    let metrics = Metric::all(&Setting { fields, ..Setting::default() });
    experiment.metrics.iter().try_for_each(|name| find_metric(&metrics, name).map(drop))
}

fn settings(experiment: &Experiment, arms: &[Arm], conversations: &[Conversation]) -> RunSettings {
    let limits = &experiment.limits;
    RunSettings {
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
        metrics: experiment.metrics.clone(),
        plugins: experiment
            .plugins
            .iter()
            .filter_map(|(file, _)| Some(file.file_name()?.display().to_string()))
            .collect(),
        prompts: experiment.prompts.shown(),
        prompts_digest: hex(digest(&conversations)),
        arms: arms.iter().map(|arm| arm.facts.clone()).collect(),
    }
}
