//! `store/plan.json`: the key and the names of each generation that the latest run called for. It picks the views out of the store.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use unloop_core::Result;

use super::manifest::read_versioned;
use super::{Folder, HUMAN, Manifest, Record, Shard};
use crate::check::BuiltinCheck;
use crate::hash::{digest, hex};

pub(super) const PLAN: &str = "store/plan.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredPlan {
    pub format: u32,
    pub manifest: Manifest,
    /// Where to load the judge from. No view shows it, as it may be a local path.
    pub judge_location: Option<String>,
    /// The same for the embedder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub embedder_location: Option<String>,
    /// The same for each model that writes.
    #[serde(default)]
    pub model_locations: Vec<String>,
    /// How many shards the run is split into, if it is.
    pub shards: Option<usize>,
    pub models: Vec<ModelKeys>,
    /// By conversation and turn. Every shard lists them all.
    pub prompts: Vec<Vec<PromptFacts>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ModelKeys {
    /// By arm: a digest of all that shapes its generations but the prompt, the seed, the chat template and the kernels.
    pub arms: Vec<String>,
    /// A digest of the chat template and its variables.
    pub template: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PromptFacts {
    pub id: String,
    pub turn: usize,
    pub group: Option<String>,
    pub answer: Option<serde_json::Value>,
    pub check: Option<BuiltinCheck>,
    pub is_unchecked: bool,
    pub occurrence: u64,
    pub is_chat: bool,
    pub prompt_key: String,
    /// A digest of its parts, and of those of the turns before it.
    pub content: String,
    /// A digest of the references up to it, if it has one.
    pub reference: Option<String>,
    /// By column that an arm takes its texts from: a digest of those up to it.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub imported: IndexMap<String, String>,
}

/// One generation, by its indices in the plan.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub model: usize,
    pub conversation: usize,
    pub seed: u64,
    pub arm: usize,
    pub turn: usize,
}

impl StoredPlan {
    pub fn read(run: &Path) -> Result<Option<Self>> {
        read_versioned(&run.join(PLAN))
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        folder.replace(PLAN, |out| Ok(serde_json::to_writer(out, self)?))
    }

    /// The first task of each conversation for each seed and arm. A prompt's arms are neighbours, so that
    /// they can share the model's work.
    pub fn starts(&self, model: usize, shard: Option<Shard>) -> impl Iterator<Item = Task> {
        let settings = &self.manifest.settings;
        let conversations = (0..self.prompts.len())
            .filter(move |&conversation| shard.is_none_or(|shard| shard.has(conversation)));
        let seeds = move |conversation| settings.seeds.iter().map(move |&seed| (conversation, seed));
        let arms = move |(conversation, seed)| {
            (0..settings.arms.len()).map(move |arm| Task { model, conversation, seed, arm, turn: 0 })
        };
        conversations.flat_map(seeds).flat_map(arms)
    }

    /// The task, and those after it in its conversation.
    pub fn onward(&self, task: Task) -> impl Iterator<Item = Task> + use<> {
        (task.turn..self.prompts[task.conversation].len()).map(move |turn| Task { turn, ..task })
    }

    /// Every task, or a shard's, in the order of `generations.jsonl`.
    pub fn tasks(&self, shard: Option<Shard>) -> impl Iterator<Item = Task> {
        (0..self.models.len())
            .flat_map(move |model| self.starts(model, shard))
            .flat_map(|start| self.onward(start))
    }

    fn prompt(&self, task: Task) -> &PromptFacts {
        &self.prompts[task.conversation][task.turn]
    }

    /// Names everything that shapes the task's generation, but the kernels.
    pub fn key(&self, task: Task) -> u128 {
        let model = &self.models[task.model];
        let prompt = self.prompt(task);
        let template = model.template.as_ref().filter(|_| prompt.is_chat);
        let key = digest(&(&model.arms[task.arm], template, &prompt.content, task.seed));
        let column = self.manifest.settings.arms[task.arm].column.as_ref();
        match column.and_then(|column| prompt.imported.get(column)) {
            Some(texts) => digest(&(key, texts)),
            None => key,
        }
    }

    /// A shard on another machine may have other kernels, and its texts still belong to the run.
    pub fn kernels(&self, model: usize) -> &str {
        self.manifest.models[model].provenance.get("kernels").map_or("", String::as_str)
    }

    /// A task for each reference in each model's tokens, with the key that it is stored under.
    pub fn references(&self, shard: Option<Shard>) -> impl Iterator<Item = (Task, u128)> {
        let firsts =
            self.tasks(shard).filter(|task| task.arm == 0 && task.seed == self.manifest.settings.seeds[0]);
        firsts.filter_map(|task| {
            let model = &self.manifest.models[task.model];
            let prompt = self.prompt(task);
            let reference = prompt.reference.as_ref()?;
            let key = digest(&(HUMAN, &model.tokenizer, model.identity(), &prompt.content, reference));
            Some((task, key))
        })
    }

    /// Gives a record the task's names, which may differ from those that it was made under.
    pub fn label(&self, task: Task, record: Record) -> Record {
        let prompt = self.prompt(task).clone();
        Record {
            model: self.manifest.models[task.model].name.clone(),
            arm: self.manifest.settings.arms[task.arm].name.clone(),
            prompt_id: prompt.id,
            prompt_index: task.conversation,
            turn: prompt.turn,
            group: prompt.group,
            answer: prompt.answer,
            check: prompt.check,
            is_unchecked: prompt.is_unchecked,
            seed: task.seed,
            occurrence: prompt.occurrence,
            prompt_key: prompt.prompt_key,
            key: hex(self.key(task)),
            ..record
        }
    }
}
