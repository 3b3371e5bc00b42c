//! Whether a job can run on a model, and the memory to set aside for it.

use crate::error::{Error, Result};
use crate::model::{Capacity, DynModel};
use crate::require;
use crate::search::Job;

#[derive(Clone, Copy, Default)]
pub(super) struct Footprint {
    /// The most tokens that every model of the job can hold.
    pub context: usize,
    /// The most tokens that one of its texts can reach.
    pub longest: usize,
    /// The most bytes of cache that it can come to need.
    pub bytes: usize,
}

impl Footprint {
    /// Fails if the job can never run.
    pub fn of(job: &Job, model: &dyn DynModel, budget: usize) -> Result<Self> {
        let (chain, needs) = (&job.chain, job.chain.needs());
        job.limits.check()?;
        let mut capacities = vec![model.any_capacity()];
        for (index, name) in needs.second_models.iter().enumerate() {
            require!(
                index < chain.second_models.len(),
                "the second model {name} is not loaded; see `Chain::with_second_models`"
            );
            let second = &chain.second_models[index];
            second
                .check_shares(model.any_vocabulary())
                .map_err(|error| error.within(format!("model {name}")))?;
            capacities.push(second.capacity());
        }
        require!(
            !needs.hidden_states || model.any_hidden_size().is_some(),
            "this chain reads hidden states, which this kind of model does not give; use a safetensors model, or transformers:NAME"
        );

        let context = capacities.iter().map(|capacity| capacity.context).min().unwrap_or(0);
        job.prompt.check_fits(context)?;
        let prompt = job.prompt.tokens.len();
        let output = job.limits.max_tokens.saturating_add(chain.lookahead(job.limits.max_tokens));
        let longest = prompt.saturating_add(output).min(context);

        // Hidden states grow as a cache would with pages of one token.
        if let Some(size) = model.any_hidden_size().filter(|_| needs.hidden_states) {
            capacities.push(Capacity { page_bytes: size * size_of::<f32>(), ..Capacity::default() });
        }
        let width = chain.width();
        let bytes_in = |capacity: &Capacity| {
            // Branches share the prompt's whole pages. A rewind holds a page and its copy for a moment.
            let shared = prompt / capacity.page_tokens;
            let own = (longest.div_ceil(capacity.page_tokens) - shared).saturating_add(1);
            own.saturating_mul(width).saturating_add(shared).saturating_mul(capacity.page_bytes)
        };
        let held = needs.held_rows.saturating_mul(model.any_vocabulary().size() * size_of::<f32>());
        let bytes = capacities.iter().map(bytes_in).fold(held, usize::saturating_add);
        if bytes > budget {
            return Err(Error::OverBudget { tokens: longest, width, bytes });
        }
        Ok(Self { context, longest, bytes })
    }
}
