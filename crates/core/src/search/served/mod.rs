//! The step on a server, which runs ahead while the chain checks behind it.
//!
//! A dry run of the chain says how each token should be drawn. A token that the server drew in just that way
//! is taken as it is. Any other is kept or replaced, by the top tokens that came with it, as in speculative
//! sampling. Where those do not decide, the server is asked again from here. So every token has the chain's
//! own distribution.

mod feed;
mod order;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use self::feed::Feed;
use self::order::{LEAST_TOP_TOKENS, Order};
use super::next::{Notes, Prediction};
use super::{Branch, Next};
use crate::error::Error;
use crate::failure;
use crate::model::{Continuation, Served, Stream, Streams};
use crate::sampling::{Candidates, Distribution, Sampler, TopTokens};
use crate::strategy::{Draw, Inputs};
use crate::text::Token;

/// These name the coins of a request's seed, and of whether its token is kept.
const SEED_COIN: [u64; 2] = [1, 0];
const KEEPING_COIN: [u64; 2] = [1, 1];
/// Past `max_tokens`, a detector may want only a few more.
const LOOKAHEAD_TOKENS: usize = 32;
/// A bias that no model overcomes.
const FORCING: f32 = 100.0;

impl Branch {
    /// The next token, unless the chain leaves none, and what is known of its draw.
    pub(super) async fn draw_on_server(&mut self, streams: &Streams) -> Option<(Next, Token)> {
        self.check_can_grow();
        if let Some(&token) = self.inserting.last() {
            return Some((self.insertion(streams, token).await, token));
        }
        let inputs = self.read_second_models().await;
        let order = match Order::new(self, &inputs, &streams.abilities) {
            Ok(order) => order,
            Err(error) => return self.mailbox().fail(error).await,
        };
        self.count_next_row();
        self.feed.note_step(order.needs_top_tokens);
        loop {
            let (request, served) = self.next_served(streams, &order).await;
            let drawn_by = &request.sampler;
            let top = served.among.as_ref().map(|(_, top)| top);
            if order.is_whole_step && *drawn_by == order.sampler && (top.is_some() || !order.needs_top_tokens)
            {
                let is_allowed = order.sampler.bias(served.token) > f32::NEG_INFINITY;
                return is_allowed.then(|| self.take_as_drawn(order.step.edits, served));
            }
            let top = match top {
                Some(top) if top.decides(&order.step.start) => Some(top.clone()),
                Some(top) if !order.is_whole_step => {
                    Some(self.lengthen(streams, top.clone(), &order.step.start).await)
                }
                _ => None,
            };
            if let Some(top) = top {
                return self.draw_here(&order, &inputs, drawn_by, &served, top);
            }
            self.feed.abandon();
        }
    }

    /// The server's next token and its request, which is a new one if none is running ahead of this text.
    async fn next_served(&mut self, streams: &Streams, order: &Order) -> (Arc<Continuation>, Served) {
        loop {
            let key = self.key();
            let Some((stream, index)) = self.feed.place_after(key) else {
                self.request(streams, order);
                continue;
            };
            match stream.token(index).await {
                Ok(Some(served)) => {
                    self.feed.advance(key.then(served.token));
                    return (stream.request.clone(), served);
                }
                Ok(None) => {
                    drop(stream);
                    self.feed.finish();
                }
                Err(error) => return self.mailbox().fail(error).await,
            }
        }
    }

    fn request(&mut self, streams: &Streams, order: &Order) {
        let to_limit = self.limit().checked_sub(self.len()).filter(|&left| left > 0);
        let most = to_limit.unwrap_or(LOOKAHEAD_TOKENS).min(self.shared.context - self.len());
        let window = self.feed.window();
        let request = Continuation {
            sampler: order.sampler.clone(),
            seed: if order.sampler.is_greedy() { 0 } else { self.rng.noise(SEED_COIN) },
            max_tokens: window.map_or(most, |window| window.min(most)),
            top_tokens: window.map_or(0, |_| order.top_tokens),
            prompt: self.tokens().to_vec(),
        };
        self.follow(streams, request);
    }

    fn follow(&mut self, streams: &Streams, request: Continuation) -> Arc<Stream> {
        let seat = self.feed.take_seat();
        let stream = streams.open(request, self.key(), seat);
        self.mailbox().open().streams.push(Arc::downgrade(&stream));
        self.feed.follow(stream.clone());
        stream
    }

    /// The best token after `biases`, with its log-probability and the top tokens.
    async fn ask_once(&mut self, streams: &Streams, biases: Vec<(Token, f32)>) -> (Token, f32, TopTokens) {
        self.feed.abandon();
        let request = Continuation {
            sampler: Sampler::greedy(biases),
            seed: 0,
            max_tokens: 1,
            top_tokens: LEAST_TOP_TOKENS.min(streams.abilities.top_tokens),
            prompt: self.tokens().to_vec(),
        };
        let answer = self.follow(streams, request).token(0).await;
        self.feed.abandon();
        match answer {
            Ok(Some(Served { token, among: Some((log_probability, top)) })) => (token, log_probability, top),
            Ok(_) => self.mailbox().fail(failure!("the server listed no top tokens")).await,
            Err(error) => self.mailbox().fail(error).await,
        }
    }

