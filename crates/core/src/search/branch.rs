//! A text in the making, as a value. Its step is in `step.rs`, and its rewinds in `controller.rs`.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use imbl::Vector;

use super::served::Feed;
use super::{Cache, Chain, Drawn, Job, Mailbox, Rewind, Shown};
use crate::backtrack::Ledger;
use crate::model::Streams;
use crate::sampling::{Distribution, Rng};
use crate::strategy::{AnyState, BranchView, Finish, Hook, Landings, Limits, Match, Path, TokenRecord};
use crate::text::{History, Prefix, SharedHistory, Token, Vocabulary};

/// One for each link of the chain.
pub(super) type States = Vec<Box<dyn AnyState>>;

/// Names the coin of a search's own choices.
const SEARCH_COIN: u64 = 0;

/// What all the branches of a job share.
pub(super) struct Shared {
    pub job: Job,
    /// The most tokens that every model of the job can hold.
    pub context: usize,
    pub mailbox: Mailbox,
    /// If the model is a server.
    pub streams: Option<Arc<Streams>>,
    /// What the job has cost so far.
    pub draws: AtomicUsize,
    pub rows: AtomicUsize,
    /// Whole rows are so often needed after all that a device's shortlists would save nothing.
    pub reads_whole_rows: AtomicBool,
    pub missed_shortlists: AtomicUsize,
}

/// A text with every strategy's state and every model's cache. It has all the methods of [`History`].
///
/// A clone costs nothing that grows with the text, and draws the same tokens as its original. A
/// [`fork`](Self::fork) draws with noise of its own.
#[derive(Clone)]
pub struct Branch {
    pub(super) shared: Arc<Shared>,

    // What a rewind takes back.
    pub(super) history: SharedHistory,
    /// One for each token of the output.
    pub(super) records: Vector<TokenRecord>,
    /// By second model: the log-probability of the output through each token that it has scored.
    pub(super) second_totals: Vec<Vector<f64>>,
    pub(super) states: Arc<States>,
    /// The states before each token from the frontier on.
    pub(super) earlier_states: Vector<Arc<States>>,
    /// The matches at the newest token, each with its link, until they are answered.
    pub(super) matches: Vec<(usize, Match)>,
    /// What a repair has still to write, last token first.
    pub(super) inserting: Vec<Token>,
    /// Why the newest token would end the text, and whether an undecided strategy may see more first.
    pub(super) ending: Option<Finish>,
    pub(super) can_look_further: bool,
    pub(super) finish: Option<Finish>,

    // What outlasts a rewind.
    pub(super) rng: Rng,
    choices: u64,
    pub(super) ledger: Arc<Ledger>,
    pub(super) landings: Arc<Landings>,
    /// The text before this position is final.
    pub(super) frontier: usize,
    pub(super) rewinds: Vector<Arc<Rewind>>,
    pub(super) trace: Vector<Drawn>,
    /// By model: the one that writes, and then the chain's second models.
    pub(super) caches: Vec<Cache>,
    /// The last row that was counted as a cost.
    pub(super) counted_row: Option<Prefix>,
    pub(super) feed: Feed,
}

impl Branch {
    /// The job's prompt. `cache` is what the model has already read of it.
    pub(crate) fn new(
        job: Job,
        vocabulary: &Arc<Vocabulary>,
        context: usize,
        cache: Cache,
        streams: Option<Arc<Streams>>,
    ) -> Self {
        let history = History::new(vocabulary.clone(), job.prompt.clone());
        let mut caches = vec![cache];
        caches.resize(1 + job.chain.second_models.len(), Cache::default());
        let mut branch = Self {
            records: Vector::new(),
            second_totals: vec![Vector::new(); job.chain.second_models.len()],
            states: Arc::default(),
            earlier_states: Vector::new(),
            matches: Vec::new(),
            inserting: Vec::new(),
            ending: None,
            can_look_further: false,
            finish: job.limits.ending(&history, context),
            rng: Rng::new(job.seed, history.key(), job.occurrence, job.enumerator.clone()),
            choices: 0,
            ledger: Arc::default(),
            landings: Arc::default(),
            frontier: history.len(),
            rewinds: Vector::new(),
            trace: Vector::new(),
            caches,
            counted_row: None,
            feed: Feed::default(),
            history: SharedHistory::new(history, 2 * job.chain.width() + 2),
            shared: Arc::new(Shared {
                job,
                context,
                mailbox: Mailbox::default(),
                streams,
                draws: AtomicUsize::new(0),
                rows: AtomicUsize::new(0),
                reads_whole_rows: AtomicBool::new(false),
                missed_shortlists: AtomicUsize::new(0),
            }),
        };
        let links = branch.chain().links().iter().enumerate();
        let start =
            links.map(|(index, link)| link.strategy.start(&branch.path(branch.view(), index, Hook::Start)));
        branch.states = Arc::new(start.collect());
        branch
    }

    /// A copy whose draws are independent of this branch's, and of its other forks'.
    pub fn fork(&mut self) -> Self {
        let rng = self.rng.fork();
        Self { rng, feed: Feed::default(), ..self.clone() }
    }

