//! Reads any text on whichever sequence has most of it, after a fork or a rewind. A state that cannot be
//! cut back is restored from a checkpoint, and the tokens since then are read again.

use std::sync::{Arc, Weak};

use unloop_core::{Capacity, Result, Token};

use super::{Read, Reading, Room, SequenceCache};

/// The room that a cache starts with, if its limit allows.
const FIRST_TOKENS: usize = 2048;
const CHECKPOINT_EVERY: usize = 32;
/// Besides the first, which is near the prompt's end.
const NEWEST_CHECKPOINTS: usize = 3;
/// The most copies that a sequence has of a state that cannot be cut back: its own, and its checkpoints.
pub const STATES_PER_SEQUENCE: usize = 2 + NEWEST_CHECKPOINTS;

/// A whole text, and for how many of its last tokens the logits and the hidden states are wanted.
pub struct TextToRead {
    pub tokens: Arc<Vec<Token>>,
    pub logits: usize,
    pub hidden_states: usize,
}

struct CachedSequence<Checkpoint> {
    tokens: Vec<Token>,
    /// The text that it last read, for as long as a snapshot has that.
    owner: Weak<Vec<Token>>,
    /// Each with the length that it was taken at.
    checkpoints: Vec<(usize, Arc<Checkpoint>)>,
}

impl<Checkpoint> CachedSequence<Checkpoint> {
    fn empty() -> Self {
        Self { tokens: Vec::new(), owner: Weak::new(), checkpoints: Vec::new() }
    }

    fn copy(&self) -> Self {
        Self { tokens: self.tokens.clone(), owner: self.owner.clone(), checkpoints: self.checkpoints.clone() }
    }

    fn is_living(&self) -> bool {
        self.owner.strong_count() > 0
    }

