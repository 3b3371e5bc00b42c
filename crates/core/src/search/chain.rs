//! Strategies in the order that they run, with each detector's cut and repair, and a search.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::definition::{AnySearch, OneText};
use super::score::AnyScore;
use super::{Score, Search};
use crate::backtrack::{Cut, Detector, Repair};
use crate::error::Result;
use crate::model::SecondModel;
use crate::strategy::{AnyStrategy, Draw, Held, Needs, Rewinding, Role, Strategy};
use crate::text::Phase;
use crate::{mistake, require};

/// A strategy or a search of any type, with its name.
#[derive(Clone)]
pub struct Link {
    name: String,
    pub(crate) strategy: Arc<dyn AnyStrategy>,
    /// For a strategy that is held to a phase: that, and the strategy itself.
    held: Option<(Phase, Arc<dyn AnyStrategy>)>,
    cut_and_repair: Option<(Arc<dyn Cut>, Arc<dyn Repair>)>,
    search: Option<Arc<dyn AnySearch>>,
    score: Option<Arc<dyn AnyScore>>,
    pub(crate) needs_own_input: bool,
    /// Names this link's coin, so that it falls alike in every chain that has the strategy.
    pub(crate) coin: u64,
}

/// Holds a search's place among the strategies.
struct Idle;

impl Strategy for Idle {
    type State = ();
}

impl Link {
    /// A strategy. A detector also needs [`Self::answered_by`].
    pub fn new(name: &str, strategy: impl Strategy) -> Self {
        Self {
            name: name.to_owned(),
            needs_own_input: Strategy::needs(&strategy).own_input,
            strategy: Arc::new(strategy),
            held: None,
            cut_and_repair: None,
            search: None,
            score: None,
            coin: 0,
        }
    }

    /// A search. Only detectors may follow it.
    pub fn search(name: &str, search: impl Search) -> Self {
        Self { search: Some(Arc::new(search)), ..Self::new(name, Idle) }
    }

    /// Gives a detector the cut and the repair that answer its matches.
    pub fn answered_by(self, cut: Arc<dyn Cut>, repair: Arc<dyn Repair>) -> Self {
        Self { cut_and_repair: Some((cut, repair)), ..self }
    }

    /// Gives a search the score that [`scores`](crate::scores) asks.
    pub fn scored_by(self, score: impl Score) -> Self {
        Self { score: Some(Arc::new(score)), ..self }
    }

    /// Holds a strategy to the thinking or to the answer. It starts there, and takes all before for its prompt.
    pub fn during(self, phase: Phase) -> Self {
        let held = Some((phase, self.strategy.clone()));
        Self { strategy: Arc::new(Held { strategy: self.strategy.clone(), phase }), held, ..self }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.held.is_some()
    }

    pub(crate) fn acts_during(&self, phase: Phase) -> bool {
        self.held.as_ref().is_none_or(|(own, _)| *own == phase)
    }

    /// What users call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does in its chain. A search counts as a way to draw.
    pub fn role(&self) -> Role<'_> {
        if self.is_search() { Role::Draws(Draw::Sample) } else { self.strategy.role() }
    }

    /// Whether it is a search rather than a strategy.
    pub fn is_search(&self) -> bool {
        self.search.is_some()
    }

    /// A detector's shared keys.
    pub fn rewinding(&self) -> Option<&Rewinding> {
        if let Role::Detects(rewinding) = self.role() { Some(rewinding) } else { None }
    }

    fn detector(&self, link: usize) -> Result<Option<Detector>> {
        let Some(settings) = self.rewinding().cloned() else { return Ok(None) };
        let missing =
            || mistake!("the detector `{}` has no cut and repair; see `Link::answered_by`", self.name);
        let (cut, repair) = self.cut_and_repair.clone().ok_or_else(missing)?;
        Ok(Some(Detector { link, coin: self.coin, settings, cut, repair }))
    }
}

/// Strategies in the order that they run, and the search that they run in.
#[derive(Clone)]
pub struct Chain {
    links: Vec<Link>,
    pub(crate) draw: Draw,
    pub(crate) detectors: Vec<Detector>,
    pub(crate) search: Arc<dyn AnySearch>,
    pub(crate) score: Option<Arc<dyn AnyScore>>,
    /// Those of the strategies alone, which are met before every step.
    pub(crate) strategy_needs: Needs,
    needs: Needs,
    /// One for each name in `needs`, once they are loaded.
    pub(crate) second_models: Vec<SecondModel>,
}

