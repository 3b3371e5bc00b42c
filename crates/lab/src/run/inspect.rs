//! Tries an experiment's arms and prompts on each of its models, so that a mistake shows before any text is made.

use std::sync::Arc;

use unloop_core::{AnyModel, Batching, Chain, Job, Model, Prompt, Result, Scheduler, Vocabulary, failure};

use crate::dataset::{Asked, Step, Thread};
use crate::experiment::{Arm, ModelName};
use crate::judge::Passage;
use crate::store::ModelFacts;
use crate::{Experiment, Host, identity};

pub struct ModelPlan {
    pub facts: ModelFacts,
    pub vocabulary: Arc<Vocabulary>,
    pub context: usize,
    /// One for each arm.
    pub chains: Vec<Arc<Chain>>,
    /// The tokens of all its prompts, outputs aside.
    pub prompt_tokens: usize,
}

/// What can be known of a model without its weights.
pub struct Outline {
    vocabulary: Arc<Vocabulary>,
    context: usize,
    chains: Vec<Arc<Chain>>,
    prompt_tokens: usize,
    longest_prompt: Arc<Prompt>,
}

pub struct Inspector<'a> {
    pub host: &'a dyn Host,
    pub experiment: &'a Experiment,
    pub arms: &'a [Arm],
    /// Those that this run is to answer.
    pub threads: Vec<&'a Thread>,
    pub is_chat: bool,
}

impl Inspector<'_> {
    fn each_prompt(&self, model: &ModelName, mut check: impl FnMut(Asked) -> Result<()>) -> Result<()> {
        for thread in &self.threads {
            for (index, Step { line, id, .. }) in thread.steps.iter().enumerate() {
                let place = || {
                    format!(
                        "{}: line {line}: prompt `{id}`, for {}",
                        self.experiment.prompts.file, model.name
                    )
                };
                check(thread.ask(index, &[])).map_err(|error| error.within(place()))?;
            }
        }
        Ok(())
    }

    pub fn outline(&self, name: &ModelName) -> Result<Outline> {
        let (vocabulary, context) = self.host.outline(&name.location)?;
        let chain =
            |arm: &Arm| arm.recipe.build(&vocabulary).map(Arc::new).map_err(|error| error.within(&arm.place));
        let chains = self.arms.iter().map(chain).collect::<Result<_>>()?;
        let (mut prompt_tokens, mut longest_prompt) = (0, Prompt::default());
        self.each_prompt(name, |asked| {
            let prompt = asked.encode(&vocabulary, &self.experiment.prompts.template_args)?;
            prompt.check_fits(context)?;
            prompt_tokens += prompt.tokens.len();
            if prompt.tokens.len() > longest_prompt.tokens.len() {
                longest_prompt = prompt;
            }
            Ok(())
        })?;
        Ok(Outline { vocabulary, context, chains, prompt_tokens, longest_prompt: Arc::new(longest_prompt) })
    }

    pub fn identify(
        &self,
        name: &ModelName,
        model: &mut AnyModel,
        outline: Outline,
        batching: Batching,
    ) -> Result<ModelPlan> {
        let Outline { vocabulary, context, chains, prompt_tokens, longest_prompt } = outline;
        // Prompts are rendered by the outline's template, so that is the one to name.
        let chat = self.is_chat.then_some((&*vocabulary, &self.experiment.prompts.template_args));
        let facts = identity::of_model(&name.name, model, chat)?;
        if facts.tokenizer != identity::of_vocabulary(&vocabulary) {
            return Err(failure!("the files of {} changed during the run; run again", name.name));
        }
        let scheduler = Scheduler::<_, ()>::new(model, batching);
        for chain in &chains {
            scheduler.measure(&Job::new(
                longest_prompt.clone(),
                chain.clone(),
                self.experiment.limits.clone(),
            ))?;
        }
        Ok(ModelPlan { facts, vocabulary, context, chains, prompt_tokens })
    }

    pub fn judge(&self, name: &ModelName) -> Result<ModelFacts> {
        let (model, arguments) = (
            self.host.load(&name.location, self.experiment.precision)?,
            &self.experiment.prompts.template_args,
        );
        if self.is_chat {
            self.each_prompt(name, |asked| {
                let passage = Passage { messages: asked.messages.as_deref(), prompt: &asked.text, text: "" };
                passage.encode(model.vocabulary(), arguments).map(drop)
            })?;
        }
        identity::of_model(&name.name, &model, self.is_chat.then_some((model.vocabulary(), arguments)))
    }
}
