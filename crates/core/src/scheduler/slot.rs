//! A running job: its search as a future, and the requests that it is waiting on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use futures_util::future::BoxFuture;

use super::budget::Footprint;
use crate::error::{Error, Result};
use crate::failure;
use crate::model::{Stream, Streams};
use crate::search::{
    Branch, Cache, Generation, Job, Leases, Mailbox, PendingQuestion, PendingRead, Progress, Rewind, Shown,
};
use crate::text::{Prefix, Vocabulary, complete_text};

/// Turns a job's first branch into its text.
pub(super) type Work<'a> = Box<dyn FnOnce(Branch) -> BoxFuture<'a, Generation> + Send + 'a>;

pub(super) struct Slot<'a, T> {
    pub tag: T,
    pub job: Job,
    pub footprint: Footprint,
    /// The first model's newest cache, for a job that continues this one's text.
    pub cache: Cache,
    pub leases: Leases,
    /// Whether it has given its memory up, and waits for older jobs to end.
    pub is_preempted: bool,
    /// The most tokens that any of its texts has had.
    reached: usize,
    pub reads: Vec<PendingRead>,
    pub questions: Vec<PendingQuestion>,
    /// The texts of the questions that a device is working on.
    pub asked: Vec<Prefix>,
    /// The requests to a server that it has read from.
    streams: Vec<Weak<Stream>>,
    pub outcome: Option<Result<Generation>>,
    running: Option<(BoxFuture<'a, Generation>, Mailbox)>,
    shown: Option<Shown>,
    /// Those of the shown text, side by side.
    rewinds: Vec<Rewind>,
    woken: Arc<Woken>,
}

struct Woken {
    flag: AtomicBool,
    /// It sleeps while all its jobs wait for a server.
    scheduler: Thread,
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.flag.store(true, Relaxed);
        self.scheduler.unpark();
    }
}

impl<'a, T> Slot<'a, T> {
    pub fn new(tag: T, job: Job, footprint: Footprint) -> Self {
        Self {
            tag,
            reached: job.prompt.tokens.len(),
            job,
            footprint,
            cache: Cache::default(),
            leases: Leases::default(),
            is_preempted: false,
            reads: Vec::new(),
            questions: Vec::new(),
            asked: Vec::new(),
            streams: Vec::new(),
            outcome: None,
            running: None,
            shown: None,
            rewinds: Vec::new(),
            woken: Arc::new(Woken { flag: AtomicBool::new(true), scheduler: std::thread::current() }),
        }
    }

    /// Runs the work until it first needs the model.
    pub fn begin(
        &mut self,
        vocabulary: &Arc<Vocabulary>,
        streams: Option<Arc<Streams>>,
        mut cache: Cache,
        work: Work<'a>,
    ) {
        if self.job.chain.needs().hidden_states && !cache.has_hidden_states() {
            cache = Cache::default();
        }
        cache.lease_to(&mut self.leases);
        self.cache = cache.clone();
        match Error::contain(|| {
            Branch::new(self.job.clone(), vocabulary, self.footprint.context, cache, streams)
        }) {
            Ok(branch) => {
                let mailbox = branch.mailbox().clone();
                self.running = Some((work(branch), mailbox));
                self.poll();
            }
            Err(error) => self.end(Err(error)),
        }
    }

    /// Runs the search for as long as it has what it needs, and collects its new requests.
    pub fn poll(&mut self) {
        while let Some((future, mailbox)) = &mut self.running
            && self.woken.flag.swap(false, Relaxed)
        {
            let waker = Waker::from(self.woken.clone());
            // A fault in someone's new strategy must not cost the other jobs.
            let polled = Error::contain(|| future.as_mut().poll(&mut Context::from_waker(&waker)));
            let mail = std::mem::take(&mut *mailbox.open());
            self.reached = mail.reads.iter().map(|read| read.len).fold(self.reached, usize::max);
            self.reads.extend(mail.reads);
            self.questions.extend(mail.questions);
            self.streams.extend(mail.streams);
            self.streams.retain(|stream| stream.strong_count() > 0);
            if let Some(shown) = mail.shown {
                let new = self.rewinds.len()..shown.rewinds.len();
                self.rewinds.extend(new.map(|index| Rewind::clone(&shown.rewinds[index])));
                self.shown = Some(shown);
            }
            match (mail.error, polled) {
                (Some(error), _) | (None, Err(error)) => self.end(Err(error)),
                (None, Ok(Poll::Ready(generation))) => self.end(Ok(generation)),
                (None, Ok(Poll::Pending)) => {}
            }
        }
        if self.running.is_some() && self.texts().next().is_none() {
            self.end(Err(failure!("the search is waiting for something other than its branches")));
        }
    }

    pub fn end(&mut self, outcome: Result<Generation>) {
        self.outcome.get_or_insert(outcome);
        self.running = None;
        self.reads.clear();
        self.questions.clear();
    }

    pub fn preempt(&mut self) {
        self.is_preempted = true;
        self.leases.revoke();
        // These have rows of logits and hidden states too.
        self.cache = Cache::default();
        for read in &mut self.reads {
            read.cache = Cache::default();
        }
        self.footprint.shared = 0;
    }

    /// The most bytes that it needs while its texts grow by `tokens` more.
    pub fn bytes_after(&self, tokens: usize) -> usize {
        self.footprint.bytes_at(self.reached + tokens)
    }

    /// The texts that it is waiting on.
    pub fn texts(&self) -> impl Iterator<Item = Prefix> {
        let reads = self.reads.iter().map(|read| read.history.prefix(read.len));
        let questions = self.questions.iter().map(|question| question.text).chain(self.asked.iter().copied());
        reads.chain(questions).chain(self.streams.iter().filter_map(|stream| Some(stream.upgrade()?.start)))
    }

    /// Whether it can do nothing until a server sends more.
    pub fn waits_for_server(&self) -> bool {
        self.outcome.is_none() && self.reads.is_empty() && !self.woken.flag.load(Relaxed)
    }

    pub fn progress(&self) -> Progress<'_> {
        let Some(Shown { history, frontier, .. }) = &self.shown else {
            let lengths = self.reads.iter().map(|read| read.history.output().len());
            return Progress { tokens: lengths.max().unwrap_or(0), ..Progress::default() };
        };
        let start = history.prompt_len();
        let end = history.len().min(start.saturating_add(self.job.limits.max_tokens));
        let behind = history.text_of(start..*frontier);
        let settled = complete_text(&behind[..behind.len() - self.job.limits.held_back(behind)]).len();
        Progress { text: history.text_of(start..end), tokens: end - start, settled, rewinds: &self.rewinds }
    }
}