impl Chain {
    /// Refuses a chain in which some strategy could have no effect.
    pub fn new(mut links: Vec<Link>) -> Result<Self> {
        let draw = check_order(&links)?;
        let mut detectors = Vec::new();
        let mut strategy_needs = Needs::default();
        for index in 0..links.len() {
            let namesakes = links[..index].iter().filter(|other| other.name == links[index].name).count();
            let link = &mut links[index];
            link.coin = xxh3_64_with_seed(link.name.as_bytes(), namesakes as u64);
            strategy_needs = strategy_needs.and(link.strategy.needs());
            if let Some(detector) = link.detector(index)? {
                let of_parts = detector.cut.needs().and(detector.repair.needs());
                strategy_needs = strategy_needs.and(Needs { depth: detector.depth(), ..of_parts });
                detectors.push(detector);
            }
        }
        let search = links.iter().find_map(|link| link.search.clone()).unwrap_or(Arc::new(OneText));
        let score = links.iter().find_map(|link| link.score.clone());
        let of_score = score.as_ref().map(|score| score.needs()).unwrap_or_default();
        let needs = strategy_needs.clone().and(search.needs()).and(of_score);
        Ok(Self { links, draw, detectors, search, score, strategy_needs, needs, second_models: Vec::new() })
    }

    /// Gives it the second models that its parts name. `load` is called once for each name.
    pub fn with_second_models(self, mut load: impl FnMut(&str) -> Result<SecondModel>) -> Result<Self> {
        let second_models = self.needs.second_models.iter().map(|name| load(name)).collect::<Result<_>>()?;
        Ok(Self { second_models, ..self })
    }

    /// What its first `len` links are during a phase, for a text that is all answer.
    pub(crate) fn as_during(&self, phase: Phase, len: usize) -> Result<Self> {
        let as_answer = |link: &Link| match &link.held {
            Some((_, strategy)) => Link { strategy: strategy.clone(), ..link.clone() }.during(Phase::Answer),
            None => link.clone(),
        };
        let chain = Self::new(
            self.links[..len].iter().filter(|link| link.acts_during(phase)).map(as_answer).collect(),
        )?;
        let index = |name: &str| self.needs.second_models.iter().position(|known| known == name);
        chain.with_second_models(|name| {
            Ok(self.second_models[index(name).expect("it is in the chain")].clone())
        })
    }

    /// In the order that they run.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    pub(crate) fn learns_mask_of(&self, link: usize) -> bool {
        self.links[link].cut_and_repair.as_ref().is_some_and(|(_, repair)| repair.learns_masks())
    }

    /// What all its parts need between them.
    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    /// How many texts its search grows at once.
    pub fn width(&self) -> usize {
        self.search.width().max(1)
    }

    /// The most tokens that a detector may ask for past the end of a text of `max_tokens`. A short text
    /// gets fewer, so that looking never costs more than twice the text.
    pub fn lookahead(&self, max_tokens: usize) -> usize {
        let wanted = self.links.iter().map(|link| link.strategy.lookahead()).max().unwrap_or(0);
        wanted.min(max_tokens.saturating_mul(2))
    }
}

/// Only detectors may follow the link that chooses the token. Returns how that one draws.
fn check_order(links: &[Link]) -> Result<Draw> {
    let found = links.iter().enumerate().find_map(|(index, link)| match link.role() {
        Role::Draws(draw) => Some((index, link, draw)),
        _ => None,
    });
    let Some((index, first, draw)) = found else { return Ok(Draw::Sample) };
    let chooser = first.name();
    for link in &links[index + 1..] {
        let name = link.name();
        match link.role() {
            Role::Detects(_) => {}
            Role::Draws(other) => require!(
                other == draw && !first.is_search() && !link.is_search(),
                "`{chooser}` and `{name}` both choose the token; keep one"
            ),
            Role::Shapes => {
                return Err(mistake!(
                    "`{name}` can do nothing after `{chooser}` has chosen the token; move it before `{chooser}`"
                ));
            }
        }
    }
    Ok(draw)
}
