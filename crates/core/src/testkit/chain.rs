//! The test of a chain: it acts, rewinds leave no trace in it, and its texts end well.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::RngExt;

use super::{ToyModel, seeded};
use crate::backtrack::{Cut, Repair, Site};
use crate::error::Error;
use crate::model::{AnyModel, Model, SecondModel};
use crate::sampling::Candidates;
use crate::scheduler::{Batching, drive, generate};
use crate::search::{Branch, Chain, Generation, Job, Link};
use crate::strategy::{Limits, Match, Path, Rewinding, Role, Step, Strategy};
use crate::text::{Prompt, Token, Vocabulary};

const SEEDS: u64 = 12;
const PROMPT: &str = "The cat sat on the mat, the dog ran on.\n\n";

/// The detour test. A text that wanders off and is rewound by the controller must match, in its states,
/// records, logits and matches, one that went straight. Whole texts must end, stream as they end up, and
/// not depend on batching. And every strategy must act at least once, or none of that would prove anything.
///
/// `build` is given the vocabulary of a [`ToyModel`].
pub fn check_chain(build: impl Fn(&Vocabulary) -> Chain) {
    let mut idle: Option<Vec<(usize, String)>> = None;
    for seed in 0..SEEDS {
        let mut model = ToyModel::new(seed);
        let prompt = Arc::new(Prompt::from_text(model.vocabulary(), PROMPT).expect("it is toy text"));
        let links = build(model.vocabulary()).links().to_vec();
        let job = |links: Vec<Link>, limits: Limits| {
            let second = |_: &str| Ok(SecondModel::new(AnyModel::new(ToyModel::new(SEEDS + seed))));
            let chain = Chain::new(links).and_then(|chain| chain.with_second_models(second));
            Job { seed, ..Job::new(prompt.clone(), chain.expect("the chain was valid"), limits) }
        };

        let detour = Detour::default();
        let with_detour = job([links.clone(), vec![detour.link()]].concat(), Limits::new(1000));
        let walked = drive(&mut model, with_detour, |text| check_detours(text, &detour, seed));
        let acted = walked.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let text = check_ending(&mut model, job(links.clone(), Limits::new(90)));

        let shapes_or_detects =
            links.iter().enumerate().filter(|(_, link)| !matches!(link.role(), Role::Draws(_)));
        let idle = idle.get_or_insert_with(|| {
            shapes_or_detects.map(|(index, link)| (index, link.name().to_owned())).collect()
        });
        idle.retain(|(index, name)| !acted[*index] && text.rewinds.iter().all(|rewind| rewind.by != *name));
    }
    if let Some((_, name)) = idle.unwrap_or_default().first() {
        panic!(
            "`{name}` never changed a logit or found a match; choose an example that acts on the toy model's words"
        );
    }
}

/// A detector that sends the text back to the position that it is given.
#[derive(Clone, Default)]
struct Detour {
    /// 0 while the text is to go on.
    back_to: Arc<AtomicUsize>,
    rewinding: Rewinding,
}

impl Detour {
    fn link(&self) -> Link {
        let rewinding = Rewinding { depth: Some(usize::MAX), ..Rewinding::default() };
        let parts = Arc::new(self.clone());
        Link::new("detour", Self { rewinding, ..self.clone() }).answered_by(parts.clone(), parts)
    }
}

impl Strategy for Detour {
    type State = ();

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn accept(&self, _: &mut (), path: &Path, _: &Step) -> Option<Match> {
        let position = self.back_to.swap(0, Relaxed);
        (position > 0).then(|| Match::retry(position..path.len()))
    }
}

impl Cut for Detour {
    fn position(&self, _: &Path, span: std::ops::Range<usize>, _: usize) -> usize {
        span.start
    }
}

impl Repair for Detour {
    fn apply(&self, _: &Path, _: &mut Site) {}
}

