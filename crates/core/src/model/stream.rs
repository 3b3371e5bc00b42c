//! The tokens of one request to a server, as they arrive. Branches that ask for the same thing share them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Poll, Waker};

use super::{Abilities, Continuation, Seat, Served, Server};
use crate::error::Result;
use crate::failure;
use crate::text::Prefix;

#[derive(Default)]
struct Arrivals {
    tokens: Vec<Served>,
    outcome: Option<Result<()>>,
    is_abandoned: bool,
    waiting: Vec<Waker>,
    /// Until a reader takes it on to its next request.
    seat: Option<Arc<Seat>>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("nothing panics with a stream held")
}

/// The server's end of a stream.
pub struct Sink {
    arrivals: Arc<Mutex<Arrivals>>,
    received: Arc<AtomicU64>,
}

impl Sink {
    /// Whether anyone still reads it. If not, the request should be dropped.
    pub fn is_wanted(&self) -> bool {
        !lock(&self.arrivals).is_abandoned
    }

    /// Whether no token has come yet.
    pub fn is_empty(&self) -> bool {
        lock(&self.arrivals).tokens.is_empty()
    }

    /// Hands on the next tokens.
    pub fn push(&self, tokens: impl IntoIterator<Item = Served>) {
        self.update(|arrivals| {
            let before = arrivals.tokens.len();
            arrivals.tokens.extend(tokens);
            self.received.fetch_add((arrivals.tokens.len() - before) as u64, Relaxed);
        });
    }

    /// Ends the stream. An error fails the texts that read that far.
    pub fn finish(self, outcome: Result<()>) {
        self.update(|arrivals| arrivals.outcome = Some(outcome));
    }

    fn update(&self, change: impl FnOnce(&mut Arrivals)) {
        let mut arrivals = lock(&self.arrivals);
        change(&mut arrivals);
        for waker in arrivals.waiting.drain(..) {
            waker.wake();
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.update(|arrivals| {
            arrivals.outcome.get_or_insert_with(|| Err(failure!("a request to the server was lost")));
        });
    }
}

/// The readers' end. The request is dropped with the last of them.
pub(crate) struct Stream {
    pub request: Arc<Continuation>,
    /// Names the request's prompt.
    pub start: Prefix,
    arrivals: Arc<Mutex<Arrivals>>,
}

impl Stream {
    /// Waits for a token. `None` if the stream ended before it, which is never before the first.
    pub async fn token(&self, index: usize) -> Result<Option<Served>> {
        std::future::poll_fn(|context| {
            let mut arrivals = lock(&self.arrivals);
            Poll::Ready(match (arrivals.tokens.get(index), &arrivals.outcome) {
                (Some(served), _) => Ok(Some(served.clone())),
                (None, Some(Ok(()))) if index == 0 => Err(failure!("the server drew no token")),
                (None, Some(outcome)) => outcome.clone().map(|()| None),
                (None, None) => {
                    arrivals.waiting.push(context.waker().clone());
                    return Poll::Pending;
                }
            })
        })
        .await
    }

    /// Stops reading. Returns its seat, unless the server is still writing there for another reader.
    pub fn leave(self: Arc<Self>) -> Option<Arc<Seat>> {
        let is_alone = Arc::strong_count(&self) == 1;
        let mut arrivals = lock(&self.arrivals);
        let is_over = arrivals.outcome.is_some() || arrivals.tokens.len() == self.request.max_tokens;
        arrivals.seat.take_if(|_| is_alone || is_over)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut arrivals = lock(&self.arrivals);
        arrivals.is_abandoned = true;
        arrivals.seat = None;
    }
}

/// A scheduler's requests to its server.
pub(crate) struct Streams {
    server: Arc<dyn Server>,
    pub abilities: Abilities,
    /// Those that another job may join, unless sharing is off.
    joinable: Option<Mutex<Vec<Weak<Stream>>>>,
    pub requests: AtomicU64,
    pub received: Arc<AtomicU64>,
}

impl Streams {
    pub fn new(server: Arc<dyn Server>, sharing: bool) -> Self {
        Self {
            abilities: server.abilities(),
            server,
            joinable: sharing.then(Mutex::default),
            requests: AtomicU64::new(0),
            received: Arc::default(),
        }
    }

    /// `start` names the request's prompt, and `seat` is that of the text's last request.
    pub fn open(&self, request: Continuation, start: Prefix, seat: Option<Arc<Seat>>) -> Arc<Stream> {
        let mut joinable = self.joinable.as_ref().map(lock);
        if let Some(streams) = &joinable {
            let mut others = streams.iter().filter_map(Weak::upgrade);
            if let Some(same) = others.find(|other| other.start == start && *other.request == request) {
                return same;
            }
        }

        let seat = seat.unwrap_or_else(|| Arc::new(Seat));
        let arrivals = Arc::new(Mutex::new(Arrivals { seat: Some(seat.clone()), ..Arrivals::default() }));
        let sink = Sink { arrivals: arrivals.clone(), received: self.received.clone() };
        let stream = Arc::new(Stream { request: Arc::new(request), start, arrivals });
        if let Some(streams) = &mut joinable {
            streams.retain(|other| other.strong_count() > 0);
            streams.push(Arc::downgrade(&stream));
        }
        self.requests.fetch_add(1, Relaxed);
        self.server.clone().start(stream.request.clone(), Arc::downgrade(&seat), sink);
        stream
    }
}