    /// A fork of the first `len` tokens, prompt included, as if the rest had never been written: their draws
    /// are refunded, and no ban is kept. The search's [`Needs`](crate::Needs) must have the depth for it.
    pub fn fork_at(&mut self, len: usize) -> Self {
        let mut fork = self.fork();
        fork.truncate(len);
        fork.rng.refund(self.len() - fork.len());
        fork.ledger = Arc::default();
        fork.rewinds.retain(|rewind| rewind.to <= len);
        fork
    }

    /// Whether the text is complete.
    pub fn has_ended(&self) -> bool {
        self.finish.is_some()
    }

    /// Why the text ended, if it has.
    pub fn ended_by(&self) -> Option<Finish> {
        self.finish
    }

    /// Whether the newest token completed a match. Then either drop the branch, or call [`Self::backtrack`].
    pub fn has_match(&self) -> bool {
        !self.matches.is_empty()
    }

    /// What was noted of each token of the output, as the chain's [`Needs`](crate::Needs) asked.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = &TokenRecord> + ExactSizeIterator {
        self.records.iter()
    }

    /// When the text must end.
    pub fn limits(&self) -> &Limits {
        &self.shared.job.limits
    }

    /// A random index, in proportion to the exponential of each weight. `None` if all are minus infinity.
    pub fn choose(&mut self, log_weights: &[f64]) -> Option<usize> {
        let max = log_weights.iter().copied().fold(f64::MIN, f64::max);
        let logits: Vec<f32> = log_weights.iter().map(|weight| (weight - max) as f32).collect();
        self.choices += 1;
        let chosen = self.rng.sample([SEARCH_COIN, self.choices], &Distribution::new(&logits));
        chosen.map(|index| index as usize)
    }

    /// True with the given probability.
    pub fn coin(&mut self, probability: f64) -> bool {
        self.choices += 1;
        self.rng.toss([SEARCH_COIN, self.choices], probability)
    }

    /// Moves on past the noise of draws that other branches have made. They cost this one nothing.
    pub fn skip_draws(&mut self, count: usize) {
        self.rng.advance(count);
        self.rng.refund(count);
    }

    /// Lets go of the models' caches, for a branch that is kept but not grown. They are rebuilt if it is.
    pub fn release_cache(&mut self) {
        self.caches.fill(Cache::default());
        self.feed = Feed::default();
    }

    /// Offers the text for streaming. The search must go on to return this branch or a continuation of it.
    pub fn show(&self) {
        let shown =
            Shown { history: self.history.clone(), frontier: self.frontier, rewinds: self.rewinds.clone() };
        self.shared.mailbox.open().shown = Some(shown);
    }

    /// The chain that it is written with.
    pub fn chain(&self) -> &Arc<Chain> {
        &self.shared.job.chain
    }

    pub(crate) fn mailbox(&self) -> &Mailbox {
        &self.shared.mailbox
    }

    pub(crate) fn matches(&self) -> &[(usize, Match)] {
        &self.matches
    }

    /// Forgets the matches that fail `test`, as if their detectors had not reported them.
    pub(crate) fn retain_matches(&mut self, test: impl Fn(usize) -> bool) {
        self.matches.retain(|(link, _)| test(*link));
    }

    /// Goes back as if a detector had objected to the newest token.
    pub(crate) fn match_newest_token(&mut self, link: usize) {
        if !self.has_ended() && self.len() > self.frontier {
            self.matches.push((link, Match::unwanted(self.len() - 1..self.len())));
            self.backtrack();
        }
    }

    /// Lets a text that is only being looked at grow on, past its matches and its end.
    pub(crate) fn reopen(&mut self) {
        self.matches.clear();
        self.finish = None;
    }

    pub(crate) fn is_inserting(&self) -> bool {
        !self.inserting.is_empty()
    }

    /// A token drawn from `distribution` with this step's noise, whatever the chain does.
    pub(crate) fn draw_from(&self, distribution: &Distribution) -> Option<Token> {
        self.rng.draw(distribution)
    }

    pub(super) fn view(&self) -> BranchView<'_> {
        BranchView {
            history: &self.history,
            records: &self.records,
            limits: self.limits(),
            rng: &self.rng,
            landings: &self.landings,
            frontier: self.frontier,
            ending: self.ending,
            can_look_further: self.can_look_further,
            inputs: None,
        }
    }

    pub(super) fn path<'a>(&self, view: BranchView<'a>, link: usize, hook: Hook) -> Path<'a> {
        Path::new(view, link, self.chain().links()[link].coin, hook)
    }

    /// Takes from `other` all that a rewind is allowed to leave behind.
    pub(crate) fn adopt_memory_of(&mut self, other: &Self) {
        self.rng = other.rng.clone();
        self.ledger = other.ledger.clone();
        self.landings = other.landings.clone();
    }

    /// The first pair of strategy states that differ, written out.
    pub(crate) fn state_difference(&self, other: &Self) -> Option<String> {
        let mut pairs = self.states.iter().zip(other.states.iter());
        let (ours, theirs) = pairs.find(|(ours, theirs)| !(***ours).equals(&***theirs))?;
        Some(format!("{ours:?} against {theirs:?}"))
    }
}

impl Deref for Branch {
    type Target = History;

    #[inline]
    fn deref(&self) -> &History {
        &self.history
    }
}
