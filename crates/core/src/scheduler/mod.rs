//! Continuous batching: many jobs share each pass of the model, and each rewinds on its own.

mod exchange;
mod pass;
mod slot;

use std::collections::VecDeque;

use foldhash::HashSet;
use rayon::prelude::*;

use self::exchange::Exchange;
use self::slot::{Slot, contained};
use crate::decoder::{Unstarted, decoder};
use crate::{Cache, Error, Generation, Job, Model, Progress, Result, require};

/// How work is grouped into passes. None of this changes a text.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    /// Jobs are let in while fewer than this many different texts are running.
    pub batch: usize,
    /// The bytes of KV cache that the running jobs may come to need. Unset, it is the model's `spare_bytes`.
    pub kv_memory: Option<usize>,
    /// Compute a text once, however many jobs are writing it.
    pub sharing: bool,
    /// Fill a pass's spare rows with the continuation of a repeat.
    pub drafting: bool,
}

impl Default for Batching {
    fn default() -> Self {
        Self { batch: 64, kv_memory: None, sharing: true, drafting: true }
    }
}

/// A job that joins a running text needs no row, but it may part from that text later.
const MOST_JOBS_PER_ROW: usize = 8;
/// With fewer jobs than this, a second pass costs a device more than it saves the host.
const OVERLAP_FROM: usize = 16;

pub struct Finished<S, T> {
    pub tag: T,
    pub generation: Generation,
    pub cache: Cache<S>,
}

/// Runs jobs on a model. Each job carries a tag of the caller's, and comes back with it.
pub struct Scheduler<'a, M: Model, T> {
    model: &'a mut M,
    batching: Batching,
    kv_memory: usize,
    running: Vec<Slot<M::Snapshot, T>>,
    waiting: VecDeque<Slot<M::Snapshot, T>>,
    exchange: Option<Exchange>,
    passes: u64,
    rows: u64,
}

impl<'a, M: Model, T: Send> Scheduler<'a, M, T> {
    pub fn new(model: &'a mut M, batching: Batching) -> Self {
        let capacity = model.capacity();
        Self {
            model,
            batching,
            kv_memory: batching.kv_memory.unwrap_or(capacity.spare_bytes).min(capacity.cache_bytes),
            running: Vec::new(),
            waiting: VecDeque::new(),
            exchange: None,
            passes: 0,
            rows: 0,
        }
    }

    /// Whether a job is waiting for room, so that there is no point in submitting more yet.
    pub fn is_full(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    /// The passes of the model so far.
    pub fn passes(&self) -> u64 {
        self.passes
    }

    /// The tokens that those passes read.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn progress(&self) -> impl Iterator<Item = (&T, Progress<'_>)> {
        self.running.iter().map(|slot| (&slot.tag, slot.decoder.progress()))
    }

    /// The most tokens that `job` can reach, and the bytes of cache for them. Fails if it can never run.
    pub fn measure(&self, job: &Job) -> Result<(usize, usize)> {
        let capacity = self.model.capacity();
        job.limits.check()?;
        job.prompt.check_fits(capacity.context)?;
        let output = job.limits.max_tokens.saturating_add(job.chain.lookahead(job.limits.max_tokens));
        let longest = job.prompt.tokens.len().saturating_add(output).min(capacity.context);
        // A rewind holds a page and its copy for a moment.
        let pages = longest.div_ceil(capacity.page_tokens).saturating_add(1);
        let bytes = pages.saturating_mul(job.chain.draw().width()).saturating_mul(capacity.page_bytes);
        require!(
            bytes <= self.kv_memory,
            "one text of {longest} tokens needs {} MB of KV cache; raise --kv-memory or lower max_tokens",
            bytes.div_ceil(1_000_000)
        );
        Ok((longest, bytes))
    }

