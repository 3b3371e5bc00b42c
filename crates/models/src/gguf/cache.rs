//! llama.cpp's context, as a cache of sequences.

use std::num::NonZeroU32;
use std::sync::Arc;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use unloop_core::{Capacity, Error, Precision, Provenance, Result, failure};

use super::file::{self, BACKEND};
use crate::origin::Origin;
use crate::sequences::{Read, Reading, Room, SequenceCache};

const TOKENS_AT_ONCE: usize = 512;

self_cell::self_cell!(
    struct Context {
        owner: Arc<LlamaModel>,
        #[not_covariant]
        dependent: LlamaContext,
    }
);

pub struct LlamaCache {
    model: Arc<LlamaModel>,
    precision: Precision,
    origin: Origin,
    kernels: String,
    /// The model's sliding window, if that is all that it forgets by.
    window: Option<usize>,
    /// Made for the first pass, and made again when a pass needs a larger one.
    context: Option<Context>,
    /// How many sequences the context has room for.
    sequences: usize,
}

fn failed(error: impl std::fmt::Display) -> Error {
    failure!("llama.cpp failed ({error}); if memory is short, lower --batch or --kv-memory")
}

impl LlamaCache {
    pub fn new(model: Arc<LlamaModel>, precision: Precision, origin: Origin, kernels: String) -> Self {
        let window = file::number(&model, "attention.sliding_window").filter(|_| !model.is_hybrid());
        Self { model, precision, origin, kernels, window, context: None, sequences: 0 }
    }

    /// Reads two tokens to see what they take, since the header does not say which layers keep keys and values.
    pub fn measure_capacity(&mut self) -> Result<Capacity> {
        self.grow(Room { sequences: 1, tokens: 2 }, 0)?;
        let mut bytes_after = |held: usize| {
            self.read(&[Reading { id: 0, tokens: &[0, 0][..=held], held, logits: 1, hidden_states: 0 }])?;
            let flags = LlamaStateSeqFlags::empty();
            Ok::<_, Error>(self.with_context(|context| context.state_seq_get_size_ext(0, flags)))
        };
        let (one, two) = (bytes_after(0)?, bytes_after(1)?);
        self.clear();
        let has_state = self.model.is_recurrent() || self.model.is_hybrid();
        Ok(Capacity {
            page_bytes: two - one,
            state_bytes: if has_state { one } else { 0 },
            // A recurrent state cannot drop a rejected draft without a replay.
            cheap_rows: if has_state { 1 } else { 4 },
            ..Capacity::default()
        })
    }

    /// Every sequence that holds something, if they fit in `most_bytes`. Copying them is far quicker than a replay.
    fn save_all(&mut self, most_bytes: usize) -> Option<Vec<(i32, SeqState)>> {
        let (ids, whole) = (0..self.sequences as i32, LlamaStateSeqFlags::empty());
        self.context.as_mut()?.with_dependent_mut(|_, context| {
            let ids: Vec<i32> = ids.filter(|&id| context.kv_cache_seq_pos_max(id) >= 0).collect();
            let bytes: usize = ids.iter().map(|&id| context.state_seq_get_size_ext(id, whole)).sum();
            if bytes > most_bytes {
                return None;
            }
            ids.into_iter().map(|id| Some((id, context.state_seq_get(id, whole).ok()?))).collect()
        })
    }

    fn with_context<T>(&mut self, work: impl FnOnce(&mut LlamaContext) -> T) -> T {
        let context = self.context.as_mut().expect("room is made before anything else");
        context.with_dependent_mut(|_, context| work(context))
    }
}

impl SequenceCache for LlamaCache {
    type Checkpoint = SeqState;

    /// llama.cpp's own limit.
    const MOST_SEQUENCES: usize = 256;

