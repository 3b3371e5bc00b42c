//! The `Server` trait: a model elsewhere that continues texts, and shows only the top of each distribution.

use std::sync::{Arc, Weak};

use super::{Capacity, Extend, Extended, Model, Provenance, Sink};
use crate::error::{Error, Result};
use crate::sampling::{Filter, Sampler, TopTokens};
use crate::text::{Token, Vocabulary};

/// A request to a server.
#[derive(Clone, Debug, PartialEq)]
pub struct Continuation {
    /// How each token is drawn.
    pub sampler: Sampler,
    /// Decides the draws.
    pub seed: u64,
    /// The most tokens to draw. A server may stop sooner, after at least one.
    pub max_tokens: usize,
    /// How many of the likeliest tokens to list with each, if any.
    pub top_tokens: usize,
    /// All the tokens so far.
    pub prompt: Vec<Token>,
}

/// A token that a server drew.
#[derive(Clone, Debug)]
pub struct Served {
    /// Its id.
    pub token: Token,
    /// If top tokens were asked for: its own log-probability, and those.
    pub among: Option<(f32, TopTokens)>,
}

/// Stands for one text, for as long as that is being written, so that its requests can find its cache.
pub struct Seat;

/// What a server can take.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// Texts at once.
    pub texts: usize,
    /// Top tokens listed with each token.
    pub top_tokens: usize,
    /// Biases in one request.
    pub biases: usize,
    /// Whether it can apply these filters, in this order.
    pub has_filters: fn(&[Filter]) -> bool,
}

/// Something that continues texts by itself.
pub trait Server: Send + Sync {
    /// What it can take.
    fn abilities(&self) -> Abilities;

    /// Starts on a request, without waiting. The tokens go to `sink`, for as long as that wants them.
    fn start(self: Arc<Self>, request: Arc<Continuation>, seat: Weak<Seat>, sink: Sink);
}

/// A [`Server`] as a [`Model`].
pub struct ServerModel {
    /// What draws the tokens.
    pub server: Arc<dyn Server>,
    /// What they mean.
    pub vocabulary: Arc<Vocabulary>,
    /// The most tokens that a text can hold.
    pub context: usize,
    /// What is known of the weights.
    pub provenance: Provenance,
}

pub(crate) fn no_whole_rows() -> Error {
    Error::Unservable("it needs whole rows of logits; use a local model".to_owned())
}

impl Model for ServerModel {
    type Snapshot = ();

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        Capacity { context: self.context, ..Capacity::default() }
    }

    fn empty(&self) {}

    fn prefix(&self, _: &(), _: usize) {}

    fn extend(&mut self, _: &[Extend<()>]) -> Result<Vec<Extended<()>>> {
        Err(no_whole_rows())
    }

    fn server(&self) -> Option<Arc<dyn Server>> {
        Some(self.server.clone())
    }

    fn provenance(&self) -> Result<Provenance> {
        Ok(self.provenance.clone())
    }
}
