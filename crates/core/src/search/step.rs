//! The one step that everything takes: shape the logits, draw a token, and let every strategy hear it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::next::Notes;
use super::{Branch, Drawn, Next};
use crate::strategy::{BranchView, Draw, Finish, Hook, Measures, Path, Step, TokenRecord};
use crate::text::Token;

impl Branch {
    /// Writes one token, and rewinds if that completes a match.
    pub async fn step(&mut self) {
        match self.draw_next().await {
            Some((mut next, token)) => {
                self.append(&mut next, token, Lookahead::Allowed);
                self.backtrack();
            }
            None => self.back_out(),
        }
    }

    /// `None` if the chain leaves no token.
    async fn draw_next(&mut self) -> Option<(Next, Token)> {
        if let Some(streams) = self.shared.streams.clone() {
            return self.draw_on_server(&streams).await;
        }
        let mut next = self.next_to_draw().await;
        self.draw(&mut next).map(|token| (next, token))
    }

    /// Steps until the text ends.
    pub async fn finish(mut self) -> Self {
        while !self.has_ended() {
            self.step().await;
        }
        // A search may keep the text, but a server has no more to do for it.
        self.feed = Default::default();
        self
    }

    /// Waits for the model, and returns the candidates for the next token as the chain leaves them.
    pub async fn next(&mut self) -> Next {
        self.check_can_grow();
        let (row, inputs) = self.read().await;
        let logits = self.whole_row(row).await;
        self.shaped(logits, &inputs)
    }

    /// Takes a token from `next`: the best under `greedy`, or else one at random. With none left, call
    /// [`Self::back_out`].
    pub fn draw(&self, next: &mut Next) -> Option<Token> {
        // A skip holds for this draw alone, so the distribution on record must not show it.
        let mut without_skipped = self.ledger.skipped.map(|token| {
            let mut others = next.candidates.clone();
            others.ban(token);
            others
        });
        let distribution = without_skipped.as_mut().unwrap_or(&mut next.candidates).distribution();
        let token = match self.chain().draw {
            Draw::Best => distribution.best()?,
            Draw::Sample => self.rng.draw(&distribution)?,
        };
        self.shared.draws.fetch_add(1, Relaxed);
        Some(token)
    }

    /// Appends a token of `next`, and shows it to every strategy. See [`Self::has_match`].
    pub fn push(&mut self, next: &mut Next, token: Token) {
        self.check_can_grow();
        self.append(next, token, Lookahead::Off);
    }

    /// A clone with `token` pushed.
    pub fn with(&self, next: &mut Next, token: Token) -> Self {
        let mut longer = self.clone();
        longer.push(next, token);
        longer
    }

    pub(super) fn check_can_grow(&self) {
        assert!(!self.has_ended(), "a search went on with a branch that has ended");
        assert!(!self.has_match(), "a search went on past a match; call `backtrack`, or drop the branch");
    }

    fn append(&mut self, next: &mut Next, token: Token, lookahead: Lookahead) {
        self.rng.advance(1);
        self.forget_skip();
        let is_inserted = self.inserting.pop().is_some();
        let is_mid_word_edit = next.overrules_word(&self.history, token);
        next.with_step(token, |step, notes| {
            self.records.push_back(TokenRecord {
                is_inserted,
                is_mid_word_edit,
                ..self.measure(step, notes)
            });
            if self.shared.job.trace {
                self.trace.push_back(Drawn::new(self.len(), step));
            }
            self.history.push(token);
            self.save_states();
            self.ending = self.limits().ending(&self.history, self.shared.context);
            self.can_look_further = lookahead == Lookahead::Allowed && self.has_room_to_look();
            self.accept(step, notes);
        });

        // The repair asked for its text, so only a ban can object to it.
        if is_inserted {
            self.matches.retain(|(_, found)| found.forbidden);
        }
        if self.is_looking_ahead() {
            let links = self.shared.job.chain.links();
            self.matches.retain(|(link, _)| links[*link].strategy.lookahead() > 0);
        }
        if !self.has_match() {
            self.keep();
        }
    }

    /// What the chain's parts want recorded of the next token.
    pub(super) fn wanted_measures(&self) -> Measures {
        let mut measured = self.chain().needs().measures;
        for (index, link) in self.chain().links().iter().enumerate() {
            measured |= link.strategy.measures(&self.path(self.view(), index, Hook::Adjust));
        }
        measured
    }

    fn measure(&self, step: &Step, notes: &Notes) -> TokenRecord {
        let measured = self.wanted_measures();
        let Step { token, model, chain, .. } = *step;
        let mut record = TokenRecord { measured, ..TokenRecord::default() };
        if measured.contains(Measures::LOG_PROBABILITY) {
            record.log_probability = model.log_probability(token);
        }
        if measured.contains(Measures::ENTROPY) {
            record.entropy = model.entropy() as f32;
        }
        if measured.contains(Measures::LEAD) {
            record.lead = model.lead(token);
        }
        if measured.contains(Measures::LEAD_OVER_UNBANNED) {
            let mut others = model.candidates();
            self.apply_bans(&mut others);
            others.ban(token);
            record.lead_over_unbanned = model.logit(token) - others.distribution().max();
        }
        if measured.contains(Measures::CHAIN_LOGIT) {
            record.chain_logit = chain.logit(token);
        }
        if measured.contains(Measures::CHAIN_PROBABILITY) {
            record.chain_log_odds = chain.log_odds(token);
            record.allowed_others = notes.allowed_others(step);
        }
        record
    }

    /// Tells every strategy of the token just pushed, and collects the matches that count.
    fn accept(&mut self, step: &Step, notes: &mut Notes) {
        let shared = self.shared.clone();
        // Spelt out, so that the states can change while the rest is borrowed.
        let view = BranchView {
            history: &self.history,
            records: &self.records,
            limits: &shared.job.limits,
            rng: &self.rng,
            landings: &self.landings,
            frontier: self.frontier,
            ending: self.ending,
            can_look_further: self.can_look_further,
            inputs: None,
        };
        let as_if_ending = BranchView { ending: view.ending.or(Some(Finish::Length)), ..view };
        let mut may_end = true;
        let states = Arc::make_mut(&mut self.states);
        for (index, (link, state)) in shared.job.chain.links().iter().zip(states).enumerate() {
            let path = Path::new(view, index, link.coin, Hook::Accept);
            let own_input = notes.own_input(index);
            let step = Step { own_input: own_input.as_ref(), ..*step };
            if let Some(found) = link.strategy.accept(&mut **state, &path, &step) {
                let (name, span) = (link.name(), &found.span);
                let Some(rewinding) = link.rewinding() else {
                    panic!("`{name}` reported a match, so its role must be Detects")
                };
                assert!(
                    !span.is_empty() && span.end <= path.len(),
                    "`{name}` reported {span:?} of {} tokens",
                    path.len()
                );
                if let Some(found) = rewinding.disallowed(&path, found) {
                    self.matches.push((index, found));
                }
            }
            may_end = may_end
                && link.strategy.may_end(&**state, &Path::new(as_if_ending, index, link.coin, Hook::Accept));
        }
        if !may_end {
            self.newest_record().is_bad_ending = true;
        }
    }

    pub(super) fn newest_record(&mut self) -> &mut TokenRecord {
        self.records.back_mut().expect("a token was just pushed")
    }
}

/// Whether a text may run on past `max_tokens`, for a detector that is undecided there.
#[derive(PartialEq)]
enum Lookahead {
    Allowed,
    Off,
}
