//! Admits jobs as room allows, and takes them through the model step by step.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::BoxFuture;
use rayon::prelude::*;

use super::budget::Footprint;
use super::exchange::Exchange;
use super::pass::Pass;
use super::rehearsal::Rehearsals;
use super::slot::{Slot, Work};
use crate::error::{Error, Result};
use crate::model::{DynModel, Model, SecondModel, Streams};
use crate::search::{Branch, Cache, Generation, Job, MOST_AHEAD, Progress};
use crate::text::Prefix;

/// How work is grouped into passes. None of this changes a text.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    /// Jobs are let in while fewer than this many different texts are running.
    pub batch: usize,
    /// The bytes of KV cache that the running jobs may hold. Unset, it is the model's `spare_bytes`.
    pub kv_memory: Option<usize>,
    /// Compute a text once, however many jobs are writing it.
    pub sharing: bool,
    /// Speculative decoding: fill the rows of a pass that cost nothing with the continuation of a repeat.
    pub drafting: bool,
}

impl Default for Batching {
    fn default() -> Self {
        Self { batch: 64, kv_memory: None, sharing: true, drafting: true }
    }
}

/// A job that joins a running text needs no row, but it may part from that text later.
const MOST_JOBS_PER_ROW: usize = 8;
/// With fewer jobs than this, launching a second pass takes the host longer than decoding half of them.
const OVERLAP_FROM: usize = 128;
/// A job begins, or is read again, only if every job then has room for this many more tokens.
const HEADROOM: usize = 256;
/// A step waits no longer than this for a server, so that its caller can show progress or stop.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// A job that has ended.
pub struct Finished<T> {
    /// What it was submitted with.
    pub tag: T,
    /// Its text, or why it failed.
    pub generation: Generation,
    /// For a job that continues the text.
    pub cache: Cache,
}

/// Runs jobs on a model. Each job carries a tag of the caller's, and comes back with it.
pub struct Scheduler<'a, T> {
    model: &'a mut dyn DynModel,
    batching: Batching,
    kv_memory: usize,
    running: Vec<Slot<'a, T>>,
    waiting: VecDeque<(Slot<'a, T>, Work<'a>)>,
    exchange: Option<Exchange>,
    /// If the model is a server.
    streams: Option<Arc<Streams>>,
    rehearsals: Rehearsals,
    passes: u64,
    rows: u64,
}

fn search<'a>(branch: Branch) -> BoxFuture<'a, Generation> {
    let search = branch.chain().search.clone();
    Box::pin(async move { search.run(branch).await.into_generation() })
}

/// The most bytes that these jobs need while each of their texts grows by `tokens` more.
fn bytes_after<T>(slots: &[Slot<T>], tokens: usize) -> usize {
    slots.iter().map(|slot| slot.bytes_after(tokens)).fold(0, usize::saturating_add)
}

