use std::sync::Arc;

use burn::tensor::{Int, Tensor};
use unloop_core::{
    Capacity, Extend, Extended, Logits, Model, Provenance, Result, Token, Vocabulary, failure,
};
use unloop_kernels::{Kernels, PAGE_TOKENS, Pass};

use crate::architectures::{Architecture, Shape};
use crate::delivery::Delivery;
use crate::origin::Origin;
use crate::pages::{Growth, Pages, Snapshot};

/// Any architecture on any kernels, as a model whose snapshots are pages of one pool.
pub struct Transformer<K: Kernels> {
    pub kernels: K,
    pub architecture: Box<dyn Architecture<K>>,
    pub shape: Shape,
    pub pool: K::Pool,
    pub pages: Pages,
    pub vocabulary: Arc<Vocabulary>,
    pub revision: Option<String>,
    pub origin: Origin,
    pub spare_bytes: usize,
}

impl<K: Delivery> Transformer<K> {
    /// Runs a pass, and returns the logits for the `wanted` rows of it.
    fn forward(&mut self, grown: &[Growth], tokens: &[Token], wanted: &[u32]) -> Result<Vec<Logits>> {
        let Self { kernels, architecture, pool, .. } = self;
        let pass = Pass::new(grown.iter().map(|growth| growth.sequence.clone()).collect());
        kernels.run(|| {
            let prepared = kernels.prepare(pool, &pass);
            prepared.map_err(|error| failure!("no memory for the KV cache ({error}); lower --kv-memory"))?;
            grown
                .iter()
                .filter_map(|growth| growth.copy)
                .for_each(|(from, to)| kernels.copy_page(pool, from, to));
            let mut hidden = architecture.hidden(kernels, pool, &pass, tokens);
            if wanted.is_empty() {
                return Ok(Vec::new());
            }
            if wanted.len() < tokens.len() {
                hidden = hidden.select(0, Tensor::<_, 1, Int>::from_data(wanted, &Default::default()));
            }
            Ok(kernels.deliver(architecture.logits(kernels, hidden)))
        })
    }
}

impl<K: Delivery> Model for Transformer<K> {
    type Snapshot = Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        Capacity {
            context: self.shape.context,
            page_tokens: PAGE_TOKENS,
            page_bytes: self.kernels.page_bytes(&self.pool),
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
        let (mut tokens, mut wanted) = (Vec::new(), Vec::new());
        for request in batch {
            request.check(request.snapshot.len(), self.shape.context, &self.vocabulary)?;
            tokens.extend(request.tokens);
            wanted.extend((tokens.len() - request.logits..tokens.len()).map(|row| row as u32));
        }
        if batch.is_empty() {
            return Ok(Vec::new());
        }

        let grown: Vec<_> =
            batch.iter().map(|request| self.pages.grow(&request.snapshot, request.tokens.len())).collect();
        let mut logits = self.forward(&grown, &tokens, &wanted)?.into_iter();
        let results = grown.into_iter().zip(batch);
        Ok(results
            .map(|(growth, request)| Extended {
                snapshot: growth.snapshot,
                logits: logits.by_ref().take(request.logits).collect(),
            })
            .collect())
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
