//! Plans one pass of the model, runs it, and hands out the results.

use foldhash::HashMap;

use super::Scheduler;
use crate::cache::Computed;
use crate::{Extend, History, Model, Result, Token};

/// Prompt tokens in one pass. This bounds the activations' memory, and the wait of running texts.
const PREFILL_TOKENS: usize = 512;

/// Logits kept for short rewinds: at most this many rows for a job, and this many bytes in all.
const SPARE_ROWS: usize = 16;
const SPARE_BYTES: usize = 96 << 20;

/// A shorter match says too little about what comes next to be worth a row.
const DRAFT_AFTER: usize = 2;

struct Request<'a, S> {
    history: &'a History,
    snapshot: S,
    tokens: Vec<Token>,
    /// How many of the history's tokens the new snapshot will hold.
    len: usize,
    /// The most tokens that the history can reach.
    longest: usize,
    drafted: usize,
}

impl<S: Clone> Request<'_, S> {
    fn reaches_end(&self) -> bool {
        self.len == self.history.len()
    }

    fn extend(&self) -> Extend<'_, S> {
        let logits = usize::from(self.reaches_end()) + self.drafted;
        Extend { snapshot: self.snapshot.clone(), tokens: &self.tokens, logits }
    }

    /// Guesses that the longest repeat goes on as it did before, for at most `rows` tokens.
    fn draft(&mut self, rows: usize) {
        let (tokens, len) = (self.history.tokens(), self.history.len());
        let longest = self.history.tail_matches(0..len).into_iter().rev().max_by_key(|found| found.len);
        if let Some(found) = longest.filter(|found| found.len >= DRAFT_AFTER && self.reaches_end()) {
            self.drafted = rows.min(found.len).min(self.longest.saturating_sub(len + 1));
            self.tokens.extend(tokens[found.end + 1..].iter().cycle().take(self.drafted));
        }
    }
}

impl<M: Model, T: Send> Scheduler<'_, M, T> {
    /// Serves the first `jobs` jobs.
    pub(super) fn pass(&mut self, jobs: usize) {
        let (requests, served) = Self::plan(self.model, &self.running[..jobs], self.batching);
        if requests.is_empty() {
            return;
        }
        self.passes += 1;
        self.rows += requests.iter().map(|request| request.tokens.len() as u64).sum::<u64>();
        let results = compute(self.model, requests);

        let rewinders = self.running.iter().filter(|slot| slot.rewinds).count().max(1);
        let spare_rows =
            SPARE_ROWS.min(SPARE_BYTES / (rewinders * self.model.vocabulary().size() * size_of::<f32>()));
        for (slot, served) in self.running.iter_mut().zip(served).filter(|(slot, _)| !slot.is_done()) {
            let own = served.iter().map(|index| index.map(|index| results[index].as_ref()).transpose());
            match own.collect::<Result<Vec<_>, _>>() {
                Ok(own) => {
                    let own: Vec<_> = slot.decoder.histories().into_iter().zip(own).collect();
                    slot.cache.record(&own, if slot.rewinds { spare_rows } else { 0 });
                }
                Err(error) => slot.error = Some(error.clone()),
            }
        }
    }

    /// The requests for this pass, and for each history of each job, the request that serves it.
    #[expect(clippy::type_complexity)]
    fn plan<'a>(
        model: &M,
        running: &'a [super::Slot<M::Snapshot, T>],
        batching: super::Batching,
    ) -> (Vec<Request<'a, M::Snapshot>>, Vec<Vec<Option<usize>>>) {
        let mut requests: Vec<Request<_>> = Vec::new();
        let mut by_text = HashMap::default();
        let mut prefill = PREFILL_TOKENS;
        let mut served = Vec::new();
        for slot in running {
            let mut serve = |history: &'a History| {
                if slot.is_done() || slot.cache.logits(history).is_some() {
                    return None;
                }
                if let Some(&index) = by_text.get(&history.key()).filter(|_| batching.sharing) {
                    return Some(index);
                }
                // Logits come from reading a token, so the last one is read again if it must be.
                let known = slot
                    .cache
                    .snapshot(history)
                    .map(|(snapshot, len)| (snapshot, len.min(history.len() - 1)));
                let start = known.map_or(0, |(_, len)| len);
                let mut len = history.len();
                if len - start > 1 {
                    len = len.min(start + prefill);
                    prefill -= len - start;
                }
                if len == start {
                    return None;
                }
                let snapshot =
                    known.map_or_else(|| model.empty(), |(snapshot, len)| model.prefix(snapshot, len));
                let tokens = history.tokens()[start..len].to_vec();
                requests.push(Request { history, snapshot, tokens, len, longest: slot.longest, drafted: 0 });
                by_text.insert(history.key(), requests.len() - 1);
                Some(requests.len() - 1)
            };
            served.push(slot.decoder.histories().into_iter().map(&mut serve).collect());
        }

        let rows: usize = requests.iter().map(|request| request.tokens.len()).sum();
        let mut spare = if batching.drafting { model.capacity().cheap_rows.saturating_sub(rows) } else { 0 };
        for request in &mut requests {
            if spare > 0 {
                request.draft(spare);
                spare -= request.drafted;
            }
        }
        (requests, served)
    }
}

/// Runs the requests together, or one by one if that fails, so that a failure stays with its own job.
fn compute<M: Model>(
    model: &mut M,
    requests: Vec<Request<M::Snapshot>>,
) -> Vec<Result<Computed<M::Snapshot>>> {
    let batch: Vec<_> = requests.iter().map(Request::extend).collect();
    let results: Vec<Result<_>> = match model.extend(&batch) {
        Ok(results) => results.into_iter().map(Ok).collect(),
        Err(_) => batch.chunks(1).map(|one| Ok(model.extend(one)?.remove(0))).collect(),
    };
    let computed = |(result, request): (Result<_>, &Request<_>)| {
        let draft = request.tokens[request.tokens.len() - request.drafted..].to_vec();
        Ok(Computed { extended: result?, len: request.len, draft })
    };
    results.into_iter().zip(&requests).map(computed).collect()
}
