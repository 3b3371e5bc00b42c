//! What a branch does after a token: keep it, go back, or end.

use std::sync::Arc;

use bstr::ByteSlice;

use super::{Branch, Link, Rewind};
use crate::backtrack::{AfterRewind, Ban, Decider, Decision, Ledger};
use crate::strategy::Finish;
use crate::text::complete_text;

impl Branch {
    /// Answers the matches at the newest token, if there are any, by their detectors' cuts and repairs.
    pub fn backtrack(&mut self) {
        if !self.has_match() {
            return;
        }
        match self.decide() {
            Decision::Keep => self.keep(),
            Decision::LetThrough => {
                self.newest_record().is_let_through = true;
                self.keep();
            }
            // All that is wrong lies past the limit.
            Decision::Rewind { to, .. } | Decision::GiveUp { to, .. } if to >= self.limit() => {
                self.end(self.ending)
            }
            Decision::Rewind { link, to, after: AfterRewind::Draw } => self.rewind(Some(link), to),
            Decision::Rewind { link, to, after: AfterRewind::Insert(tokens) } => {
                self.rewind(Some(link), to);
                self.inserting = tokens.into_iter().rev().collect();
            }
            Decision::Rewind { link, to, after: AfterRewind::Stop } => {
                self.stop_by(Some(link), to, Finish::Cut)
            }
            Decision::GiveUp { link, to } => self.stop_by(Some(link), to, Finish::Budget),
        }
    }

    /// For when no candidate is left: takes back the token that led here and bans it, or else ends the text.
    pub fn back_out(&mut self) {
        self.forget_skip();
        // A mask may force the very token that a detector would rather not see. Then the mask wins.
        if !self.masks().is_empty()
            && Arc::make_mut(&mut self.ledger).lift_bans_unless_firm(self.history.key())
        {
            return;
        }
        let last = self.len() - 1;
        if self.len() >= self.limit() {
            self.end(Some(Finish::Length));
        } else if last < self.frontier.max(self.phase_start(self.len())) {
            self.finish = Some(Finish::DeadEnd);
        } else if self.is_out_of_draws() {
            self.stop_by(None, self.len(), Finish::Budget);
        } else {
            let ban = Ban { token: self.tokens()[last], is_firm: true };
            Arc::make_mut(&mut self.ledger).ban(self.history.prefix(last), ban);
            self.rewind(None, last);
        }
    }

    /// For a branch that has stopped at a match or a dead end: [`Self::backtrack`] or [`Self::back_out`].
    pub fn recover(&mut self) {
        if self.has_match() { self.backtrack() } else { self.back_out() }
    }

    /// Ends the text here, or as close as it can without ending in something forbidden.
    pub fn stop(&mut self) {
        self.backtrack();
        if !self.has_ended() {
            let search = self.chain().links().iter().position(Link::is_search);
            self.stop_by(search, self.len().min(self.limit()), Finish::Cut);
        }
    }

    /// Goes back to the first `len` tokens, prompt included, and records no rewind.
    pub(super) fn truncate(&mut self, len: usize) {
        assert!(len >= self.frontier, "a search went back further than the `depth` in its `needs`");
        if len >= self.len() {
            return;
        }
        let mut unmarked = self.len() - len;
        for index in (0..self.trace.len()).rev() {
            if unmarked == 0 {
                break;
            }
            if self.trace[index].kept {
                self.trace[index].kept = false;
                unmarked -= 1;
            }
        }
        self.states = self.earlier_states[len - self.frontier].clone();
        self.earlier_states.truncate(len - self.frontier);
        let output_len = len - self.prompt_len();
        self.records.truncate(output_len);
        for totals in &mut self.second_totals {
            totals.truncate(output_len);
        }
        self.history.truncate(len);
        self.matches.clear();
        self.inserting.clear();
        self.ending = None;
        self.finish = None;
        self.counted_row = None;
    }

