use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Logits, Result, Token, Vocabulary, require};

pub type Provenance = BTreeMap<String, String>;

/// The arithmetic that a model is asked to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// That of its weights.
    #[default]
    Checkpoint,
    F32,
}

/// A request to read more tokens.
pub struct Extend<'a, S> {
    pub snapshot: S,
    pub tokens: &'a [Token],
    /// After how many of the last tokens the logits are wanted.
    pub logits: usize,
}

impl<S> Extend<'_, S> {
    /// Refuses what no model could answer. `past` is the length of the snapshot.
    pub fn check(&self, past: usize, context: usize, vocabulary: &Vocabulary) -> Result<()> {
        let len = past + self.tokens.len();
        require!(len <= context, "{len} tokens do not fit the model's context of {context}");
        require!(
            self.tokens.len() >= self.logits.max(1),
            "a request needs a token, and one for each row of logits"
        );
        vocabulary.check(self.tokens)
    }
}

impl Extend<'_, Vec<Token>> {
    /// Answers for a model that keeps no cache, whose snapshot is just the tokens so far.
    pub fn by_rereading(
        &self,
        logits_after: impl Fn(&[Token]) -> Result<Logits>,
    ) -> Result<Extended<Vec<Token>>> {
        let snapshot = [&self.snapshot, self.tokens].concat();
        let lengths = snapshot.len() + 1 - self.logits..=snapshot.len();
        let logits = lengths.map(|len| logits_after(&snapshot[..len])).collect::<Result<_>>()?;
        Ok(Extended { snapshot, logits })
    }
}

pub struct Extended<S> {
    pub snapshot: S,
    pub logits: Vec<Logits>,
}

/// What the scheduler plans by.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// The most tokens that a snapshot can hold.
    pub context: usize,
    /// The cache grows by pages of this many tokens.
    pub page_tokens: usize,
    pub page_bytes: usize,
    /// A pass of up to this many rows costs about as much as a pass of one.
    pub cheap_rows: usize,
    /// The most bytes of cache that its device can hold.
    pub cache_bytes: usize,
    /// The bytes that the cache gets unless the user says otherwise, judged with the weights in place.
    pub spare_bytes: usize,
    /// Whether its logits stay on a device, so that `extend` returns while the pass is still running.
    pub is_asynchronous: bool,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            context: usize::MAX,
            page_tokens: 1,
            page_bytes: 0,
            cheap_rows: 1,
            cache_bytes: usize::MAX,
            spare_bytes: usize::MAX,
            is_asynchronous: false,
        }
    }
}

/// A language model whose KV cache is a value. Nothing is ever undone: to rewind is to take a
/// prefix of a snapshot, and to fork is to clone one.
pub trait Model: Send + 'static {
    /// The cache after some tokens: immutable, and cheap to clone.
    type Snapshot: Clone + Send + Sync + 'static;

    fn vocabulary(&self) -> &Arc<Vocabulary>;

    fn capacity(&self) -> Capacity;

    /// The snapshot of no tokens.
    fn empty(&self) -> Self::Snapshot;

    /// The snapshot of the first `len` tokens of another.
    fn prefix(&self, of: &Self::Snapshot, len: usize) -> Self::Snapshot;

    /// One pass, with one result for each request.
    fn extend(&mut self, batch: &[Extend<Self::Snapshot>]) -> Result<Vec<Extended<Self::Snapshot>>>;

    /// Facts that identify the weights and the arithmetic. A run records them, and reuses a generation
    /// only while they stay the same.
    fn provenance(&self) -> Result<Provenance> {
        Ok(Provenance::new())
    }

    /// The bytes that living snapshots hold.
    fn bytes_in_use(&self) -> usize {
        0
    }
}

/// Reads `tokens`, and visits the logits after each prefix of `from` tokens or more, with its length.
pub fn read_logits<M: Model>(
    model: &mut M,
    tokens: &[Token],
    from: usize,
    mut visit: impl FnMut(usize, Logits),
) -> Result<()> {
    const CHUNK: usize = 256;
    let (mut snapshot, mut len) = (model.empty(), 0);
    for tokens in tokens.chunks(CHUNK) {
        len += tokens.len();
        let logits = (len + 1).saturating_sub(from).min(tokens.len());
        let extended = model.extend(&[Extend { snapshot, tokens, logits }])?.remove(0);
        (len + 1 - logits..).zip(extended.logits).for_each(|(len, row)| visit(len, row));
        snapshot = extended.snapshot;
    }
    Ok(())
}
