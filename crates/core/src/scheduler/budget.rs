//! Whether a job can run on a model, and the memory that it takes as it grows.

use crate::error::{Error, Result};
use crate::model::{Capacity, DynModel};
use crate::require;
use crate::search::Job;

#[derive(Clone, Default)]
pub(super) struct Footprint {
    /// The most tokens that every model of the job can hold.
    pub context: usize,
    /// The most tokens that one of its texts can reach.
    pub longest: usize,
    /// How many tokens its texts hold only once between them: the prompt's. After a preemption
    /// it counts none, as a branch that is at rest then reads its own prompt later.
    pub shared: usize,
    /// How many texts it grows at once.
    width: usize,
    caches: Vec<Capacity>,
    held_bytes: usize,
}

impl Footprint {
    /// Fails if the job can never run.
    pub fn of(job: &Job, model: &dyn DynModel, budget: usize) -> Result<Self> {
        let (chain, needs) = (&job.chain, job.chain.needs());
        job.limits.check()?;
        let mut caches = vec![model.any_capacity()];
        for (index, name) in needs.second_models.iter().enumerate() {
            require!(
                index < chain.second_models.len(),
                "the second model {name} is not loaded; see `Chain::with_second_models`"
            );
            let second = &chain.second_models[index];
            second
                .check_shares(model.any_vocabulary())
                .map_err(|error| error.within(format!("model {name}")))?;
            caches.push(second.capacity());
        }
        if needs.hidden_states && model.any_server().is_some() {
            return Err(Error::Unservable("it reads hidden states; use a local model".to_owned()));
        }
        require!(
            !needs.hidden_states || model.any_hidden_size().is_some(),
            "this chain reads hidden states, which this kind of model does not give; use a safetensors model, or transformers:NAME"
        );
        require!(
            !job.trace || model.any_server().is_none(),
            "`trace` records entropies, which a server does not give; leave it out"
        );

        let context = caches.iter().map(|capacity| capacity.context).min().unwrap_or(0);
        job.prompt.check_fits(context)?;
        let prompt = job.prompt.tokens.len();
        let output = job.limits.max_tokens.saturating_add(chain.lookahead(job.limits.max_tokens));
        let longest = prompt.saturating_add(output).min(context);

        // Hidden states grow as a cache would with pages of one token.
        if let Some(size) = model.any_hidden_size().filter(|_| needs.hidden_states) {
            caches.push(Capacity { page_bytes: size * size_of::<f32>(), ..Capacity::default() });
        }
        let held_bytes = needs.held_rows.saturating_mul(model.any_vocabulary().size() * size_of::<f32>());
        let footprint = Self { context, longest, shared: prompt, width: chain.width(), caches, held_bytes };
        let bytes = footprint.bytes_at(longest);
        if bytes > budget {
            return Err(Error::OverBudget { tokens: longest, width: chain.width(), bytes });
        }
        Ok(footprint)
    }

    /// The most bytes that it needs while none of its texts has more than `len` tokens.
    pub fn bytes_at(&self, len: usize) -> usize {
        let len = len.clamp(self.shared, self.longest);
        let bytes_in = |capacity: &Capacity| {
            // Only whole pages are shared. A rewind holds a page and its copy for a moment.
            let shared = self.shared / capacity.page_tokens;
            let own = (len.div_ceil(capacity.page_tokens) - shared).saturating_add(1);
            let pages = own.saturating_mul(self.width).saturating_add(shared);
            pages
                .saturating_mul(capacity.page_bytes)
                .saturating_add(capacity.state_bytes.saturating_mul(self.width))
        };
        self.caches.iter().map(bytes_in).fold(self.held_bytes, usize::saturating_add)
    }
}