    fn decide(&mut self) -> Decision {
        let chain = self.chain().clone();
        let detector = |link| {
            chain.detectors.iter().find(|detector| detector.link == link).expect("only detectors match")
        };
        let matches = self.matches.drain(..).map(|(link, found)| (detector(link), found)).collect();
        let mut ledger: Arc<Ledger> = std::mem::take(&mut self.ledger);
        let decider = Decider {
            view: self.view(),
            ledger: Arc::make_mut(&mut ledger),
            out_of_draws: self.is_out_of_draws(),
        };
        let decision = decider.decide(matches);
        self.ledger = ledger;
        decision
    }

    /// The newest token stays. If it ends the text, a strategy may first ask to see how that would go on.
    pub(super) fn keep(&mut self) {
        let mut links = self.chain().links().iter().zip(self.states.iter());
        let wants_more =
            self.can_look_further && links.any(|(link, state)| link.strategy.is_undecided(&**state));
        if !wants_more {
            self.end(self.ending);
        }
    }

    /// Ends the text if there is a reason to, without what was only looked at.
    fn end(&mut self, reason: Option<Finish>) {
        if self.is_looking_ahead() {
            self.truncate(self.limit());
            self.finish = Some(Finish::Length);
        } else {
            self.finish = reason;
        }
    }

    fn stop_by(&mut self, link: Option<usize>, len: usize, finish: Finish) {
        let to = self.last_good_ending(len);
        if to < self.len() {
            self.rewind(link, to);
        }
        self.finish = Some(finish);
    }

    fn rewind(&mut self, link: Option<usize>, to: usize) {
        let (start, from) = (self.prompt_len(), self.len());
        // A character that loses its last bytes is discarded whole, even if the next one begins alike.
        let whole = (start..=to).rfind(|&position| !self.splits_character(position)).unwrap_or(to);
        let rewind = Rewind {
            by: link.map_or(Finish::DeadEnd.name(), |link| self.chain().links()[link].name()).to_owned(),
            from,
            to: whole,
            discarded: complete_text(self.text_of(whole..from)).to_str_lossy().into_owned(),
            tokens: self.tokens()[whole..from].to_vec(),
            offset: self.text_of(start..whole).len(),
        };
        self.rewinds.push_back(Arc::new(rewind));
        Arc::make_mut(&mut self.landings).add(link, to);
        self.truncate(to);
    }

    pub(super) fn forget_skip(&mut self) {
        if self.ledger.skipped.is_some() {
            Arc::make_mut(&mut self.ledger).skipped = None;
        }
    }

    /// Keeps the states from before the newest token, and moves the frontier up behind it: at the chain's
    /// depth, but only to where the text could end. This is the one place that provides for undoing.
    pub(super) fn save_states(&mut self) {
        let trailing = self.len().saturating_sub(self.chain().needs().depth);
        if trailing > self.frontier && !self.is_looking_ahead() {
            self.frontier = self.last_good_ending(trailing);
        }
        let within_reach = self.len() - self.frontier;
        if within_reach > 0 {
            self.earlier_states.push_back(self.states.clone());
        }
        while self.earlier_states.len() > within_reach {
            self.earlier_states.pop_front();
        }
    }

    /// The greatest length up to `len` at which the text ends in nothing forbidden.
    fn last_good_ending(&self, len: usize) -> usize {
        let is_good = |len: &usize| !self.records[len - 1 - self.prompt_len()].is_bad_ending;
        (self.frontier + 1..=len).rfind(is_good).unwrap_or(self.frontier)
    }

    /// The length of the history at `max_tokens`.
    pub(super) fn limit(&self) -> usize {
        self.prompt_len().saturating_add(self.limits().max_tokens)
    }

    pub(super) fn is_looking_ahead(&self) -> bool {
        self.len() > self.limit()
    }

    /// A draw is left over, so that what is seen can still be acted on.
    pub(super) fn has_room_to_look(&self) -> bool {
        if self.ending != Some(Finish::Length) {
            return false;
        }
        let furthest = self.limit().saturating_add(self.chain().lookahead(self.limits().max_tokens));
        self.len() < furthest.min(self.shared.context) && self.rng.spent() + 1 < self.limits().max_draws
    }

    fn is_out_of_draws(&self) -> bool {
        self.rng.spent() >= self.limits().max_draws
    }
}
