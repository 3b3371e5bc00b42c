//! Servers of one model, as one. Each request has a thread, which tries again until some tokens have come.

use std::sync::{Arc, Weak};

use unloop_core::{Abilities, Continuation, Result, Seat, Served, Server, Sink, Vocabulary, failure};

use super::api::{Api, Description};
use super::endpoint::{Endpoint, Fault};
use super::slots::{Slots, TakenSlot};

/// The texts that a server without slots is sent at most. `--batch` sets how many it gets.
const MOST_TEXTS: usize = 1024;
/// A request that breaks off this often, with no token, may itself be what breaks the server.
const ATTEMPTS: usize = 6;

pub struct ServerPool<A> {
    api: A,
    servers: Vec<(Endpoint, Description)>,
    vocabulary: Arc<Vocabulary>,
    slots: Slots,
    abilities: Abilities,
}

impl<A: Api> ServerPool<A> {
    pub fn new(
        api: A,
        servers: Vec<(Endpoint, Description)>,
        vocabulary: Arc<Vocabulary>,
        top_tokens: usize,
    ) -> Self {
        let counts: Vec<usize> =
            servers.iter().map(|(_, server)| server.slots.unwrap_or(MOST_TEXTS)).collect();
        let texts = counts.iter().sum();
        let abilities = Abilities { texts, top_tokens, biases: A::BIASES, has_filters: A::has_filters };
        Self { slots: Slots::new(&counts, servers[0].0.timeout), api, servers, vocabulary, abilities }
    }

    fn serve(&self, request: &Arc<Continuation>, seat: &Weak<Seat>, sink: &Sink) -> Result<()> {
        let mut broken = 0;
        while let Some(slot) = self.slots.take(seat, request, || sink.is_wanted())? {
            match self.attempt(&slot, request, sink) {
                Ok(()) => break,
                Err(Fault::Permanent(error)) => return Err(error),
                Err(Fault::Broken(error)) => {
                    broken += 1;
                    if broken == ATTEMPTS {
                        return Err(error);
                    }
                    slot.failed(error);
                }
                Err(Fault::Unreachable(error) | Fault::Busy(error)) => slot.failed(error),
            }
            // The text keeps what has come, and asks again from there.
            if !sink.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn attempt(&self, slot: &TakenSlot, request: &Continuation, sink: &Sink) -> Result<(), Fault> {
        let (endpoint, known) = &self.servers[slot.server];
        if slot.follows_outage {
            let now = A::describe(endpoint, Some(&known.model))?;
            if now.weights != known.weights || now.context < known.context {
                let changed = failure!("{endpoint} came back with another model, or a shorter context");
                return Err(Fault::Permanent(changed));
            }
        }

        let mut unknown = None;
        let mut deliver = |tokens: Vec<Served>| {
            unknown = tokens
                .iter()
                .map(|served| served.token)
                .find(|&token| token as usize >= self.vocabulary.size());
            slot.delivered(sink.is_empty());
            if unknown.is_none() {
                sink.push(tokens.into_iter().map(|served| self.without_padding(served)));
            }
            unknown.is_none() && sink.is_wanted()
        };
        self.api.complete(endpoint, known.slots.map(|_| slot.number), request, &mut deliver)?;
        match unknown {
            Some(token) => {
                Err(Fault::Permanent(failure!("{endpoint} drew token {token}, which the tokenizer lacks")))
            }
            None => Ok(()),
        }
    }

    /// A model may have more logits than its tokenizer has tokens.
    fn without_padding(&self, mut served: Served) -> Served {
        if let Some((_, top)) = &mut served.among {
            top.retain(|token| (token as usize) < self.vocabulary.size());
        }
        served
    }
}

impl<A: Api> Server for ServerPool<A> {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn start(self: Arc<Self>, request: Arc<Continuation>, seat: Weak<Seat>, sink: Sink) {
        std::thread::spawn(move || {
            let outcome = self.serve(&request, &seat, &sink);
            sink.finish(outcome);
        });
    }
}
