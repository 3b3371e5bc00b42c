//! Where a job's branches leave their requests for the scheduler.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use futures_channel::oneshot;

use super::{Cache, Rewind};
use crate::error::Error;
use crate::model::{Answer, Question, Stream};
use crate::text::{Prefix, SharedHistory, Token};

/// A branch waits for the logits after the first `len` tokens of its history.
pub(crate) struct PendingRead {
    /// 0 is the model that writes, and the chain's second models follow.
    pub model: usize,
    pub history: SharedHistory,
    pub len: usize,
    /// Tokens that are known to follow, whose rows can come from the same pass.
    pub ahead: Vec<Token>,
    pub cache: Cache,
    pub reply: oneshot::Sender<Cache>,
}

/// A branch waits to hear from a device about a row.
pub(crate) struct PendingQuestion {
    pub text: Prefix,
    pub question: Question,
    pub reply: oneshot::Sender<Answer>,
}

/// The text that a search has offered for streaming.
pub(crate) struct Shown {
    pub history: SharedHistory,
    pub frontier: usize,
    pub rewinds: imbl::Vector<Arc<Rewind>>,
}

#[derive(Default)]
pub(crate) struct Mail {
    pub reads: Vec<PendingRead>,
    pub questions: Vec<PendingQuestion>,
    /// The requests to a server that the branches have begun to read.
    pub streams: Vec<Weak<Stream>>,
    pub shown: Option<Shown>,
    pub error: Option<Error>,
}

#[derive(Clone, Default)]
pub(crate) struct Mailbox(Arc<Mutex<Mail>>);

impl Mailbox {
    pub fn open(&self) -> MutexGuard<'_, Mail> {
        self.0.lock().expect("nothing panics with the mail held")
    }

    /// Posts a request, and waits for its reply. If the job fails instead, the scheduler drops the waiting search.
    pub async fn ask<T>(&self, post: impl FnOnce(&mut Mail, oneshot::Sender<T>)) -> T {
        let (reply, replied) = oneshot::channel();
        post(&mut self.open(), reply);
        match replied.await {
            Ok(value) => value,
            Err(oneshot::Canceled) => std::future::pending().await,
        }
    }

    /// Fails the job, at the latest when its search next waits.
    pub fn report(&self, error: Error) {
        self.open().error.get_or_insert(error);
    }

    /// Fails the job here and now, so that searches need no error handling.
    pub async fn fail<T>(&self, error: Error) -> T {
        self.report(error);
        std::future::pending().await
    }
}
