//! A model of twenty tokens, for tests.

use std::sync::Arc;

use rand::RngExt;

use super::seeded;
use crate::error::Result;
use crate::model::{Capacity, Extend, Extended, HiddenState, Model, Request, Response, vocabulary_of};
use crate::sampling::Logits;
use crate::text::{Prefix, Token, Vocabulary};

/// Words, parts of words, punctuation, line ends, a character in three tokens, and end-of-sequence.
const PIECES: [&[u8]; 20] = [
    b" the", b" cat", b" sat", b" on", b" a", b" mat", b" dog", b" ran", b"The", b"s", b"ter", b",", b".",
    b":", b"\n", b".\n\n", b"\xe7", b"\x8c", b"\xab", b"<eos>",
];

const HIDDEN_SIZE: usize = 8;

/// A model that loops as small real ones do, and whose logits depend on a hash of every token so far.
/// If a rewind leaves any trace, they change.
pub struct ToyModel {
    vocabulary: Arc<Vocabulary>,
    seed: u64,
}

impl ToyModel {
    /// Each seed gives a model with other habits.
    pub fn new(seed: u64) -> Self {
        let vocabulary = vocabulary_of(PIECES.map(Vec::from).into(), vec![PIECES.len() as Token - 1]);
        Self { vocabulary: Arc::new(vocabulary.expect("the end token is a piece")), seed }
    }

    /// Those for the token after `history`.
    pub fn logits(&self, history: &[Token]) -> Logits {
        let hash = Prefix::of(history);
        let last = history[history.len() - 1];
        let (mut habit, mut noise) = (seeded(self.seed << 8 | u64::from(last)), seeded(hash.0 as u64));
        let logit = |token: Token| match (last, token) {
            (16, 17) | (17, 18) => 0.0,
            (16 | 17, _) | (_, 17 | 18) => f32::NEG_INFINITY,
            (_, 19) => -3.0,
            _ => 8.0 * habit.random::<f32>().powi(4) + noise.random::<f32>(),
        };
        (0..PIECES.len() as Token).map(logit).collect()
    }

    /// Mostly that of the last token, and a little that of all before it.
    pub fn hidden_state(&self, history: &[Token]) -> HiddenState {
        let mut own = seeded(history[history.len() - 1].into());
        let mut noise = seeded(Prefix::of(history).0 as u64 ^ self.seed);
        (0..HIDDEN_SIZE).map(|_| own.random_range(-1.0..1.0) + noise.random_range(-0.2..0.2)).collect()
    }
}

impl Model for ToyModel {
    type Snapshot = Vec<Token>;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        Capacity { context: 2048, page_tokens: 4, page_bytes: 16, cheap_rows: 6, ..Capacity::default() }
    }

    fn empty(&self) -> Vec<Token> {
        Vec::new()
    }

    fn prefix(&self, of: &Vec<Token>, len: usize) -> Vec<Token> {
        of[..len].to_vec()
    }

    fn extend(&mut self, batch: &[Extend<Vec<Token>>]) -> Result<Vec<Extended<Vec<Token>>>> {
        batch.iter().map(|request| request.by_rereading(|history| Ok(self.logits(history)))).collect()
    }

    fn forward(&mut self, batch: &[Request<Vec<Token>>]) -> Result<Vec<Response<Vec<Token>>>> {
        let respond = |Request { extend, wants_hidden_states }: &Request<Vec<Token>>| {
            let mut response = Response::from(extend.by_rereading(|history| Ok(self.logits(history)))?);
            if *wants_hidden_states {
                let lengths = extend.snapshot.len() + 1..=response.snapshot.len();
                response.hidden_states =
                    lengths.map(|len| self.hidden_state(&response.snapshot[..len])).collect();
            }
            Ok(response)
        };
        batch.iter().map(respond).collect()
    }

    fn hidden_size(&self) -> Option<usize> {
        Some(HIDDEN_SIZE)
    }
}
