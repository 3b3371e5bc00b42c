//! A model on a cache that holds numbered sequences and changes them in place, as llama.cpp's and transformers' do.
//!
//! Such a back end implements [`SequenceCache`]. [`SequenceModel`] then makes snapshots, forks and rewinds of it.

mod pool;

use std::sync::Arc;

use unloop_core::{Capacity, Extend, Extended, HiddenState, Logits, Model, Provenance};
use unloop_core::{Request, Response, Result, Row, Token, Vocabulary};

use self::pool::{STATES_PER_SEQUENCE, SequencePool, TextToRead};

/// More tokens for one sequence.
pub struct Reading<'a> {
    /// The sequence.
    pub id: usize,
    /// All its tokens, once these have been read.
    pub tokens: &'a [Token],
    /// How many of those it holds already.
    pub held: usize,
    /// After how many of the last tokens the logits are wanted.
    pub logits: usize,
    /// For how many of the last tokens the hidden states are wanted.
    pub hidden_states: usize,
}

/// What a [`Reading`] asked for, oldest first.
#[derive(Clone, Default)]
pub struct Read {
    /// The rows of logits.
    pub logits: Vec<Logits>,
    /// The hidden states.
    pub hidden_states: Vec<HiddenState>,
}

/// How much a cache must hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    /// Ids run from 0 up to this.
    pub sequences: usize,
    /// Over all sequences.
    pub tokens: usize,
}

/// What a back end can do to its sequences.
pub trait SequenceCache: Send + 'static {
    /// The part of a sequence's state that cannot be cut back: a recurrent state, or a sliding window.
    type Checkpoint: Send + Sync;

    /// The most sequences that it can hold.
    const MOST_SEQUENCES: usize;

    /// Makes room, and may take `spare_bytes` more while it does. Returns whether it still holds the sequences that it did.
    fn grow(&mut self, room: Room, spare_bytes: usize) -> Result<bool>;

    /// Drops every sequence, after a failure that may have left them in any state.
    fn clear(&mut self);

    /// Makes the empty sequence `to` a copy of `from`.
    fn copy(&mut self, from: usize, to: usize) -> Result<()>;

    /// Shortens a sequence to `len` tokens, and returns whether it could. It always can to 0.
    fn cut(&mut self, id: usize, len: usize) -> Result<bool>;

    /// Saves a sequence's state, unless [`Self::cut`] could get back to it unaided.
    fn checkpoint(&mut self, id: usize) -> Result<Option<Self::Checkpoint>>;

    /// Shortens a sequence to the `len` tokens that it had at a checkpoint, and returns whether it could.
    fn restore(&mut self, id: usize, checkpoint: &Self::Checkpoint, len: usize) -> Result<bool>;

    /// One pass, with a result for each reading.
    fn read(&mut self, readings: &[Reading]) -> Result<Vec<Read>>;

    /// As [`Model::hidden_size`].
    fn hidden_size(&self) -> Option<usize>;

    /// As [`Model::provenance`].
    fn provenance(&self) -> Result<Provenance>;
}

/// A snapshot is only its tokens. The cache serves what it holds of them, and the rest is read again.
#[derive(Clone, Default)]
pub struct Snapshot {
    tokens: Arc<Vec<Token>>,
    len: usize,
}

/// A [`SequenceCache`] as a [`Model`].
pub struct SequenceModel<C: SequenceCache> {
    vocabulary: Arc<Vocabulary>,
    capacity: Capacity,
    pool: SequencePool<C>,
}

impl<C: SequenceCache> SequenceModel<C> {
    /// A page of the `capacity` must be one token, and its `state_bytes` those of one checkpoint.
    pub fn new(cache: C, vocabulary: Arc<Vocabulary>, mut capacity: Capacity) -> Self {
        capacity.state_bytes *= STATES_PER_SEQUENCE;
        Self { vocabulary, capacity, pool: SequencePool::new(cache, capacity) }
    }

    fn text_of(&self, Request { extend, wants_hidden_states }: &Request<Snapshot>) -> Result<TextToRead> {
        let Snapshot { tokens, len } = &extend.snapshot;
        extend.check(*len, self.capacity.context, &self.vocabulary)?;
        Ok(TextToRead {
            tokens: Arc::new([&tokens[..*len], extend.tokens].concat()),
            logits: extend.logits,
            hidden_states: if *wants_hidden_states { extend.tokens.len() } else { 0 },
        })
    }
}

impl<C: SequenceCache> Model for SequenceModel<C> {
    type Snapshot = Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn empty(&self) -> Snapshot {
        Snapshot::default()
    }

    fn prefix(&self, of: &Snapshot, len: usize) -> Snapshot {
        Snapshot { tokens: of.tokens.clone(), len }
    }

    fn extend(&mut self, batch: &[Extend<Snapshot>]) -> Result<Vec<Extended<Snapshot>>> {
        self.extend_by_forward(batch)
    }

    fn forward(&mut self, batch: &[Request<Snapshot>]) -> Result<Vec<Response<Snapshot>>> {
        let texts: Vec<TextToRead> =
            batch.iter().map(|request| self.text_of(request)).collect::<Result<_>>()?;
        let mut responses = Vec::new();
        for texts in texts.chunks(C::MOST_SEQUENCES) {
            let response = |(text, read): (&TextToRead, Read)| Response {
                snapshot: Snapshot { tokens: text.tokens.clone(), len: text.tokens.len() },
                rows: read.logits.into_iter().map(Row::Host).collect(),
                hidden_states: read.hidden_states,
            };
            responses.extend(texts.iter().zip(self.pool.read(texts)?).map(response));
        }
        Ok(responses)
    }

    fn hidden_size(&self) -> Option<usize> {
        self.pool.cache.hidden_size()
    }

    fn provenance(&self) -> Result<Provenance> {
        self.pool.cache.provenance()
    }

    fn limit_cache(&mut self, bytes: usize) {
        self.pool.most_bytes = bytes;
    }

    fn bytes_in_use(&self) -> usize {
        self.pool.living_tokens() * self.capacity.page_bytes
    }
}
