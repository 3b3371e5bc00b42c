//! What a branch remembers of the text that it has discarded.

use foldhash::{HashMap, HashSet};

use crate::sampling::{Candidates, Edit};
use crate::text::{Prefix, Token};

#[derive(Clone)]
pub(crate) struct Ban {
    pub token: Token,
    /// Whether the token led to forbidden text or a dead end, rather than to text that is only unwanted.
    pub is_firm: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    bans: HashMap<Prefix, Vec<Ban>>,
    /// Log-weights that the gentler repairs put on what the chain leaves.
    weights: HashMap<Prefix, Vec<(Token, f32)>>,
    /// A token to leave out of the very next draw.
    pub skipped: Option<Token>,
    /// By link and position.
    visits: HashMap<(usize, usize), u32>,
    /// By link: the earliest position still open to it.
    floors: HashMap<usize, usize>,
    /// By link, and the text through a match's first token.
    excused: HashSet<(usize, Prefix)>,
}

impl Ledger {
    pub fn ban(&mut self, after: Prefix, ban: Ban) {
        self.bans.entry(after).or_default().push(ban);
    }

    /// Lifts the bans there that are not firm. Returns whether there were any.
    pub fn lift_bans_unless_firm(&mut self, after: Prefix) -> bool {
        self.bans.get_mut(&after).is_some_and(|bans| bans.extract_if(.., |ban| !ban.is_firm).count() > 0)
    }

    pub fn apply_bans(&self, after: Prefix, next: &mut Candidates) {
        for ban in self.bans.get(&after).into_iter().flatten() {
            next.ban(ban.token);
        }
    }

    pub fn weigh(&mut self, after: Prefix, token: Token, log_weight: f32) {
        let weights = self.weights.entry(after).or_default();
        match weights.iter_mut().find(|entry| entry.0 == token) {
            Some(entry) => entry.1 += log_weight,
            None => weights.push((token, log_weight)),
        }
    }

    pub fn has_weights(&self, after: Prefix) -> bool {
        self.weights.contains_key(&after)
    }

    pub fn apply_weights(&self, after: Prefix, next: &mut Candidates) {
        for &(token, weight) in self.weights.get(&after).into_iter().flatten() {
            next.edit(token, Edit::Add(weight));
        }
    }

    pub fn floor(&self, link: usize) -> usize {
        self.floors.get(&link).copied().unwrap_or(0)
    }

    /// Counts a rewind to `position`. The last that is allowed closes it, with all before it.
    pub fn visit(&mut self, link: usize, position: usize, max_visits: Option<u32>) {
        let visits = self.visits.entry((link, position)).or_default();
        *visits += 1;
        if max_visits.is_some_and(|max| *visits >= max) {
            self.floors.insert(link, self.floor(link).max(position + 1));
        }
    }

    pub fn excuse(&mut self, link: usize, through: Prefix) {
        self.excused.insert((link, through));
    }

    pub fn is_excused(&self, link: usize, through: Prefix) -> bool {
        self.excused.contains(&(link, through))
    }
}