/// Returns, for each link, whether it acted.
async fn check_detours(start: Branch, detour: &Detour, seed: u64) -> Vec<bool> {
    let mut rng = seeded(seed);
    let mut acted = vec![false; start.chain().links().len()];
    let detour_link = start.chain().links().len() - 1;
    let (mut straight, mut wanderer) = (start.clone(), start);
    for step in 0..120 {
        let place = format!("a detour left a trace (seed {seed}, step {step})");
        let is_mid_character = crate::text::complete_text(wanderer.text()).len() < wanderer.text().len();
        if rng.random_bool(0.3) && !is_mid_character && !wanderer.is_inserting() {
            let len = wanderer.len();
            for remaining in (0..rng.random_range(1..12)).rev() {
                wanderer.reopen();
                detour.back_to.store(if remaining == 0 { len } else { 0 }, Relaxed);
                follow(&mut wanderer, rng.random_range(0..3), &mut acted).await;
            }
            wanderer.retain_matches(|link| link == detour_link);
            wanderer.backtrack();
            assert_eq!(wanderer.len(), len, "{place}");
            straight.adopt_memory_of(&wanderer);
        }

        let rank = usize::from(rng.random_bool(0.1));
        let wanderer_logits = follow(&mut wanderer, rank, &mut acted).await;
        let straight_logits = follow(&mut straight, rank, &mut acted).await;
        assert_eq!(wanderer_logits, straight_logits, "{place}");
        assert_eq!(wanderer.matches(), straight.matches(), "{place}");
        for text in [&mut wanderer, &mut straight] {
            text.backtrack();
            text.reopen();
        }
        assert_eq!(wanderer.state_difference(&straight), None, "{place}");
        assert_eq!(wanderer.tokens(), straight.tokens(), "{place}");
        assert!(wanderer.records().eq(straight.records()), "{place}");
    }
    acted
}

/// Takes the model's `rank`th best token, and notes which links `acted`. Returns the logits that the chain left.
async fn follow(text: &mut Branch, rank: usize, acted: &mut [bool]) -> Vec<(Token, u32)> {
    fn bits(next: &mut Candidates) -> Vec<(Token, u32)> {
        next.distribution().iter().map(|(token, logit)| (token, logit.to_bits())).collect()
    }

    let (row, inputs) = text.read().await;
    let logits = text.whole_row(row).await;
    let mut before = None;
    let mut next = text.shaped_in_stages(logits, &inputs, |link, next| {
        let after = bits(next);
        if let Some(link) = link {
            acted[link] |= before.as_ref() != Some(&after);
        }
        before = Some(after);
    });
    let left = bits(next.candidates());

    let mut ranked: Vec<_> = next.model().iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let token = if text.is_inserting() { left[0].0 } else { ranked[rank.min(ranked.len() - 1)].0 };
    text.push(&mut next, token);
    for (link, _) in text.matches() {
        acted[*link] = true;
    }
    left
}

fn check_ending(model: &mut ToyModel, job: Job) -> Generation {
    let (seed, limits) = (job.seed, job.limits.clone());
    let mut streamed = Vec::new();
    let generation = generate(model, job.clone(), Batching::default(), |progress| {
        assert!(progress.text[..progress.settled].starts_with(&streamed), "seed {seed}: final text changed");
        streamed = progress.text[..progress.settled].to_vec();
        Ok::<_, Error>(())
    });
    let generation = generation.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    assert!(generation.text.as_bytes().starts_with(&streamed), "seed {seed}: streamed text was taken back");
    assert!(generation.tokens.len() <= limits.max_tokens, "seed {seed}: too many tokens");
    if !job.chain.links().iter().any(Link::is_search) {
        assert!(generation.drawn <= limits.max_draws + limits.max_tokens, "seed {seed}: too many draws");
    }
    let undrafted =
        generate(model, job, Batching { drafting: false, ..Batching::default() }, |_| Ok::<_, Error>(()));
    assert_eq!(undrafted.as_ref(), Ok(&generation), "seed {seed}: the text depends on how it was batched");
    generation
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Penalises by a count that it keeps outside its state, unless the penalty is 0.
    struct Leaky(AtomicUsize, f32);

    impl Strategy for Leaky {
        type State = ();

        fn adjust(&self, _: &(), _: &Path, next: &mut Candidates) {
            next.penalise(0, self.1 * self.0.fetch_add(1, Relaxed) as f32);
        }
    }

    fn check(penalty: f32) {
        check_chain(|_| Chain::new(vec![Link::new("leaky", Leaky(AtomicUsize::new(0), penalty))]).unwrap());
    }

    #[test]
    #[should_panic = "a detour left a trace"]
    fn state_outside_the_state_fails() {
        check(0.01);
    }

    #[test]
    #[should_panic = "`leaky` never changed a logit"]
    fn a_strategy_that_never_acts_fails() {
        check(0.0);
    }
}