    fn grow(&mut self, room: Room, spare_bytes: usize) -> Result<bool> {
        let saved = self.save_all(spare_bytes);
        self.clear();
        let element = if self.precision == Precision::F32 { KvCacheType::F32 } else { KvCacheType::F16 };
        let threads = rayon::current_num_threads() as i32;
        let parameters = LlamaContextParams::default()
            .with_n_ctx(NonZeroU32::new(room.tokens as u32))
            .with_n_seq_max(room.sequences as u32)
            .with_n_batch(TOKENS_AT_ONCE as u32)
            .with_kv_unified(true)
            .with_swa_full(false)
            .with_type_k(element)
            .with_type_v(element)
            .with_n_threads(threads)
            .with_n_threads_batch(threads);
        let context = Context::try_new(self.model.clone(), |model| model.new_context(&BACKEND, parameters));
        self.context = Some(context.map_err(failed)?);
        self.sequences = room.sequences;
        let Some(saved) = saved else { return Ok(false) };
        Ok(self.with_context(|context| {
            let is_restored = saved.iter().all(|(id, state)| context.state_seq_set(state, *id).is_ok());
            if !is_restored {
                context.clear_kv_cache();
            }
            is_restored
        }))
    }

    fn clear(&mut self) {
        self.context = None;
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        self.with_context(|context| {
            context.kv_cache_seq_cp(from as i32, to as i32, None, None).map_err(failed)
        })
    }

    fn cut(&mut self, id: usize, len: usize) -> Result<bool> {
        let first_needed = self.window.map_or(0, |window| len.saturating_sub(window));
        Ok(self.with_context(|context| {
            let is_intact = len == 0 || context.kv_cache_seq_pos_min(id as i32) as usize <= first_needed;
            is_intact && context.kv_cache_seq_rm(id as i32, Some(len as u32), None).is_ok()
        }))
    }

    fn checkpoint(&mut self, id: usize) -> Result<Option<SeqState>> {
        self.with_context(|context| {
            let has_forgotten = context.kv_cache_seq_pos_min(id as i32) > 0;
            let state = || context.state_seq_get(id as i32, LlamaStateSeqFlags::PARTIAL_ONLY).map_err(failed);
            has_forgotten.then(state).transpose()
        })
    }

    fn restore(&mut self, id: usize, checkpoint: &SeqState, len: usize) -> Result<bool> {
        Ok(self.with_context(|context| {
            context.state_seq_set(checkpoint, id as i32).is_ok()
                && context.kv_cache_seq_rm(id as i32, Some(len as u32), None).is_ok()
        }))
    }

    fn read(&mut self, readings: &[Reading]) -> Result<Vec<Read>> {
        // Each token to read, as the index of its reading and its position there.
        let mut unread: Vec<(usize, usize)> = Vec::new();
        for (index, reading) in readings.iter().enumerate() {
            unread.extend((reading.held..reading.tokens.len()).map(|at| (index, at)));
        }
        let is_wanted = |index: usize, at: usize| at + readings[index].logits >= readings[index].tokens.len();
        let mut results = vec![Read::default(); readings.len()];
        self.with_context(|context| {
            for chunk in unread.chunks(TOKENS_AT_ONCE) {
                let mut batch = LlamaBatch::new(chunk.len(), 1);
                for &(index, at) in chunk {
                    let Reading { id, tokens, .. } = readings[index];
                    let token = LlamaToken(tokens[at] as i32);
                    batch.add(token, at as i32, &[id as i32], is_wanted(index, at)).map_err(failed)?;
                }
                context.decode(&mut batch).map_err(failed)?;
                for (row, &(index, _)) in (0..).zip(chunk).filter(|&(_, &(index, at))| is_wanted(index, at)) {
                    results[index].logits.push(context.get_logits_ith(row).to_vec().into());
                }
            }
            Ok(results)
        })
    }

    fn hidden_size(&self) -> Option<usize> {
        None
    }

    fn provenance(&self) -> Result<Provenance> {
        self.origin.provenance(self.kernels.clone())
    }
}
