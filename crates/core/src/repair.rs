//! Answers to matches: any detector's, with any cut and any repair.

use std::f32::consts::LN_10;

use crate::dice::Dice;
use crate::ledger::Ledger;
use crate::{Chain, Cut, History, Match, Repair, Rewinding, cut};

/// What is noted of each kept draw, for the cuts and repairs that need it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    /// How far the token's logit was above that of the best other token not yet banned.
    pub margin: f32,
    /// The log of the odds on the token, in the distribution that it was drawn from.
    pub log_odds: f64,
    pub let_through: bool,
    pub mid_word_edit: bool,
    /// Whether a text that stopped after this token would end in something forbidden.
    pub is_bad_ending: bool,
}

pub(crate) enum Verdict {
    Keep,
    /// Keep the token, though it completed a match.
    LetThrough,
    /// Go back to a position. The ledger already holds the repair.
    Rewind {
        link: usize,
        to: usize,
    },
    /// End the text at a position.
    Stop {
        link: usize,
        to: usize,
    },
}

/// A target behind its floor moves up only if this many tokens would still go.
const LEAST_WORTH_CUTTING: usize = 3;

/// Names the controller's coins, apart from those of a strategy's hooks.
const CONTROLLER_COIN: u64 = 3;

pub(crate) struct Judge<'a> {
    pub chain: &'a Chain,
    pub history: &'a History,
    /// One for each token of the output.
    pub marks: &'a [Mark],
    pub ledger: &'a mut Ledger,
    pub dice: &'a Dice,
    pub frontier: usize,
    pub out_of_draws: bool,
}

impl<'a> Judge<'a> {
    /// The earliest target wins, and alone is repaired.
    pub fn decide(mut self, matches: Vec<(usize, Match)>) -> Verdict {
        let mut targets = Vec::new();
        let mut verdict = Verdict::Keep;
        for (link, found) in matches {
            if self.is_excused(link, &found) {
                continue;
            }
            match self.target(link, &found) {
                Some(to) if self.was_softened(link, to) => {}
                Some(to) if !self.out_of_draws => targets.push((to, link, found.needs_repair)),
                _ if found.forbidden => targets.push((self.whole_character(found.span.start), link, true)),
                _ => verdict = Verdict::LetThrough,
            }
        }
        match targets.into_iter().min() {
            Some((to, link, _)) if self.out_of_draws => Verdict::Stop { link, to },
            Some((to, link, needs_repair)) => {
                if needs_repair {
                    self.repair(link, to);
                }
                Verdict::Rewind { link, to }
            }
            None => verdict,
        }
    }

    fn settings(&self, link: usize) -> &'a Rewinding {
        self.chain.links()[link].rewinding().expect("only detectors report matches")
    }

    fn mark(&self, position: usize) -> Mark {
        self.marks[position - self.history.prompt_len()]
    }

    fn toss(&self, link: usize, toss: usize, probability: f64) -> bool {
        self.dice.toss([self.chain.links()[link].coin ^ CONTROLLER_COIN, toss as u64], probability)
    }

    /// A match that `probability` passed over stays passed over as it grows.
    fn is_excused(&mut self, link: usize, found: &Match) -> bool {
        let settings = self.settings(link);
        if settings.probability >= 1.0 {
            return false;
        }
        let through = self.history.prefix(found.span.start + 1);
        if !self.ledger.is_excused(link, through) && !self.toss(link, 0, settings.probability) {
            self.ledger.excuse(link, through);
        }
        self.ledger.is_excused(link, through)
    }

    fn was_softened(&self, link: usize, to: usize) -> bool {
        self.settings(link).repair == Repair::Soft
            && self.ledger.is_excused(link, self.history.prefix(to + 1))
    }

    /// The start of the character at `position`, but not behind the frontier.
    fn whole_character(&self, position: usize) -> usize {
        (self.frontier..=position)
            .rfind(|&at| !cut::splits_character(self.history, at))
            .unwrap_or(self.frontier)
    }

    fn target(&self, link: usize, found: &Match) -> Option<usize> {
        let (settings, history) = (self.settings(link), self.history);
        match settings.repair {
            _ if !found.needs_repair => {}
            Repair::Exact => return Some(self.frontier),
            Repair::Aprad => return Some(self.first_refusal(link)),
            Repair::Ban | Repair::Soft | Repair::Resample => {}
        }
        let floor = self.ledger.floor(link).max(history.prompt_len());
        let open = floor.max(self.frontier);
        let cut = if found.needs_repair { settings.cut } else { Cut::Start };
        let wanted = cut::target(cut, history, found.span.clone(), open, |at| self.mark(at).margin);
        if wanted < floor && !found.forbidden && history.len() < floor + LEAST_WORTH_CUTTING {
            return None;
        }
        (wanted.max(open)..found.span.end).find(|&position| !cut::splits_character(history, position))
    }

    /// For each position from the frontier on, and for the end: the share of the probability there
    /// that does not lead to the present text. Summed from the end, so that nothing cancels.
    fn shares_left(&self) -> Vec<f64> {
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        let mut shares = vec![0.0];
        for position in (self.frontier..self.history.len()).rev() {
            let odds = self.mark(position).log_odds;
            shares.push(sigmoid(-odds) + sigmoid(odds) * shares[shares.len() - 1]);
        }
        shares.reverse();
        shares
    }

    /// Walks the text from the left, keeping each token with its new probability over its old one.
    fn first_refusal(&self, link: usize) -> usize {
        let shares = self.shares_left();
        let refuses =
            |(index, pair): (usize, &[f64])| pair[1] == 0.0 || !self.toss(link, 1 + index, pair[1] / pair[0]);
        self.frontier
            + shares.windows(2).enumerate().position(refuses).expect("the last token has no share left")
    }

    fn repair(&mut self, link: usize, to: usize) {
        let (settings, history) = (self.settings(link), self.history);
        let (after, token) = (history.prefix(to), history.tokens()[to]);
        match settings.repair {
            Repair::Ban => self.ledger.ban(after, token),
            Repair::Soft => {
                self.ledger.weigh(after, token, -10.0 * LN_10 * settings.strength);
                self.ledger.excuse(link, history.prefix(to + 1));
            }
            Repair::Resample | Repair::Exact => {}
            // Every other token gains in proportion, so new - old is the old distribution less this token.
            Repair::Aprad => self.ledger.refuse_once(token),
        }
        if !settings.repair.removes_mass() {
            return self.ledger.visit(link, to, settings.max_visits);
        }
        for (position, share) in (self.frontier..).zip(&self.shares_left()[1..]) {
            self.ledger.weigh(history.prefix(position), history.tokens()[position], share.ln() as f32);
        }
    }
}
