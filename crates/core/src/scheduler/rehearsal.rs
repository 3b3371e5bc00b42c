//! Whether a server can serve a chain, found by trying the chain on a stand-in before any request is made.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::queue::drive;
use crate::error::{Error, Result};
use crate::model::{Abilities, Continuation, Provenance, Seat, Served, Server, ServerModel, Sink};
use crate::sampling::TopTokens;
use crate::search::{Branch, Chain, Job, Link};
use crate::strategy::Limits;
use crate::text::{Phase, Prompt, Token, Vocabulary};

/// Enough for every penalty to come into play.
const TOKENS: usize = 48;
/// Enough to fill any list of top tokens, whatever is banned.
const WORDS: usize = 512;

/// Has the abilities of the real server, and would say two words in turn for ever.
struct StandIn {
    abilities: Abilities,
    words: Vec<Token>,
}

impl Server for StandIn {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn start(self: Arc<Self>, request: Arc<Continuation>, _: Weak<Seat>, sink: Sink) {
        let mut words = self.words.clone();
        if words.len() >= 2 && request.prompt.len() % 2 == 1 {
            words.swap(0, 1);
        }
        let listed: Vec<_> = words.into_iter().zip((1..).map(|rank| -(rank as f32))).collect();
        let biased = |&(token, value): &(Token, f32)| value + request.sampler.bias(token);
        let best = listed.iter().copied().max_by(|a, b| biased(a).total_cmp(&biased(b)));
        let top = (request.top_tokens > 0).then(|| TopTokens::new(listed, request.top_tokens));
        sink.push(best.map(|(token, value)| Served { token, among: top.map(|top| (value, top)) }));
        sink.finish(Ok(()));
    }
}

/// The chains that have passed.
#[derive(Default)]
pub(super) struct Rehearsals(RefCell<Vec<Arc<Chain>>>);

impl Rehearsals {
    /// Refuses a job that the server cannot serve exactly, with the name of the strategy at fault.
    pub fn check(&self, job: &Job, vocabulary: &Arc<Vocabulary>, abilities: Abilities) -> Result<()> {
        if !self.0.borrow().iter().any(|passed| Arc::ptr_eq(passed, &job.chain)) {
            // Without a held link, the chain is the same in both phases.
            if job.chain.links().iter().any(Link::is_held) {
                rehearse(job, Phase::Thinking, vocabulary, abilities)?;
            }
            rehearse(job, Phase::Answer, vocabulary, abilities)?;
            self.0.borrow_mut().push(job.chain.clone());
        }
        Ok(())
    }
}

/// Whole words if it has enough, since some strategies leave the inside of a word alone.
fn words(vocabulary: &Vocabulary) -> Vec<Token> {
    let plain = (0..vocabulary.size() as Token)
        .filter(|&token| vocabulary.bytes(token).is_ascii() && !vocabulary.is_separator(token));
    let (whole, parts): (Vec<_>, Vec<_>) =
        plain.partition(|&token| vocabulary.bytes(token).starts_with(b" "));
    whole.into_iter().chain(parts).take(WORDS).collect()
}

fn rehearse(job: &Job, phase: Phase, vocabulary: &Arc<Vocabulary>, abilities: Abilities) -> Result<()> {
    let words = words(vocabulary);
    // The real prompt may open the thinking.
    let prompt = Prompt::from_tokens(vocabulary, vec![words.first().copied().unwrap_or(0)])?;
    let mut model = ServerModel {
        server: Arc::new(StandIn { abilities, words }),
        vocabulary: vocabulary.clone(),
        context: usize::MAX,
        provenance: Provenance::new(),
    };
    let mut refusal = |chain: Chain| {
        let limits = Limits { ban_eos: job.limits.ban_eos, ..Limits::new(TOKENS) };
        let error = drive(&mut model, Job::new(prompt.clone(), chain, limits), exercise).err()?;
        // Any other fault may be due to the made-up text.
        matches!(error.kind(), Error::Unservable(_)).then_some(error)
    };

    let links = job.chain.links();
    let Some(mut error) = refusal(job.chain.as_during(phase, links.len())?) else { return Ok(()) };
    for (index, link) in links.iter().enumerate().rev() {
        match refusal(job.chain.as_during(phase, index)?) {
            Some(earlier) => error = earlier,
            None => return Err(error.within(format!("`{}`", link.name()))),
        }
    }
    Err(error)
}

/// Has each detector go back once, since its cut and repair act only then, and runs the search.
async fn exercise(text: Branch) {
    let chain = text.chain().clone();
    for detector in &chain.detectors {
        let mut text = text.clone();
        for step in 0..TOKENS / 4 {
            if text.has_ended() {
                break;
            }
            text.step().await;
            if step == TOKENS / 8 {
                text.match_newest_token(detector.link);
            }
        }
    }
    chain.search.run(text).await;
}
