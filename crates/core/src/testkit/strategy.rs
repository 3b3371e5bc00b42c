use std::sync::Arc;

use rand::RngExt;

use super::{ToyModel, seeded};
use crate::branch::Branch;
use crate::dice::Dice;
use crate::path::Moment;
use crate::{
    Batching, Candidates, Chain, Distribution, Error, Job, Limits, Match, Model, Prompt, Step, Token,
};
use crate::{Vocabulary, generate};

/// Drives a chain by hand, with no model and no rewinds of its own: for tests and benchmarks.
pub struct Bench {
    branch: Branch,
    dice: Dice,
    best: bool,
}

impl Bench {
    pub fn new(vocabulary: &Arc<Vocabulary>, chain: impl Into<Arc<Chain>>, prompt: Prompt) -> Self {
        let job = Job::new(prompt, chain, Limits::new(0));
        let (history, dice) = job.begin(vocabulary);
        let best = job.chain.draw() == crate::Draw::Best;
        Self { branch: Branch::new(history, &job, Moment::plain(&dice), usize::MAX), dice, best }
    }

    /// What the chain leaves of `logits`.
    pub fn adjust<'a>(&self, logits: &'a [f32]) -> Candidates<'a> {
        let mut next = Candidates::new(logits);
        self.branch.adjust(Moment::plain(&self.dice), &mut next);
        next
    }

    pub fn draw(&mut self, next: &mut Candidates) -> Option<Token> {
        self.dice.draw(&next.distribution(), self.best)
    }

    /// Appends `token`, as if drawn from `next`, and returns the matches that it completes.
    pub fn accept(&mut self, token: Token, logits: &[f32], next: &mut Candidates) -> Vec<Match> {
        self.branch.history.push(token);
        let step = Step { token, model: &Distribution::new(logits), chain: &next.distribution() };
        self.branch.accept(Moment::plain(&self.dice), &step).into_iter().map(|(_, found)| found).collect()
    }

    pub fn tokens(&self) -> &[Token] {
        self.branch.history.tokens()
    }

    pub fn truncate(&mut self, len: usize) {
        self.branch.truncate(len);
    }

    /// Takes the model's `rank`th best token. Returns all that the chain did on the way.
    fn follow(&mut self, model: &ToyModel, rank: usize) -> (Vec<(Token, u32)>, Vec<Match>) {
        let logits = model.logits(self.tokens());
        let mut ranked: Vec<_> = Distribution::new(&logits).iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut next = self.adjust(&logits);
        let left = next.distribution().iter().map(|(token, logit)| (token, logit.to_bits())).collect();
        (left, self.accept(ranked[rank.min(ranked.len() - 1)].0, &logits, &mut next))
    }
}

/// The detour test: a chain that wanders off and is rewound must match, in its states, logits and
/// matches, one that went straight. Then whole texts must end, and stream as they end up.
///
/// `build` is given the vocabulary of a [`ToyModel`].
pub fn check_chain(build: impl Fn(&Vocabulary) -> Chain) {
    for seed in 0..12 {
        let mut model = ToyModel::new(seed);
        let prompt = Prompt::from_text(model.vocabulary(), "The cat sat on the mat, the dog ran on.\n\n")
            .expect("toy text");
        check_detours(&model, &build, &prompt, seed);
        let job = Job { seed, ..Job::new(prompt, build(model.vocabulary()), Limits::new(90)) };
        check_ending(&mut model, job);
    }
}

fn check_detours(model: &ToyModel, build: impl Fn(&Vocabulary) -> Chain, prompt: &Prompt, seed: u64) {
    let mut rng = seeded(seed);
    let [mut straight, mut wanderer] =
        [(); 2].map(|_| Bench::new(model.vocabulary(), build(model.vocabulary()), prompt.clone()));
    for step in 0..80 {
        if rng.random_bool(0.3) {
            let len = wanderer.tokens().len();
            for _ in 0..rng.random_range(1..12) {
                wanderer.follow(model, rng.random_range(0..3));
            }
            wanderer.truncate(len);
        }
        let rank = usize::from(rng.random_bool(0.1));
        let place = format!("a detour left a trace (seed {seed}, step {step})");
        assert_eq!(wanderer.follow(model, rank), straight.follow(model, rank), "{place}");
        assert_eq!(wanderer.branch.difference(&straight.branch), None, "{place}");
        [&mut straight, &mut wanderer].into_iter().for_each(|bench| bench.dice.count_draw());
    }
}

fn check_ending(model: &mut ToyModel, job: Job) {
    let (seed, limits) = (job.seed, job.limits.clone());
    let width = job.chain.draw().width();
    let mut streamed = Vec::new();
    let generation = generate(model, job, Batching::default(), |progress| {
        assert!(progress.text[..progress.settled].starts_with(&streamed), "seed {seed}: final text changed");
        streamed = progress.text[..progress.settled].to_vec();
        Ok::<_, Error>(())
    });
    let generation = generation.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    assert!(generation.text.as_bytes().starts_with(&streamed), "seed {seed}: streamed text was taken back");
    assert!(generation.tokens.len() <= limits.max_tokens, "seed {seed}: too many tokens");
    assert!(generation.drawn <= limits.max_draws + width * limits.max_tokens, "seed {seed}: too many draws");
}
