//! Plans one pass of one model, runs it, and hands out the results.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::Batching;
use super::slot::Slot;
use crate::error::Result;
use crate::model::{AnySnapshot, DynModel, Extend, Request, Response, Row, SecondModel};
use crate::search::{Computed, FIRST_MODEL, MOST_AHEAD, PendingRead};
use crate::text::Token;

/// Prompt tokens in one pass. This bounds the activations' memory, and the wait of running texts.
const PREFILL_TOKENS: usize = 512;

/// Logits kept for short rewinds: at most this many rows for a text, and this many bytes in all.
const KEPT_ROWS: usize = 16;
const KEPT_BYTES: usize = 96 << 20;

/// A shorter match says too little about what comes next to be worth a row.
const DRAFT_AFTER: usize = 2;
/// A long repeat is so likely to go on that it is worth rows that do cost something: one for this many of its tokens.
const TOKENS_PER_PAID_ROW: usize = 8;
/// Past this many times its cheap rows, a wider pass saves nothing more.
const WIDEST_DRAFTING: usize = 4;

/// One sequence of a pass.
struct Planned<'a> {
    read: &'a PendingRead,
    wants_hidden_states: bool,
    snapshot: AnySnapshot,
    /// How many tokens the snapshot holds.
    start: usize,
    tokens: Vec<Token>,
    /// How many rows are wanted: none until a long prompt has been read to its end.
    rows: usize,
    /// The most tokens that the text can reach.
    longest: usize,
}

/// Where a read stands among the slots, and which sequence of the pass serves it.
struct Assignment {
    slot: usize,
    read: usize,
    sequence: usize,
}

pub(super) struct Pass<'m> {
    pub model: &'m mut dyn DynModel,
    /// Which second model that is, unless it is the one that writes.
    pub second: Option<&'m SecondModel>,
    pub batching: Batching,
}