impl<'a, T: Send> Scheduler<'a, T> {
    /// A scheduler with no jobs yet.
    pub fn new(model: &'a mut impl Model, batching: Batching) -> Self {
        let capacity = model.capacity();
        let kv_memory = batching.kv_memory.unwrap_or(capacity.spare_bytes).min(capacity.cache_bytes);
        model.limit_cache(kv_memory);
        let streams = model.server().map(|server| Arc::new(Streams::new(server, batching.sharing)));
        let most_texts = streams.as_ref().map_or(usize::MAX, |streams| streams.abilities.texts);
        Self {
            model,
            batching: Batching { batch: batching.batch.min(most_texts), ..batching },
            streams,
            rehearsals: Rehearsals::default(),
            kv_memory,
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

    /// Whether every job has come back.
    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    /// The passes of the models so far, and the requests to a server.
    pub fn passes(&self) -> u64 {
        self.passes + self.streams.as_ref().map_or(0, |streams| streams.requests.load(Relaxed))
    }

    /// The tokens that those passes read, and that the server sent.
    pub fn rows(&self) -> u64 {
        self.rows + self.streams.as_ref().map_or(0, |streams| streams.received.load(Relaxed))
    }

    /// How far each running job has come.
    pub fn progress(&self) -> impl Iterator<Item = (&T, Progress<'_>)> {
        self.running.iter().map(|slot| (&slot.tag, slot.progress()))
    }

    /// Fails if `job` could never run: for its length, its memory, or something that its chain needs.
    pub fn check(&self, job: &Job) -> Result<()> {
        self.footprint(job).map(drop)
    }

    fn footprint(&self, job: &Job) -> Result<Footprint> {
        let footprint = Footprint::of(job, self.model, self.kv_memory);
        // A rehearsal can name the strategy that a server cannot serve.
        if let Some(streams) = &self.streams
            && matches!(footprint, Ok(_) | Err(Error::Unservable(_)))
        {
            self.rehearsals.check(job, self.model.any_vocabulary(), streams.abilities)?;
        }
        footprint
    }

    /// Adds a job, with the cache of one whose text it continues, or an empty one. A job that cannot
    /// run comes back as failed.
    pub fn submit(&mut self, tag: T, job: Job, cache: Cache) {
        let footprint = self.footprint(&job);
        self.submit_work(tag, job, footprint, cache, Box::new(search));
    }

    fn submit_work(&mut self, tag: T, job: Job, footprint: Result<Footprint>, cache: Cache, work: Work<'a>) {
        let mut slot = Slot::new(tag, job, footprint.clone().unwrap_or_default());
        if let Err(error) = footprint {
            slot.end(Err(error));
            self.running.push(slot);
        } else if self.has_room(&slot) {
            self.begin(slot, cache, work);
        } else {
            // No memory is set aside for a waiting job, so it cannot keep its cache.
            self.waiting.push_back((slot, work));
        }
    }

    fn begin(&mut self, mut slot: Slot<'a, T>, cache: Cache, work: Work<'a>) {
        slot.begin(self.model.any_vocabulary(), self.streams.clone(), cache, work);
        self.running.push(slot);
    }

    fn has_room(&self, slot: &Slot<T>) -> bool {
        if self.running.is_empty() {
            return true;
        }
        let Batching { batch, sharing, .. } = self.batching;
        let most_jobs = batch.max(1).saturating_mul(if sharing { MOST_JOBS_PER_ROW } else { 1 });
        let needed = bytes_after(&self.running, HEADROOM).saturating_add(slot.bytes_after(HEADROOM));
        if self.running.len() >= most_jobs || needed > self.kv_memory {
            return false;
        }
        let texts: HashSet<Prefix> = self.running.iter().flat_map(Slot::texts).collect();
        texts.len() < batch || texts.contains(&Prefix::of(&slot.job.prompt.tokens))
    }

    /// One pass of each model, and every draw that it allows. Returns the jobs that ended.
    pub fn step(&mut self) -> Vec<Finished<T>> {
        let finished = |Slot { tag, cache, outcome, .. }: Slot<T>| Finished {
            tag,
            generation: outcome.expect("it has ended").unwrap_or_else(Generation::failed),
            cache,
        };
        self.advance();
        self.running.extract_if(.., |slot| slot.outcome.is_some()).map(finished).collect()
    }

    /// On a device, two halves of the jobs take turns: one is decoded while the device works for the other.
    fn advance(&mut self) {
        while self.waiting.front().is_some_and(|(slot, _)| self.has_room(slot)) {
            let (slot, work) = self.waiting.pop_front().expect("it was just seen");
            self.begin(slot, Cache::default(), work);
        }
        if self.streams.is_some() && !self.is_idle() && self.running.iter().all(Slot::waits_for_server) {
            std::thread::park_timeout(LONGEST_WAIT);
        }
        let jobs = self.share_memory();
        let takes_turns = self.model.any_capacity().is_asynchronous && jobs >= OVERLAP_FROM;
        let earlier = self.exchange.take();
        self.run_passes(if takes_turns && earlier.is_none() { jobs / 2 } else { jobs });
        self.poll();

        let mut has_answers = earlier.is_some();
        if let Some(earlier) = earlier {
            earlier.collect(&mut self.running);
        }
        self.exchange = Exchange::send(&mut self.running);
        if let Some(exchange) = self.exchange.take_if(|_| !takes_turns) {
            exchange.collect(&mut self.running);
            has_answers = true;
        }
        if has_answers {
            self.poll();
        }
    }

    /// Gives the memory to the oldest jobs, and preempts the rest. Returns how many can run. The oldest
    /// always can, since a job that does not fit alone is refused.
    fn share_memory(&mut self) -> usize {
        let mut jobs = self.running.iter().take_while(|slot| !slot.is_preempted).count();
        while jobs > 1 && bytes_after(&self.running[..jobs], MOST_AHEAD) > self.kv_memory {
            jobs -= 1;
            self.running[jobs].preempt();
        }
        while jobs < self.running.len()
            && (jobs == 0 || bytes_after(&self.running[..=jobs], HEADROOM) <= self.kv_memory)
        {
            self.running[jobs].is_preempted = false;
            jobs += 1;
        }
        jobs
    }

    fn poll(&mut self) {
        // A server wakes few jobs at a time, and may want the other cores itself.
        if self.streams.is_some() || self.running.iter().any(|slot| slot.job.chain.needs().one_thread) {
            for slot in &mut self.running {
                slot.poll();
            }
        } else {
            self.running.par_iter_mut().for_each(Slot::poll);
        }
    }

    /// Serves the first `jobs` jobs.
    fn run_passes(&mut self, jobs: usize) {
        let rewinding = self.running.iter().filter(|slot| slot.job.chain.strategy_needs.depth > 0);
        let texts_that_rewind = rewinding.map(|slot| slot.job.chain.width()).sum();
        let slots = &mut self.running[..jobs];
        let mut second_models: Vec<SecondModel> = Vec::new();
        for second in slots.iter().flat_map(|slot| &slot.job.chain.second_models) {
            if !second_models.iter().any(|known| known.is(second)) {
                second_models.push(second.clone());
            }
        }

        let mut run = |model: &mut dyn DynModel, second: Option<&SecondModel>| {
            let rows = Pass { model, second, batching: self.batching }.run(slots, texts_that_rewind);
            self.passes += u64::from(rows > 0);
            self.rows += rows as u64;
        };
        run(self.model, None);
        for second in &second_models {
            let mut model = second.lock();
            model.limit_cache(self.kv_memory);
            run(&mut *model, Some(second));
        }
    }

    /// Runs its one job to the end, and shows it to `watch` after each pass.
    fn finish_alone<E: From<Error>>(
        mut self,
        mut watch: impl FnMut(Progress) -> Result<(), E>,
    ) -> Result<Generation, E> {
        loop {
            self.advance();
            match self.running[0].outcome.take() {
                Some(outcome) => return Ok(outcome?),
                None => watch(self.running[0].progress())?,
            }
        }
    }
}

/// Generates one text, and shows it to `watch` after each pass. An error from `watch` ends the work.
pub fn generate<M: Model, E: From<Error>>(
    model: &mut M,
    job: Job,
    batching: Batching,
    watch: impl FnMut(Progress) -> Result<(), E>,
) -> Result<Generation, E> {
    let mut scheduler = Scheduler::new(model, batching);
    scheduler.submit((), job, Cache::default());
    scheduler.finish_alone(watch)
}

/// Runs `work` in place of the job's search, and returns what it does.
pub(crate) fn drive<R: Send, F: Future<Output = R> + Send>(
    model: &mut impl Model,
    job: Job,
    work: impl FnOnce(Branch) -> F + Send,
) -> Result<R> {
    let mut result = None;
    let place = &mut result;
    let mut scheduler = Scheduler::new(model, Batching::default());
    let work: Work = Box::new(move |branch| {
        Box::pin(async move {
            *place = Some(work(branch).await);
            Generation::default()
        })
    });
    let footprint = Footprint::of(&job, scheduler.model, scheduler.kv_memory);
    scheduler.submit_work((), job, footprint, Cache::default(), work);
    scheduler.finish_alone(|_| Ok::<_, Error>(()))?;
    Ok(result.expect("the work has ended"))
}
