//! llama.cpp's cache holds numbered sequences, which change in place. Here any text is read on
//! whichever of them has most of it, after a fork or a rewind.

use std::num::NonZeroU32;
use std::sync::{Arc, Weak};

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use unloop_core::{Error, Logits, Precision, Result, Token, failure};

use super::file::{self, BACKEND};

/// llama.cpp's own limit.
pub const MOST_SEQUENCES: usize = 256;
const LEAST_CELLS: usize = 2048;
const TOKENS_AT_ONCE: usize = 512;
const CHECKPOINT_EVERY: usize = 32;
/// Besides the first, which is near the prompt's end.
const NEWEST_CHECKPOINTS: usize = 3;

/// A whole text, and after how many of its last tokens the logits are wanted.
pub struct TextToRead {
    pub tokens: Arc<Vec<Token>>,
    pub logits: usize,
}

#[derive(Clone, Default)]
struct CachedSequence {
    tokens: Vec<Token>,
    /// The text that it last read, for as long as a snapshot has that.
    owner: Weak<Vec<Token>>,
    /// The state that cannot be cut back, a recurrent one or a sliding window, after so many tokens.
    checkpoints: Vec<(usize, Arc<SeqState>)>,
}

impl CachedSequence {
    fn is_living(&self) -> bool {
        self.owner.strong_count() > 0
    }

