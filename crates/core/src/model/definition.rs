//! The `Model` trait, and what goes into and comes out of a pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{HiddenState, Row, Server};
use crate::error::Result;
use crate::require;
use crate::sampling::Logits;
use crate::text::{Token, Vocabulary};

/// Named facts that identify a model.
pub type Provenance = BTreeMap<String, String>;

/// The arithmetic that a model is asked to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// That of its weights.
    #[default]
    Checkpoint,
    /// 32-bit floats throughout.
    F32,
    /// Weights rounded to 8 bits as they load. It is quicker, and changes texts.
    Int8,
}

/// A request to read more tokens.
#[derive(Clone)]
pub struct Extend<'a, S> {
    /// The cache so far.
    pub snapshot: S,
    /// The tokens that follow it.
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

/// The answer to an [`Extend`].
pub struct Extended<S> {
    /// The cache after the request's tokens.
    pub snapshot: S,
    /// The rows asked for, oldest first.
    pub logits: Vec<Logits>,
}

/// An [`Extend`] that may want more than logits.
pub struct Request<'a, S> {
    /// The tokens to read, and the logits wanted.
    pub extend: Extend<'a, S>,
    /// Whether the hidden state of each of those tokens is wanted too.
    pub wants_hidden_states: bool,
}

/// The answer to a [`Request`].
pub struct Response<S> {
    /// The cache after the request's tokens.
    pub snapshot: S,
    /// The logits asked for, oldest first. A device may still be computing them.
    pub rows: Vec<Row>,
    /// One for each token read, if they were wanted.
    pub hidden_states: Vec<HiddenState>,
}

impl<S> From<Extended<S>> for Response<S> {
    fn from(Extended { snapshot, logits }: Extended<S>) -> Self {
        Self { snapshot, rows: logits.into_iter().map(Row::Host).collect(), hidden_states: Vec::new() }
    }
}

/// What the scheduler plans by.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// The most tokens that a snapshot can hold.
    pub context: usize,
    /// The cache grows by pages of this many tokens.
    pub page_tokens: usize,
    /// The memory that one page takes.
    pub page_bytes: usize,
    /// The memory that a text takes besides, whatever its length, as for a recurrent state.
    pub state_bytes: usize,
    /// A pass of up to this many rows costs about as much as a pass of one.
    pub cheap_rows: usize,
    /// The most bytes of cache that its device can hold.
    pub cache_bytes: usize,
    /// The bytes that the cache gets unless the user says otherwise, judged with the weights in place.
    pub spare_bytes: usize,
    /// Whether its logits stay on a device, so that `forward` returns while the pass is still running.
    pub is_asynchronous: bool,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            context: usize::MAX,
            page_tokens: 1,
            page_bytes: 0,
            state_bytes: 0,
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

    /// What its tokens mean.
    fn vocabulary(&self) -> &Arc<Vocabulary>;

    /// Its limits and costs.
    fn capacity(&self) -> Capacity;

    /// The snapshot of no tokens.
    fn empty(&self) -> Self::Snapshot;

    /// The snapshot of the first `len` tokens of another.
    fn prefix(&self, of: &Self::Snapshot, len: usize) -> Self::Snapshot;

    /// One pass, with one result for each request.
    fn extend(&mut self, batch: &[Extend<Self::Snapshot>]) -> Result<Vec<Extended<Self::Snapshot>>>;

    /// The pass that the scheduler runs. Write it for a model that gives hidden states, or that leaves its
    /// logits on a device, and then write `extend` as a call of `extend_by_forward`.
    fn forward(&mut self, batch: &[Request<Self::Snapshot>]) -> Result<Vec<Response<Self::Snapshot>>> {
        let batch: Vec<_> = batch.iter().map(|request| request.extend.clone()).collect();
        Ok(self.extend(&batch)?.into_iter().map(Response::from).collect())
    }

    /// Runs `forward`, and waits for all its logits.
    fn extend_by_forward(
        &mut self,
        batch: &[Extend<Self::Snapshot>],
    ) -> Result<Vec<Extended<Self::Snapshot>>> {
        let request = |extend| Request { extend, wants_hidden_states: false };
        let responses = self.forward(&batch.iter().cloned().map(request).collect::<Vec<_>>())?;
        let rows: Vec<Row> = responses.iter().flat_map(|response| response.rows.clone()).collect();
        let mut fetched = Row::fetch_all(&rows)?.into_iter();
        let extended = |Response { snapshot, rows, .. }| Extended {
            snapshot,
            logits: fetched.by_ref().take(rows.len()).collect(),
        };
        Ok(responses.into_iter().map(extended).collect())
    }

    /// How many numbers a hidden state has, if `forward` can give them.
    fn hidden_size(&self) -> Option<usize> {
        None
    }

    /// The server that draws its tokens, for a [`ServerModel`](crate::ServerModel).
    fn server(&self) -> Option<Arc<dyn Server>> {
        None
    }

    /// Facts that identify the weights and the arithmetic. A run records them, and reuses a generation
    /// only while they stay the same.
    fn provenance(&self) -> Result<Provenance> {
        Ok(Provenance::new())
    }

    /// Hears the most bytes that the scheduler's snapshots will hold, for a cache that sets memory aside.
    fn limit_cache(&mut self, _bytes: usize) {}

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
        for (len, row) in (len + 1 - logits..).zip(extended.logits) {
            visit(len, row);
        }
        snapshot = extended.snapshot;
    }
    Ok(())
}
