//! `unloop.generate`: texts for a list of prompts, with no run folder.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use unloop_core::{Cache, Finish, Finished, Job, Limits, Message, Model as _, Prompt, Result};
use unloop_core::{Scheduler, SecondModel, Token, Vocabulary, mistake};
use unloop_lab::dataset::PromptText;
use unloop_lab::{Eos, Host, Record};
use unloop_strategies::{Recipe, Spec};

use crate::errors::{detached, from_json};
use crate::host::{Engine, PythonHost};
use crate::model::Model;

#[derive(Deserialize)]
struct Request {
    prompts: Vec<GivenPrompt>,
    strategies: Vec<toml::Value>,
    seeds: Vec<u64>,
    max_tokens: usize,
    max_draws: Option<usize>,
    eos: Eos,
    stop: Vec<String>,
    trace: bool,
    template_args: Map<String, Value>,
    engine: Engine,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a prompt is text, a list of token ids, or a list of messages with `role` and `content`"
)]
enum GivenPrompt {
    Text(String),
    Tokens(Vec<Token>),
    Chat(Vec<Message>),
}

pub fn recipe(strategies: &[toml::Value]) -> Result<Recipe> {
    Recipe::new(strategies.iter().map(Spec::from_toml).collect::<Result<_>>()?, Path::new(""), &[])
}

/// Checks a chain without a model, and says whether it chooses how the token is taken.
#[pyfunction]
pub fn chooses_token(py: Python, strategies: &str) -> PyResult<bool> {
    detached(py, || recipe(&from_json::<Vec<_>>(strategies)?)?.chooses_token())
}

/// Adds each text to `finished` as its index and its JSON, so that an interruption loses none.
#[pyfunction]
pub fn generate(model: &Model, request: &str, reporter: Py<PyAny>, finished: Bound<PyAny>) -> PyResult<()> {
    let mut texts = Vec::new();
    let outcome = detached(finished.py(), || {
        from_json::<Request>(request)?.run(
            model,
            &PythonHost::new(&reporter, model.options.device),
            &mut texts,
        )
    });
    finished.call_method1("extend", (texts,))?;
    outcome
}

impl Request {
    fn run(&self, model: &Model, host: &dyn Host, texts: &mut Vec<(usize, String)>) -> Result<()> {
        let mut loaded = model.lock();
        let vocabulary = loaded.vocabulary().clone();
        let load = |name: &str| host.load(name, model.options.precision).map(SecondModel::new);
        let chain = Arc::new(recipe(&self.strategies)?.build(&vocabulary)?.with_second_models(load)?);
        let mut scheduler = Scheduler::new(&mut *loaded, self.engine.batching());

        let mut jobs = Vec::new();
        let mut counts: HashMap<Vec<Token>, u64> = HashMap::default();
        for (index, given) in self.prompts.iter().enumerate() {
            let place = |error: unloop_core::Error| error.within(format!("prompts[{index}]"));
            let (text, prompt) = self.encode(given, &vocabulary).map_err(place)?;
            let count = counts.entry(prompt.tokens.clone()).or_default();
            let occurrence = *count;
            *count += 1;
            let job = Job { occurrence, trace: self.trace, ..Job::new(prompt, chain.clone(), self.limits()) };
            scheduler.check(&job).map_err(place)?;
            jobs.extend(self.seeds.iter().map(|&seed| (text.clone(), Job { seed, ..job.clone() })));
        }

        let progress_per_text = self.max_tokens.saturating_add(1) as u64;
        let mut waiting = jobs.iter().enumerate();
        while texts.len() < jobs.len() {
            while !scheduler.is_full()
                && let Some((index, (_, job))) = waiting.next()
            {
                scheduler.submit(index, job.clone(), Cache::default());
            }
            let finished = scheduler.step();
            let carry_on = host.carry_on();
            for Finished { tag: index, generation, .. } in finished {
                if carry_on.is_ok() || generation.finish != Finish::Error {
                    let (prompt, job) = &jobs[index];
                    let record =
                        Record::new(&vocabulary, prompt.text.clone(), job.prompt.tokens.clone(), generation);
                    let record = Record { seed: job.seed, messages: prompt.messages.clone(), ..record };
                    texts.push((index, with_pieces(&record).to_string()));
                }
            }
            carry_on?;
            let in_flight: usize = scheduler.progress().map(|(_, progress)| progress.tokens).sum();
            let done = progress_per_text.saturating_mul(texts.len() as u64);
            let total = progress_per_text.saturating_mul(jobs.len() as u64);
            host.progress(&model.name, done.saturating_add(in_flight as u64), total);
        }
        Ok(())
    }

    fn limits(&self) -> Limits {
        let usual = Limits::new(self.max_tokens);
        Limits {
            max_draws: self.max_draws.unwrap_or(usual.max_draws),
            stop: self.stop.clone(),
            ban_eos: self.eos == Eos::Ban,
            ..usual
        }
    }

    fn encode(&self, given: &GivenPrompt, vocabulary: &Vocabulary) -> Result<(PromptText, Prompt)> {
        let (text, messages) = match given {
            GivenPrompt::Text(text) => (text.clone(), None),
            GivenPrompt::Tokens(tokens) => {
                let prompt = Prompt::from_tokens(vocabulary, tokens.clone())?;
                let text = String::from_utf8_lossy(&vocabulary.decode(tokens)).into_owned();
                return Ok((PromptText { text, ..PromptText::default() }, prompt));
            }
            GivenPrompt::Chat(messages) => match &messages[..] {
                [earlier @ .., last] if last.role == "user" => (last.content.clone(), Some(earlier.to_vec())),
                _ => return Err(mistake!("a chat must end with the user's message")),
            },
        };
        let text = PromptText { text, messages, ..PromptText::default() };
        let prompt = text.encode(vocabulary, &self.template_args)?;
        Ok((text, prompt))
    }
}

/// The record, and its text in order as `[text, by]`, where `by` names the strategy that discarded it, if any did.
fn with_pieces(record: &Record) -> Value {
    let text = &record.generation.text;
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, rewind) in record.cuts() {
        pieces.extend([(&text[start..at], None), (&rewind.discarded, Some(&rewind.by))]);
        start = at;
    }
    pieces.push((&text[start..], None));
    let mut shown = json!(record);
    shown["pieces"] = json!(pieces);
    shown
}