    /// How many of the text's tokens it holds, short of those that must be read for their results.
    fn shared_len(&self, text: &TextToRead) -> usize {
        let readable = &text.tokens[..text.tokens.len() - text.logits.max(text.hidden_states).max(1)];
        self.tokens.iter().zip(readable).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

pub struct SequencePool<C: SequenceCache> {
    pub cache: C,
    sequences: Vec<CachedSequence<C::Checkpoint>>,
    most_tokens: usize,
    capacity: Capacity,
    /// It keeps no spare room beyond this.
    pub most_bytes: usize,
}

fn total_len(texts: &[TextToRead]) -> usize {
    texts.iter().map(|text| text.tokens.len()).sum()
}

impl<C: SequenceCache> SequencePool<C> {
    pub fn new(cache: C, capacity: Capacity) -> Self {
        Self { cache, sequences: Vec::new(), most_tokens: 0, capacity, most_bytes: capacity.spare_bytes }
    }

    pub fn living_tokens(&self) -> usize {
        self.sequences
            .iter()
            .filter(|sequence| sequence.is_living())
            .map(|sequence| sequence.tokens.len())
            .sum()
    }

    /// One pass.
    pub fn read(&mut self, texts: &[TextToRead]) -> Result<Vec<Read>> {
        self.try_read(texts).inspect_err(|_| {
            self.cache.clear();
            self.sequences.clear();
            self.most_tokens = 0;
        })
    }

    fn try_read(&mut self, texts: &[TextToRead]) -> Result<Vec<Read>> {
        self.make_room(texts)?;
        let ids = self.assign(texts)?;
        let mut readings = Vec::new();
        for (&id, text) in ids.iter().zip(texts) {
            self.rewind(id, self.sequences[id].shared_len(text))?;
            let TextToRead { ref tokens, logits, hidden_states } = *text;
            readings.push(Reading {
                id,
                tokens,
                held: self.sequences[id].tokens.len(),
                logits,
                hidden_states,
            });
        }
        self.evict(&ids, total_len(texts))?;
        let results = self.cache.read(&readings)?;
        for (Reading { id, held, .. }, text) in readings.into_iter().zip(texts) {
            self.sequences[id].tokens.extend(&text.tokens[held..]);
            self.sequences[id].owner = Arc::downgrade(&text.tokens);
            self.checkpoint(id)?;
        }
        Ok(results)
    }

    fn make_room(&mut self, texts: &[TextToRead]) -> Result<()> {
        let needed = Room { sequences: texts.len(), tokens: total_len(texts) };
        if needed.sequences <= self.sequences.len() && needed.tokens <= self.most_tokens {
            return Ok(());
        }
        // Growing may cost a replay of every text, so it leaves room to spare.
        let grown = |size: usize, needed: usize| if needed > size { 2 * needed } else { size };
        let wanted = Room {
            sequences: grown(self.sequences.len().max(1), needed.sequences).min(C::MOST_SEQUENCES),
            tokens: grown(self.most_tokens.max(FIRST_TOKENS), needed.tokens),
        };
        let room = self.within_limit(needed, wanted);
        let bytes = room.tokens * self.capacity.page_bytes + room.sequences * self.capacity.state_bytes;
        for id in room.sequences..self.sequences.len() {
            self.rewind(id, 0)?;
        }
        if !self.cache.grow(room, self.most_bytes.saturating_sub(bytes))? {
            self.sequences.clear();
        }
        self.sequences.resize_with(room.sequences, CachedSequence::empty);
        self.most_tokens = room.tokens;
        Ok(())
    }

    /// As much of what is `wanted` as the limit allows, tokens first, and in any case what is `needed`.
    fn within_limit(&self, needed: Room, wanted: Room) -> Room {
        let Capacity { page_bytes, state_bytes, .. } = self.capacity;
        let fitting = |taken: usize, each: usize| {
            self.most_bytes.saturating_sub(taken).checked_div(each).unwrap_or(usize::MAX)
        };
        let tokens = match fitting(needed.sequences * state_bytes, page_bytes) {
            // Branches count their shared prompt once each, and must not grow the cache at every token.
            tokens if tokens < needed.tokens => needed.tokens + needed.tokens / 8,
            tokens => tokens.min(wanted.tokens),
        };
        let sequences = fitting(tokens * page_bytes, state_bytes).clamp(needed.sequences, wanted.sequences);
        Room { sequences, tokens }
    }

    /// Gives each text a sequence of its own: the closest one, or else a copy of that.
    fn assign(&mut self, texts: &[TextToRead]) -> Result<Vec<usize>> {
        let closest = |text: &TextToRead| {
            let closeness = |sequence: &CachedSequence<_>| {
                (sequence.shared_len(text), std::cmp::Reverse(sequence.tokens.len()))
            };
            (0..self.sequences.len()).max_by_key(|&id| closeness(&self.sequences[id])).unwrap_or(0)
        };
        let sources: Vec<usize> = texts.iter().map(closest).collect();
        let mut is_taken = vec![false; self.sequences.len()];
        let mut claims: Vec<Option<usize>> = Vec::new();
        for (&id, text) in sources.iter().zip(texts) {
            let sequence = &self.sequences[id];
            // A text that only begins like a living one must not cut that one short.
            let spoils = sequence.is_living() && 2 * sequence.shared_len(text) < sequence.tokens.len();
            if spoils || is_taken[id] {
                claims.push(None);
            } else {
                is_taken[id] = true;
                claims.push(Some(id));
            }
        }
        let mut spare: Vec<usize> = (0..self.sequences.len()).filter(|&id| !is_taken[id]).collect();
        // They are taken from the end: dead ones first, and among equals those that no text copies.
        spare.sort_by_key(|&id| (!self.sequences[id].is_living(), !sources.contains(&id)));

        let mut ids = Vec::new();
        for (claim, source) in claims.into_iter().zip(sources) {
            let id = claim.or_else(|| spare.pop()).expect("there are at least as many sequences as texts");
            if id != source {
                self.rewind(id, 0)?;
                self.cache.copy(source, id)?;
                self.sequences[id] = self.sequences[source].copy();
            }
            ids.push(id);
        }
        Ok(ids)
    }

    /// Cuts a sequence back to `len` tokens, or to its last checkpoint before there.
    fn rewind(&mut self, id: usize, len: usize) -> Result<()> {
        let CachedSequence { tokens, checkpoints, .. } = &mut self.sequences[id];
        if len == tokens.len() {
            return Ok(());
        }
        checkpoints.retain(|(taken_at, _)| *taken_at <= len);
        if self.cache.cut(id, len)? {
            tokens.truncate(len);
        } else if let Some((kept, checkpoint)) = checkpoints.last()
            && self.cache.restore(id, checkpoint, *kept)?
        {
            tokens.truncate(*kept);
        } else {
            self.cache.cut(id, 0)?;
            tokens.clear();
            checkpoints.clear();
        }
        Ok(())
    }

    /// Empties sequences outside this pass, dead ones first, until it has room for `needed` tokens.
    fn evict(&mut self, ids: &[usize], needed: usize) -> Result<()> {
        let mut others: Vec<usize> = (0..self.sequences.len()).filter(|id| !ids.contains(id)).collect();
        others.sort_by_key(|&id| !self.sequences[id].is_living());
        let mut room = self.most_tokens - needed;
        for id in others {
            match room.checked_sub(self.sequences[id].tokens.len()) {
                Some(left) => room = left,
                None => self.rewind(id, 0)?,
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self, id: usize) -> Result<()> {
        let CachedSequence { tokens, checkpoints, .. } = &mut self.sequences[id];
        let is_due =
            checkpoints.last().is_none_or(|(taken_at, _)| tokens.len() >= taken_at + CHECKPOINT_EVERY);
        if is_due && let Some(checkpoint) = self.cache.checkpoint(id)? {
            checkpoints.push((tokens.len(), Arc::new(checkpoint)));
            let first_of_newest = checkpoints.len().saturating_sub(NEWEST_CHECKPOINTS).max(1);
            checkpoints.drain(1..first_of_newest);
        }
        Ok(())
    }
}