    /// How many of the text's tokens it holds, short of those whose logits are wanted.
    fn shared_len(&self, text: &TextToRead) -> usize {
        let readable = &text.tokens[..text.tokens.len() - text.logits];
        self.tokens.iter().zip(readable).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

self_cell::self_cell!(
    struct Context {
        owner: Arc<LlamaModel>,
        #[not_covariant]
        dependent: LlamaContext,
    }
);

pub struct Sequences {
    context: Context,
    cells: usize,
    /// The model's sliding window, if that is all that it forgets by.
    window: Option<usize>,
    all: Vec<CachedSequence>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    failure!("llama.cpp failed ({error}); if memory is short, lower --batch or --kv-memory")
}

fn total_len(texts: &[TextToRead]) -> usize {
    texts.iter().map(|text| text.tokens.len()).sum()
}

impl Sequences {
    /// The `old` cache if these texts fit it, or else an empty one that is larger.
    pub fn with_room(
        old: Option<Self>,
        model: &Arc<LlamaModel>,
        precision: Precision,
        texts: &[TextToRead],
    ) -> Result<Self> {
        let (count, cells) = old.as_ref().map_or((1, LEAST_CELLS), |old| (old.all.len(), old.cells));
        if let Some(old) = old.filter(|_| texts.len() <= count && total_len(texts) <= cells) {
            return Ok(old);
        }
        // Growing costs a replay of every text, so it leaves room to spare.
        let grow = |size: usize, needed: usize| if needed > size { 2 * needed } else { size };
        let count = grow(count, texts.len()).min(MOST_SEQUENCES);
        let cells = grow(cells, total_len(texts));
        let element = if precision == Precision::F32 { KvCacheType::F32 } else { KvCacheType::F16 };
        let threads = rayon::current_num_threads() as i32;
        let parameters = LlamaContextParams::default()
            .with_n_ctx(NonZeroU32::new(cells as u32))
            .with_n_seq_max(count as u32)
            .with_n_batch(TOKENS_AT_ONCE as u32)
            .with_kv_unified(true)
            .with_swa_full(false)
            .with_type_k(element)
            .with_type_v(element)
            .with_n_threads(threads)
            .with_n_threads_batch(threads);
        let context = Context::try_new(model.clone(), |model| model.new_context(&BACKEND, parameters))
            .map_err(failed)?;
        let window = file::number(model, "attention.sliding_window").filter(|_| !model.is_hybrid());
        Ok(Self { context, cells, window, all: vec![CachedSequence::default(); count] })
    }

    pub fn living_tokens(&self) -> usize {
        self.all.iter().filter(|sequence| sequence.is_living()).map(|sequence| sequence.tokens.len()).sum()
    }

    /// One pass. Returns each text's logits.
    pub fn read(&mut self, texts: &[TextToRead]) -> Result<Vec<Vec<Logits>>> {
        let ids = self.assign(texts)?;
        for (&id, text) in ids.iter().zip(texts) {
            self.rewind(id, self.all[id].shared_len(text))?;
        }
        self.evict(&ids, total_len(texts))?;

        let unread = |(index, text): (usize, &TextToRead)| {
            (self.all[ids[index]].tokens.len()..text.tokens.len()).map(move |at| (index, at))
        };
        let unread: Vec<(usize, usize)> = texts.iter().enumerate().flat_map(unread).collect();
        let is_wanted = |index: usize, at: usize| at + texts[index].logits >= texts[index].tokens.len();
        let mut logits = vec![Vec::new(); texts.len()];
        self.context.with_dependent_mut(|_, context| {
            for chunk in unread.chunks(TOKENS_AT_ONCE) {
                let mut batch = LlamaBatch::new(chunk.len(), 1);
                for &(index, at) in chunk {
                    let token = LlamaToken(texts[index].tokens[at] as i32);
                    batch
                        .add(token, at as i32, &[ids[index] as i32], is_wanted(index, at))
                        .map_err(failed)?;
                }
                context.decode(&mut batch).map_err(failed)?;
                for (row, &(index, _)) in (0..).zip(chunk).filter(|&(_, &(index, at))| is_wanted(index, at)) {
                    logits[index].push(context.get_logits_ith(row).to_vec().into());
                }
            }
            Ok::<_, Error>(())
        })?;

        for (&id, text) in ids.iter().zip(texts) {
            self.all[id].tokens = text.tokens.to_vec();
            self.all[id].owner = Arc::downgrade(&text.tokens);
            self.checkpoint(id)?;
        }
        Ok(logits)
    }

    /// Gives each text a sequence of its own: the closest one, or else a copy of that.
    fn assign(&mut self, texts: &[TextToRead]) -> Result<Vec<usize>> {
        let closest = |text: &TextToRead| {
            let closeness = |sequence: &CachedSequence| {
                (sequence.shared_len(text), std::cmp::Reverse(sequence.tokens.len()))
            };
            (0..self.all.len()).max_by_key(|&id| closeness(&self.all[id])).unwrap_or(0)
        };
        let sources: Vec<usize> = texts.iter().map(closest).collect();
        let mut is_taken = vec![false; self.all.len()];
        // A text that only begins like a living one must not cut that one short.
        let mut claim = |(&id, text): (&usize, &TextToRead)| {
            let sequence = &self.all[id];
            let spoils = sequence.is_living() && 2 * sequence.shared_len(text) < sequence.tokens.len();
            if spoils || is_taken[id] {
                return None;
            }
            is_taken[id] = true;
            Some(id)
        };
        let claims: Vec<Option<usize>> = sources.iter().zip(texts).map(&mut claim).collect();
        let mut spare: Vec<usize> = (0..self.all.len()).filter(|&id| !is_taken[id]).collect();
        spare.sort_by_key(|&id| (!self.all[id].is_living(), !sources.contains(&id)));

        let mut ids = Vec::new();
        for (claim, source) in claims.into_iter().zip(sources) {
            let id = claim.or_else(|| spare.pop()).expect("there are at least as many sequences as texts");
            if id != source {
                self.rewind(id, 0)?;
                self.context
                    .with_dependent_mut(|_, context| {
                        context.kv_cache_seq_cp(source as i32, id as i32, None, None)
                    })
                    .map_err(failed)?;
                self.all[id] = self.all[source].clone();
            }
            ids.push(id);
        }
        Ok(ids)
    }

    /// Cuts a sequence back to `len` tokens, or to its last checkpoint before there.
    fn rewind(&mut self, id: usize, len: usize) -> Result<()> {
        let sequence = &mut self.all[id];
        let id = id as i32;
        if len == sequence.tokens.len() {
            return Ok(());
        }
        sequence.checkpoints.retain(|checkpoint| checkpoint.0 <= len);
        let kept = self.context.with_dependent_mut(|_, context| {
            let is_intact = context.kv_cache_seq_pos_min(id) as usize
                <= self.window.map_or(0, |window| len.saturating_sub(window));
            if is_intact && context.kv_cache_seq_rm(id, Some(len as u32), None).is_ok() {
                return Ok(len);
            }
            let restored =
                sequence.checkpoints.last().filter(|(_, state)| context.state_seq_set(state, id).is_ok());
            let kept = restored.map_or(0, |checkpoint| checkpoint.0);
            context.kv_cache_seq_rm(id, Some(kept as u32), None).map(|()| kept).map_err(failed)
        })?;
        sequence.checkpoints.retain(|checkpoint| checkpoint.0 <= kept);
        sequence.tokens.truncate(kept);
        Ok(())
    }

    /// Empties sequences outside this pass, dead ones first, until it has `needed` cells.
    fn evict(&mut self, ids: &[usize], needed: usize) -> Result<()> {
        let mut others: Vec<usize> = (0..self.all.len()).filter(|id| !ids.contains(id)).collect();
        others.sort_by_key(|&id| !self.all[id].is_living());
        let mut room = self.cells - needed;
        for id in others {
            match room.checked_sub(self.all[id].tokens.len()) {
                Some(left) => room = left,
                None => self.rewind(id, 0)?,
            }
        }
        Ok(())
    }

    /// Saves the state of a sequence that has begun to forget its start, if it is time to.
    fn checkpoint(&mut self, id: usize) -> Result<()> {
        let CachedSequence { tokens, checkpoints, .. } = &mut self.all[id];
        self.context.with_dependent(|_, context| {
            let is_due = checkpoints.last().is_none_or(|last| tokens.len() >= last.0 + CHECKPOINT_EVERY);
            if is_due && context.kv_cache_seq_pos_min(id as i32) > 0 {
                let state =
                    context.state_seq_get(id as i32, LlamaStateSeqFlags::PARTIAL_ONLY).map_err(failed)?;
                checkpoints.push((tokens.len(), Arc::new(state)));
                checkpoints.drain(1..checkpoints.len().saturating_sub(NEWEST_CHECKPOINTS).max(1));
            }
            Ok(())
        })
    }
}
