use std::sync::Arc;

use crate::chain::Running;
use crate::path::Moment;
use crate::{Candidates, Finish, History, Job, Match, Path, Step, Token};

/// A history and every strategy's state along it: all that a rewind takes back.
pub(crate) struct Branch {
    pub history: History,
    job: Arc<Job>,
    running: Vec<Box<dyn Running>>,
    /// How many of the newest tokens it can still take back, after the next.
    pub depth: usize,
}

/// A strategy's three hooks toss separate coins.
#[derive(Clone, Copy)]
enum Hook {
    Start,
    Adjust,
    Accept,
}

fn path<'a>(history: &'a History, moment: Moment<'a>, job: &'a Job, link: usize, hook: Hook) -> Path<'a> {
    Path::new(history, &job.limits, moment, link, job.chain.links()[link].coin ^ hook as u64)
}

impl Branch {
    /// A branch that can go back `depth` tokens from the furthest that it has come.
    pub fn new(history: History, job: &Job, moment: Moment, depth: usize) -> Self {
        let links = job.chain.links().iter().enumerate();
        let running = links.map(|(index, link)| link.begin(&path(&history, moment, job, index, Hook::Start)));
        Self { running: running.collect(), history, job: Arc::new(job.clone()), depth }
    }

    pub fn adjust(&self, moment: Moment, next: &mut Candidates) {
        (0..self.running.len()).for_each(|link| self.adjust_by(link, moment, next));
    }

    pub fn adjust_by(&self, link: usize, moment: Moment, next: &mut Candidates) {
        self.running[link].adjust(&path(&self.history, moment, &self.job, link, Hook::Adjust), next);
    }

    /// Tells every strategy of the token just pushed. Returns the matches that count, each with its link.
    pub fn accept(&mut self, moment: Moment, step: &Step) -> Vec<(usize, Match)> {
        let mut matches = Vec::new();
        for (index, (running, link)) in self.running.iter_mut().zip(self.job.chain.links()).enumerate() {
            let path = path(&self.history, moment, &self.job, index, Hook::Accept);
            let Some(found) = running.accept(&path, step, self.depth) else { continue };
            let (name, span) = (link.name(), &found.span);
            let Some(rewinding) = link.rewinding() else {
                panic!("`{name}` reported a match, so its role must be Detects")
            };
            assert!(
                !span.is_empty() && span.end <= path.len(),
                "`{name}` reported {span:?} of {} tokens",
                path.len()
            );
            matches.extend(rewinding.disallowed(&path, found).map(|found| (index, found)));
        }
        matches
    }

    /// Whether an edit kept the model from going on with a word, so that `taken` comes next instead of its `favourite`.
    pub fn overrules_word(
        &self,
        next: &Candidates,
        favourite: impl Fn() -> Option<Token>,
        taken: Token,
    ) -> bool {
        let best = next.edited().next().and_then(|_| favourite()).filter(|&best| best != taken);
        best.is_some_and(|best| self.history.is_mid_word(best) && next.edited().any(|token| token == best))
    }

    /// Asks each strategy, as if the text were ending.
    pub fn may_end(&self, moment: Moment) -> bool {
        let moment = Moment { ending: moment.ending.or(Some(Finish::Length)), ..moment };
        let mut running = self.running.iter().enumerate();
        running.all(|(link, running)| {
            running.may_end(&path(&self.history, moment, &self.job, link, Hook::Accept))
        })
    }

    pub fn is_undecided(&self) -> bool {
        self.running.iter().any(|running| running.is_undecided())
    }

    pub fn truncate(&mut self, len: usize) {
        self.running.iter_mut().for_each(|running| running.go_back(self.history.len() - len));
        self.history.truncate(len);
    }

    pub fn fork(&self) -> Self {
        let running = self.running.iter().map(|running| running.fork()).collect();
        Self { history: self.history.clone(), job: self.job.clone(), running, depth: self.depth }
    }

    /// The first pair of strategy states that differ, written out.
    pub fn difference(&self, other: &Self) -> Option<String> {
        self.running.iter().zip(&other.running).find_map(|(ours, theirs)| ours.difference(&**theirs))
    }
}
