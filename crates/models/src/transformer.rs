use std::path::PathBuf;
use std::sync::Arc;

use burn::tensor::{Int, Tensor};
use rayon::prelude::*;
use unloop_core::{
    Capacity, Extend, Extended, Logits, Model, Provenance, Result, Vocabulary, failure, require,
};
use unloop_kernels::{Kernels, MappedFile, PAGE_TOKENS, Pass};
use xxhash_rust::xxh3::xxh3_128;

use crate::architectures::{Architecture, Shape};
use crate::pages::{Pages, Snapshot};

/// Any architecture on any kernels, as a model whose snapshots are pages of one pool.
pub struct Transformer<K: Kernels> {
    pub kernels: K,
    pub architecture: Box<dyn Architecture<K>>,
    pub shape: Shape,
    pub pool: K::Pool,
    pub pages: Pages,
    pub vocabulary: Arc<Vocabulary>,
    pub revision: Option<String>,
    /// The files that decide its logits.
    pub files: Vec<PathBuf>,
}

impl<K: Kernels> Transformer<K> {
    /// Runs the pass, and returns the logits for the given rows of it.
    fn forward(&mut self, pass: &Pass, tokens: &[u32], wanted: &[u32]) -> Vec<Logits> {
        let mut hidden = self.architecture.hidden(&self.kernels, &mut self.pool, pass, tokens);
        if wanted.is_empty() {
            return Vec::new();
        }
        if wanted.len() < tokens.len() {
            hidden = hidden.select(0, Tensor::<_, 1, Int>::from_data(wanted, &Default::default()));
        }
        let logits = self.architecture.logits(&self.kernels, hidden).into_data().convert::<f32>();
        logits
            .as_slice()
            .expect("they were just made f32")
            .par_chunks(self.shape.vocabulary)
            .map(Logits::from)
            .collect()
    }
}

impl<K: Kernels> Model for Transformer<K> {
    type Snapshot = Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        // Up to about one tile of rows, a pass waits on memory rather than on arithmetic.
        let page_bytes = self.kernels.page_bytes(&self.pool);
        Capacity { context: self.shape.context, page_tokens: PAGE_TOKENS, page_bytes, cheap_rows: 6 }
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
            let (len, context) = (request.snapshot.len() + request.tokens.len(), self.shape.context);
            require!(len <= context, "{len} tokens do not fit the model's context of {context}");
            require!(
                request.tokens.len() >= request.logits.max(1),
                "a request needs a token, and one for each row of logits"
            );
            self.vocabulary.check(request.tokens)?;
            tokens.extend(request.tokens);
            wanted.extend((tokens.len() - request.logits..tokens.len()).map(|row| row as u32));
        }
        if batch.is_empty() {
            return Ok(Vec::new());
        }

        let grown: Vec<_> =
            batch.iter().map(|request| self.pages.grow(&request.snapshot, request.tokens.len())).collect();
        let pass = Pass::new(grown.iter().map(|growth| growth.sequence.clone()).collect());
        let reserved = self.kernels.reserve(&mut self.pool, pass.pages_needed());
        reserved.map_err(|error| failure!("no memory for the KV cache ({error}); lower --kv-memory"))?;
        for (from, to) in grown.iter().filter_map(|growth| growth.copy) {
            self.kernels.copy_page(&mut self.pool, from, to);
        }

        // On one of the pool's threads, a pass's many short parallel steps need no hand-over.
        let mut logits = rayon::scope(|_| self.forward(&pass, &tokens, &wanted)).into_iter();
        let results = grown.into_iter().zip(batch);
        Ok(results
            .map(|(growth, request)| Extended {
                snapshot: growth.snapshot,
                logits: logits.by_ref().take(request.logits).collect(),
            })
            .collect())
    }

    fn provenance(&self) -> Result<Provenance> {
        let mut digests = Vec::new();
        for path in &self.files {
            let file = MappedFile::open(path)
                .map_err(|error| failure!("cannot read {}: {error}", path.display()))?;
            for stretch in file.bytes().chunks(64 << 20) {
                digests.par_extend(
                    stretch.par_chunks(4 << 20).flat_map_iter(|chunk| xxh3_128(chunk).to_le_bytes()),
                );
                file.release();
            }
        }
        let facts = [
            ("digest", Some(format!("{:032x}", xxh3_128(&digests)))),
            ("kernels", Some(self.kernels.name())),
            ("revision", self.revision.clone()),
        ];
        Ok(facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
    }

    fn bytes_in_use(&self) -> usize {
        self.pages.in_use() * self.capacity().page_bytes
    }
}