    /// Adds a job, with the cache of one whose text it continues, or an empty one. A job that cannot
    /// run comes back as failed.
    pub fn submit(&mut self, tag: T, job: Job, cache: Cache<M::Snapshot>) {
        let rewinds = job.chain.depth() > 0;
        let (vocabulary, context) = (self.model.vocabulary(), self.model.capacity().context);
        let begun =
            self.measure(&job).and_then(|size| Ok((size, contained(|| decoder(job, vocabulary, context))?)));
        let ((longest, reserved), decoder, error) = match begun {
            Ok((size, decoder)) => (size, decoder, None),
            Err(error) => ((0, 0), Box::new(Unstarted) as _, Some(error)),
        };
        let slot = Slot {
            tag,
            decoder,
            cache,
            longest,
            reserved,
            rewinds,
            error,
            shortlist: None,
            is_waiting: false,
        };
        match self.has_room(&slot) {
            true => self.running.push(slot),
            // No memory is set aside for a waiting job, so it cannot keep its cache.
            false => self.waiting.push_back(Slot { cache: Cache::default(), ..slot }),
        }
    }

    fn has_room(&self, slot: &Slot<M::Snapshot, T>) -> bool {
        let Batching { batch, sharing, .. } = self.batching;
        let keys = |slot: &Slot<_, _>| {
            slot.decoder.histories().iter().map(|history| history.key()).collect::<Vec<_>>()
        };
        let texts: HashSet<_> = self.running.iter().flat_map(keys).collect();
        let has_row = texts.len() < batch || keys(slot).iter().all(|key| texts.contains(key));
        let most_jobs = batch.max(1).saturating_mul(if sharing { MOST_JOBS_PER_ROW } else { 1 });
        let reserved = self.running.iter().fold(slot.reserved, |sum, slot| sum.saturating_add(slot.reserved));
        self.running.is_empty() || (has_row && self.running.len() < most_jobs && reserved <= self.kv_memory)
    }

    /// One pass of the model, and every draw that it allows. Returns the jobs that ended.
    pub fn step(&mut self) -> Vec<Finished<M::Snapshot, T>> {
        while self.waiting.front().is_some_and(|slot| self.has_room(slot)) {
            self.running.extend(self.waiting.pop_front());
        }
        match self.model.capacity().is_asynchronous {
            true => self.overlap(),
            false => self.pass(self.running.len()),
        }
        self.running.par_iter_mut().for_each(Slot::decode);
        let finish = |Slot { tag, decoder, cache, error, .. }: Slot<_, _>| Finished {
            tag,
            cache,
            generation: error.map_or_else(|| decoder.into_generation(), Generation::failed),
        };
        self.running.extract_if(.., |slot| slot.is_done()).map(finish).collect()
    }

    /// Two halves of the jobs take turns: one is decoded while the device works for the other.
    fn overlap(&mut self) {
        let (jobs, earlier) = (self.running.len(), self.exchange.take());
        let is_split = jobs >= OVERLAP_FROM;
        self.pass(if is_split && earlier.is_none() { jobs / 2 } else { jobs });
        earlier.into_iter().for_each(|exchange| self.collect(exchange));
        self.exchange = self.ask();
        if let Some(exchange) = self.exchange.take_if(|_| !is_split) {
            self.collect(exchange);
        }
    }
}

/// Generates one text, and shows it to `watch` after each pass. An error from `watch` ends the work.
pub fn generate<M: Model, E: From<Error>>(
    model: &mut M,
    job: Job,
    batching: Batching,
    mut watch: impl FnMut(Progress) -> Result<(), E>,
) -> Result<Generation, E> {
    let mut scheduler = Scheduler::new(model, batching);
    scheduler.measure(&job)?;
    scheduler.submit((), job, Cache::default());
    loop {
        match scheduler.step().pop().map(|finished| finished.generation) {
            Some(Generation { error: Some(message), .. }) => return Err(Error::Failure(message).into()),
            Some(generation) => return Ok(generation),
            None => scheduler.progress().try_for_each(|(_, progress)| watch(progress))?,
        }
    }
}
