//! Loads a checkpoint, and runs its forward passes over a paged KV cache.

use std::sync::Arc;

use burn_tensor::{Int, Tensor};
use unloop_core::{
    AnyModel, Capacity, Extend, Extended, HiddenState, Model, Provenance, Request, Response, Result, Row,
    Token, Vocabulary, failure,
};
use unloop_kernels::{Kernels, PAGE_TOKENS, Pass};

use crate::architectures::{Architecture, Config, Shape};
use crate::checkpoint::Checkpoint;
use crate::logits_transfer::{LogitsTransfer, to_host};
use crate::origin::Origin;
use crate::pages::{Growth, Pages, Snapshot};
use crate::weights::{Weights, weight_files};
use crate::{memory, tokenizer};

/// Any architecture on any kernels, as a model whose snapshots are pages of one pool.
struct Transformer<K: Kernels> {
    kernels: K,
    architecture: Box<dyn Architecture<K>>,
    shape: Shape,
    pool: K::Pool,
    pages: Pages,
    vocabulary: Arc<Vocabulary>,
    revision: Option<String>,
    origin: Origin,
    spare_bytes: usize,
}

pub fn load<K: LogitsTransfer>(checkpoint: &Arc<Checkpoint>, kernels: K) -> Result<AnyModel> {
    let config = Config::read(checkpoint)?;
    let shape = config.shape();
    let files = weight_files(checkpoint)?;
    let mut all_files = files.clone();
    for name in ["config.json", "generation_config.json", "tokenizer.json"] {
        all_files.extend(checkpoint.optional(name)?);
    }
    let origin = Origin::new(all_files);
    // A GPU holds the weights in its own memory.
    if !K::IS_ASYNCHRONOUS {
        memory::check_fits(kernels.packed_bytes(memory::size_of_files(&files)))?;
    }
    let build = || -> Result<(Box<dyn Architecture<K>>, K::Pool)> {
        let weights = Weights::open(&kernels, &files)?;
        let architecture = config.load(&weights)?;
        Ok((architecture, kernels.pool(shape.layers, shape.heads, weights.element())))
    };
    let (built, vocabulary) =
        rayon::join(|| kernels.run(build), || tokenizer::vocabulary(checkpoint, shape.vocabulary));
    let (architecture, pool) = built?;
    Ok(AnyModel::new(Transformer {
        architecture,
        vocabulary: Arc::new(vocabulary?),
        pool,
        pages: Pages::default(),
        revision: checkpoint.revision().map(str::to_owned),
        kernels,
        shape,
        origin,
        spare_bytes: memory::spare(&[]),
    }))
}

impl<K: LogitsTransfer> Transformer<K> {
    /// Returns the logits of the tokens at `wanted.logits`, and the hidden states of those at `wanted.states`.
    fn run_pass(
        &mut self,
        grown: &[Growth],
        tokens: &[Token],
        wanted: &Wanted,
    ) -> Result<(Vec<Row>, Vec<HiddenState>)> {
        let Self { kernels, architecture, pool, .. } = self;
        let pass = Pass::new(grown.iter().map(|growth| growth.sequence.clone()).collect());
        kernels.run(|| {
            let prepared = kernels.prepare(pool, &pass);
            prepared.map_err(|error| failure!("no memory for the KV cache ({error}); lower --kv-memory"))?;
            kernels.copy_pages(pool, &grown.iter().filter_map(|growth| growth.copy).collect::<Vec<_>>());
            let output = architecture.hidden(kernels, pool, &pass, tokens);
            let states_at = |indices: &[u32]| {
                let mut rows = output.clone();
                if indices.len() < tokens.len() {
                    rows = rows.select(0, Tensor::<_, 1, Int>::from_data(indices, &Default::default()));
                }
                architecture.final_norm(kernels, rows)
            };

            let (mut rows, mut states) = (Vec::new(), Vec::new());
            if !wanted.logits.is_empty() {
                rows = kernels.transfer(architecture.logits(kernels, states_at(&wanted.logits)));
            }
            if !wanted.states.is_empty() {
                let on_device = states_at(&wanted.states);
                kernels.finish()?;
                states = to_host::<K, _>(on_device, |state| state.into());
            }
            Ok((rows, states))
        })
    }
}

/// Indices among the tokens of a pass.
#[derive(Default)]
struct Wanted {
    logits: Vec<u32>,
    states: Vec<u32>,
}

impl<K: LogitsTransfer> Model for Transformer<K> {
    type Snapshot = Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            context: self.shape.context,
            page_tokens: PAGE_TOKENS,
            page_bytes: self.kernels.page_bytes(&self.pool),
            state_bytes: 0,
            cheap_rows: self.kernels.cheap_rows(),
            cache_bytes: self.kernels.most_bytes(&self.pool),
            spare_bytes: self.spare_bytes,
            is_asynchronous: K::IS_ASYNCHRONOUS,
        }
    }

    fn empty(&self) -> Snapshot {
        Snapshot::default()
    }

    fn prefix(&self, of: &Snapshot, len: usize) -> Snapshot {
        of.prefix(len)
    }

    fn extend(&mut self, batch: &[Extend<Snapshot>]) -> Result<Vec<Extended<Snapshot>>> {
        self.extend_by_forward(batch)
    }

    fn forward(&mut self, batch: &[Request<Snapshot>]) -> Result<Vec<Response<Snapshot>>> {
        let mut tokens = Vec::new();
        let mut wanted = Wanted::default();
        for Request { extend, wants_hidden_states } in batch {
            extend.check(extend.snapshot.len(), self.shape.context, &self.vocabulary)?;
            let (start, end) = (tokens.len() as u32, (tokens.len() + extend.tokens.len()) as u32);
            tokens.extend(extend.tokens);
            wanted.logits.extend(end - extend.logits as u32..end);
            if *wants_hidden_states {
                wanted.states.extend(start..end);
            }
        }
        if batch.is_empty() {
            return Ok(Vec::new());
        }

        let grow =
            |Request { extend, .. }: &Request<_>| self.pages.grow(&extend.snapshot, extend.tokens.len());
        let grown: Vec<_> = batch.iter().map(grow).collect();
        let (rows, states) = self.run_pass(&grown, &tokens, &wanted)?;
        let (mut rows, mut states) = (rows.into_iter(), states.into_iter());
        let mut responses = Vec::new();
        for (growth, Request { extend, wants_hidden_states }) in grown.into_iter().zip(batch) {
            let state_count = if *wants_hidden_states { extend.tokens.len() } else { 0 };
            responses.push(Response {
                snapshot: growth.snapshot,
                rows: rows.by_ref().take(extend.logits).collect(),
                hidden_states: states.by_ref().take(state_count).collect(),
            });
        }
        Ok(responses)
    }

    fn hidden_size(&self) -> Option<usize> {
        Some(self.shape.width)
    }

    fn provenance(&self) -> Result<Provenance> {
        let mut provenance = self.origin.provenance(self.kernels.name())?;
        provenance.extend(self.revision.clone().map(|revision| ("revision".to_owned(), revision)));
        Ok(provenance)
    }

    fn bytes_in_use(&self) -> usize {
        self.pages.in_use() * self.capacity().page_bytes
    }
}
