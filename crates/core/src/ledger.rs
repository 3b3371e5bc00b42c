use foldhash::{HashMap, HashSet};

use crate::dice::Dice;
use crate::history::Prefix;
use crate::path::Moment;
use crate::{Candidates, Edit, Token};

/// Everything that outlasts a rewind, apart from the count of draws.
#[derive(Default)]
pub(crate) struct Ledger {
    bans: HashMap<Prefix, Vec<Token>>,
    /// Log-weights that the gentler repairs put on what the chain leaves.
    weights: HashMap<Prefix, Vec<(Token, f32)>>,
    /// A token to leave out of the very next draw.
    refused: Option<Token>,
    /// By link and position.
    visits: HashMap<(usize, usize), u32>,
    /// By link: the earliest position still open to it.
    floors: HashMap<usize, usize>,
    /// By link, and the text through a match's first token.
    excused: HashSet<(usize, Prefix)>,
    /// By position, how often a rewind landed there.
    retries: Vec<u32>,
    /// By link: where its rewinds landed, in the text as it now stands.
    landings: Vec<Vec<usize>>,
}

impl Ledger {
    pub fn ban(&mut self, after: Prefix, token: Token) {
        self.bans.entry(after).or_default().push(token);
    }

    pub fn apply_bans(&self, after: Prefix, next: &mut Candidates) {
        self.bans.get(&after).into_iter().flatten().for_each(|&token| next.ban(token));
    }

    pub fn weigh(&mut self, after: Prefix, token: Token, log_weight: f32) {
        let weights = self.weights.entry(after).or_default();
        match weights.iter_mut().find(|entry| entry.0 == token) {
            Some(entry) => entry.1 += log_weight,
            None => weights.push((token, log_weight)),
        }
    }

    pub fn refuse_once(&mut self, token: Token) {
        self.refused = Some(token);
    }

    pub fn apply_weights(&self, after: Prefix, next: &mut Candidates) {
        self.weights
            .get(&after)
            .into_iter()
            .flatten()
            .for_each(|&(token, weight)| next.edit(token, Edit::Add(weight)));
    }

    pub fn has_refusal(&self) -> bool {
        self.refused.is_some()
    }

    pub fn take_refused(&mut self) -> Option<Token> {
        self.refused.take()
    }

    pub fn floor(&self, link: usize) -> usize {
        self.floors.get(&link).copied().unwrap_or(0)
    }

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

    /// Notes a rewind to `position`, which a dead end makes with no link.
    pub fn land(&mut self, link: Option<usize>, position: usize) {
        for landings in &mut self.landings {
            landings.truncate(landings.partition_point(|&landing| landing <= position));
        }
        if let Some(link) = link {
            self.landings.resize(self.landings.len().max(link + 1), Vec::new());
            self.landings[link].push(position);
        }
        self.retries.resize(self.retries.len().max(position + 1), 0);
        self.retries[position] += 1;
    }

    /// What strategies may know of the rewinds so far.
    pub fn moment<'a>(&'a self, dice: &'a Dice) -> Moment<'a> {
        Moment { retries: &self.retries, landings: &self.landings, ..Moment::plain(dice) }
    }
}