    /// The likeliest tokens to come next, for a branch whose model is a server.
    pub(crate) async fn top_tokens_on_server(&mut self) -> TopTokens {
        let streams = self.shared.streams.clone().expect("the model is a server");
        self.ask_once(&streams, Vec::new()).await.2
    }

    /// An inserted token needs the server only if a part wants it measured.
    async fn insertion(&mut self, streams: &Streams, token: Token) -> Next {
        let mut top = None;
        if !self.wanted_measures().is_empty() {
            self.count_next_row();
            let (forced, log_probability, mut listed) = self.ask_once(streams, vec![(token, FORCING)]).await;
            listed.add(token, if forced == token { log_probability } else { -FORCING });
            top = Some(listed);
        }
        self.shared.draws.fetch_add(1, Relaxed);
        self.served_next(top, true, Candidates::narrowed(vec![(token, 0.0)], 0), Notes::default())
    }

    /// Finds the tokens below a list, one request each, until it holds all that `sampler` keeps.
    async fn lengthen(&mut self, streams: &Streams, mut top: TopTokens, sampler: &Sampler) -> TopTokens {
        loop {
            // Penalties are left out, so whatever comes is a ceiling for all that is still unlisted.
            let boosts =
                sampler.biases.iter().filter(|&&(token, bias)| bias > 0.0 && top.get(token).is_none());
            let bans = top.listed().iter().map(|&(token, _)| (token, f32::NEG_INFINITY));
            let mut biases: Vec<_> = boosts.copied().chain(bans).collect();
            biases.sort_by_key(|bias| bias.0);
            if top.listed().len() == self.vocabulary().size() {
                return top;
            }
            if biases.len() > streams.abilities.biases {
                let error = Error::Unservable("it edits more tokens than the server takes".to_owned());
                return self.mailbox().fail(error).await;
            }
            let (token, log_probability, _) = self.ask_once(streams, biases).await;
            let is_last = top.get(token).is_some();
            top.add(token, log_probability);
            if is_last || top.decides_under(sampler, log_probability + sampler.bias(token).max(0.0)) {
                return top;
            }
        }
    }

    fn take_as_drawn(&self, edited: Candidates<'static>, Served { token, among }: Served) -> (Next, Token) {
        let top = among.map(|(log_probability, mut top)| {
            top.add(token, log_probability);
            top
        });
        self.shared.draws.fetch_add(1, Relaxed);
        (self.served_next(top, false, edited, Notes::default()), token)
    }

    /// Runs the chain on top tokens that decide it, and keeps the server's token as often as that allows.
    fn draw_here(
        &self,
        order: &Order,
        inputs: &Inputs,
        drawn_by: &Sampler,
        served: &Served,
        top: TopTokens,
    ) -> Option<(Next, Token)> {
        let mut proposed = top.candidates();
        let is_proposal_known = served.among.as_ref().is_some_and(|(_, listed)| listed.decides(drawn_by));
        let mut candidates = top.candidates();
        let notes = self.shape(&mut candidates, inputs, |_, _| {});
        let mut next = self.served_next(Some(top), order.step.needs_candidates, candidates, notes);
        if self.chain().draw == Draw::Best || !is_proposal_known || self.ledger.skipped.is_some() {
            return self.draw(&mut next).map(|token| (next, token));
        }
        drawn_by.apply(&mut proposed);
        let token =
            self.keep_or_replace(served.token, &proposed.distribution(), &next.candidates.distribution())?;
        self.shared.draws.fetch_add(1, Relaxed);
        Some((next, token))
    }

    /// Speculative sampling: turns a `token` drawn from `proposed` into one drawn from `wanted`.
    fn keep_or_replace(&self, token: Token, proposed: &Distribution, wanted: &Distribution) -> Option<Token> {
        let log_ratio = wanted.log_probability(token) - proposed.log_probability(token);
        if wanted.logit(token).is_finite() && self.rng.toss(KEEPING_COIN, log_ratio.exp()) {
            return Some(token);
        }
        let shortfall = |(token, _)| {
            let missing = wanted.log_probability(token).exp() - proposed.log_probability(token).exp();
            (token, missing.max(0.0).ln() as f32)
        };
        let mut rest = Candidates::narrowed(wanted.iter().map(shortfall).collect(), 0);
        // Rounding may leave nothing.
        self.rng.draw(&rest.distribution()).or_else(|| self.rng.draw(wanted))
    }

    fn served_next(
        &self,
        top: Option<TopTokens>,
        has_candidates: bool,
        candidates: Candidates<'static>,
        notes: Notes,
    ) -> Next {
        let prediction = Prediction::Served { top, has_candidates };
        Next { shared: self.shared.clone(), prediction, candidates, notes }
    }
}
