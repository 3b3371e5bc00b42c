//! Tries an experiment's arms and prompts on each of its models, so that a mistake shows before any text is made.

use std::sync::Arc;

use unloop_core::{
    AnyModel, Batching, Chain, Job, Model, Prompt, Result, Scheduler, Vocabulary, failure, require,
};

use super::second_models::SecondModels;
use crate::dataset::{Conversation, PromptText, Turn};
use crate::embedder;
use crate::experiment::{Arm, Experiment};
use crate::host::Host;
use crate::identity;
use crate::judge::Passage;
use crate::model_name::ModelName;
use crate::store::ModelFacts;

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
    pub conversations: Vec<&'a Conversation>,
    pub is_chat: bool,
}

impl Inspector<'_> {
    fn each_prompt(&self, model: &ModelName, mut check: impl FnMut(PromptText) -> Result<()>) -> Result<()> {
        for conversation in &self.conversations {
            for (index, Turn { line, id, .. }) in conversation.turns.iter().enumerate() {
                let place = || {
                    format!(
                        "{}: line {line}: prompt `{id}`, for {}",
                        self.experiment.prompts.file, model.name
                    )
                };
                check(conversation.ask(index, &[])).map_err(|error| error.within(place()))?;
            }
        }
        Ok(())
    }

    pub fn outline(&self, name: &ModelName, second_models: &mut SecondModels) -> Result<Outline> {
        let (vocabulary, context) = self.host.outline(&name.location)?;
        let chain = |arm: &Arm| {
            let chain = arm.recipe.build(&vocabulary).and_then(|chain| second_models.supply(chain));
            chain.map(Arc::new).map_err(|error| error.within(&arm.place))
        };
        let chains = self.arms.iter().map(chain).collect::<Result<_>>()?;
        let mut prompt_tokens = 0;
        let mut longest_prompt = Prompt::default();
        self.each_prompt(name, |prompt_text| {
            let prompt = prompt_text.encode(&vocabulary, &self.experiment.prompts.template_args)?;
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
        let scheduler = Scheduler::<()>::new(model, batching);
        for (chain, arm) in chains.iter().zip(self.arms) {
            let job = Job::new(longest_prompt.clone(), chain.clone(), self.experiment.limits.clone());
            scheduler.check(&job).map_err(|error| error.within(&arm.place))?;
        }
        Ok(ModelPlan { facts, vocabulary, context, chains, prompt_tokens })
    }

    pub fn embedder(&self, name: &ModelName) -> Result<ModelFacts> {
        let model = embedder::load(self.host, &name.location, self.experiment.precision)?;
        identity::of_model(&name.name, &model, None)
    }

    pub fn judge(&self, name: &ModelName) -> Result<ModelFacts> {
        let model = self.host.load(&name.location, self.experiment.precision)?;
        require!(
            model.server().is_none(),
            "a server cannot be the judge, as it scores no given text; use a local model"
        );
        let arguments = &self.experiment.prompts.template_args;
        if self.is_chat {
            self.each_prompt(name, |prompt_text| {
                let passage = Passage {
                    messages: prompt_text.messages.as_deref(),
                    prompt: &prompt_text.text,
                    text: "",
                };
                passage.encode(model.vocabulary(), arguments).map(drop)
            })?;
        }
        identity::of_model(&name.name, &model, self.is_chat.then_some((model.vocabulary(), arguments)))
    }
}