impl Pass<'_> {
    /// Serves the reads of `slots` that are for this model. Returns how many tokens it read.
    pub fn run<T>(&mut self, slots: &mut [Slot<T>], texts_that_rewind: usize) -> usize {
        let (mut sequences, assignments) = self.plan(slots);
        if sequences.is_empty() {
            return 0;
        }
        if self.batching.drafting && self.second.is_none() {
            self.draft(&mut sequences);
        }
        let tokens = sequences.iter().map(|sequence| sequence.tokens.len()).sum();
        let results = self.compute(&sequences);

        let row_bytes = self.model.any_vocabulary().size() * size_of::<f32>();
        let kept_rows = KEPT_ROWS.min(KEPT_BYTES / (texts_that_rewind.max(1) * row_bytes));
        // From the end, so that removing a read leaves the others' places as they were.
        for Assignment { slot, read, sequence } in assignments.into_iter().rev() {
            let slot = &mut slots[slot];
            if slot.outcome.is_some() {
                continue;
            }
            match &results[sequence] {
                Ok(computed) => deliver(slot, read, computed, kept_rows),
                Err(error) => slot.end(Err(error.clone())),
            }
        }
        tokens
    }

    fn serves<T>(&self, slot: &Slot<T>, read: &PendingRead) -> bool {
        let Some(second) = self.second else { return read.model == FIRST_MODEL };
        read.model != FIRST_MODEL && slot.job.chain.second_models[read.model - 1].is(second)
    }

    fn plan<'a, T>(&self, slots: &'a [Slot<T>]) -> (Vec<Planned<'a>>, Vec<Assignment>) {
        let mut sequences = Vec::new();
        let mut assignments = Vec::new();
        let mut by_text = HashMap::default();
        let mut prefill = PREFILL_TOKENS;
        for (slot_index, slot) in slots.iter().enumerate() {
            let wants_hidden_states = self.second.is_none() && slot.job.chain.needs().hidden_states;
            // A job's own branches share whatever the setting, or each would read the prompt.
            let owner = if self.batching.sharing { 0 } else { slot_index };
            for (read_index, read) in
                slot.reads.iter().enumerate().filter(|(_, read)| self.serves(slot, read))
            {
                let (known, end) = next_stretch(read);
                let text = (owner, read.history.prefix(end), end == read.len, wants_hidden_states);
                let sequence = match by_text.entry(text) {
                    Entry::Occupied(planned) => *planned.get(),
                    Entry::Vacant(new) => {
                        let planned = self.sequence(
                            read,
                            known,
                            end,
                            wants_hidden_states,
                            slot.footprint.longest,
                            &mut prefill,
                        );
                        let Some(planned) = planned else { continue };
                        sequences.push(planned);
                        *new.insert(sequences.len() - 1)
                    }
                };
                assignments.push(Assignment { slot: slot_index, read: read_index, sequence });
            }
        }
        (sequences, assignments)
    }

    /// As much of a read as `prefill` has room for.
    fn sequence<'a>(
        &self,
        read: &'a PendingRead,
        known: Option<(AnySnapshot, usize)>,
        end: usize,
        wants_hidden_states: bool,
        longest: usize,
        prefill: &mut usize,
    ) -> Option<Planned<'a>> {
        let start = known.as_ref().map_or(0, |(_, len)| *len);
        let mut tokens = read.history.tokens()[start..end.min(start + PREFILL_TOKENS)].to_vec();
        let is_prefill = tokens.len() > 1 || !read.ahead.is_empty();
        if start + tokens.len() == read.len {
            tokens.extend(read.ahead.iter().take(longest.saturating_sub(read.len)));
        }
        if is_prefill {
            tokens.truncate(*prefill);
            *prefill -= tokens.len();
        }
        if tokens.is_empty() {
            return None;
        }
        let snapshot = match known {
            Some((snapshot, len)) => self.model.any_prefix(&snapshot, len),
            None => self.model.any_empty(),
        };
        let rows = (start + tokens.len() + 1).saturating_sub(read.len);
        Some(Planned { read, wants_hidden_states, snapshot, start, tokens, rows, longest })
    }

    /// Speculative decoding: fills a narrow pass with a guess that each text's longest repeat goes on as it did before.
    fn draft(&self, sequences: &mut [Planned]) {
        let used: usize = sequences.iter().map(|sequence| sequence.tokens.len()).sum();
        let cheap_rows = self.model.any_capacity().cheap_rows;
        let mut free = cheap_rows.saturating_sub(used);
        let widest = if cheap_rows > 1 { cheap_rows.saturating_mul(WIDEST_DRAFTING) } else { 0 };
        let share = widest.saturating_sub(used) / sequences.len();
        for sequence in sequences.iter_mut().filter(|sequence| sequence.rows == 1) {
            if free == 0 && share == 0 {
                break;
            }
            let (history, len) = (&sequence.read.history, sequence.read.len);
            let repeat = history.longest_tail_match(0..len);
            if let Some(repeat) = repeat.filter(|repeat| repeat.len >= DRAFT_AFTER) {
                let wanted = free.min(repeat.len).max(share.min(repeat.len / TOKENS_PER_PAID_ROW));
                let drafted = wanted.min(MOST_AHEAD).min(sequence.longest.saturating_sub(len + 1));
                sequence.tokens.extend(history.tokens()[repeat.end + 1..len].iter().cycle().take(drafted));
                sequence.rows += drafted;
                free = free.saturating_sub(drafted);
            }
        }
    }

    /// Runs the sequences together, or one by one if that fails, so that a failure stays with its own job.
    fn compute(&mut self, sequences: &[Planned]) -> Vec<Result<Computed>> {
        let mut batch = Vec::new();
        for sequence in sequences {
            let extend = Extend {
                snapshot: sequence.snapshot.clone(),
                tokens: &sequence.tokens,
                logits: sequence.rows,
            };
            batch.push(Request { extend, wants_hidden_states: sequence.wants_hidden_states });
        }
        let responses: Vec<Result<_>> = match self.forward(&batch) {
            Ok(responses) => responses.into_iter().map(Ok).collect(),
            Err(_) => batch.chunks(1).map(|one| Ok(self.forward(one)?.remove(0))).collect(),
        };
        let computed = |(response, sequence): (Result<_>, &Planned)| {
            Ok(sequence.read.cache.extended(sequence.start, &sequence.tokens, response?))
        };
        responses.into_iter().zip(sequences).map(computed).collect()
    }

    /// A second model's rows are always read whole, so they come back from a device at once.
    fn forward(&mut self, batch: &[Request<AnySnapshot>]) -> Result<Vec<Response<AnySnapshot>>> {
        let mut responses = self.model.any_forward(batch)?;
        if self.second.is_some() {
            let rows: Vec<Row> = responses.iter().flat_map(|response| response.rows.clone()).collect();
            let places = responses.iter_mut().flat_map(|response| &mut response.rows);
            for (row, logits) in places.zip(Row::fetch_all(&rows)?) {
                *row = Row::Host(logits);
            }
        }
        Ok(responses)
    }
}

/// The snapshot that a read starts from with its length, and the length to read to. Branches that have lost
/// their cache stop at the prompt's end first, so that they share the prompt again.
fn next_stretch(read: &PendingRead) -> (Option<(AnySnapshot, usize)>, usize) {
    // Logits come from reading a token, so the last one is read again if it must be.
    let known = read.cache.snapshot(&read.history, read.len - 1);
    let prompt = read.history.prompt_len();
    let has_prompt = known.as_ref().is_some_and(|(_, len)| *len >= prompt);
    (known, if has_prompt { read.len } else { read.len.min(prompt) })
}

/// Adds a result to a read's cache, and replies if that now has the row.
fn deliver<T>(slot: &mut Slot<T>, index: usize, computed: &Computed, kept_rows: usize) {
    let read = &mut slot.reads[index];
    // Hidden states are kept for the snapshot's own tokens alone, so an older row would lack them.
    let keeps_rows = slot.job.chain.strategy_needs.depth > 0 && !slot.job.chain.needs().hidden_states;
    read.cache.record(computed, if keeps_rows { kept_rows } else { 0 }, &mut slot.leases);
    if read.cache.row(read.history.prefix(read.len)).is_some() {
        let PendingRead { model, cache, reply, .. } = slot.reads.remove(index);
        if model == FIRST_MODEL {
            slot.cache = cache.clone();
        }
        // A search may have dropped the branch that asked.
        let _ = reply.send(cache);
    }
}
