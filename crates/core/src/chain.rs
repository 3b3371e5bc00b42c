use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Candidates, Draw, Match, Path, Result, Rewinding, Role, Step, Strategy, mistake, require};

/// A strategy of any type, with its name.
#[derive(Clone)]
pub struct Link {
    name: String,
    strategy: Arc<dyn AnyStrategy>,
    /// Names this link's coin, so that it falls alike in every chain that has the strategy.
    pub(crate) coin: u64,
}

impl Link {
    pub fn new(name: &str, strategy: impl Strategy) -> Self {
        Self { name: name.to_owned(), strategy: Arc::new(strategy), coin: 0 }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn role(&self) -> Role<'_> {
        self.strategy.role()
    }

    pub(crate) fn rewinding(&self) -> Option<&Rewinding> {
        if let Role::Detects(rewinding) = self.role() { Some(rewinding) } else { None }
    }

    pub(crate) fn lookahead(&self) -> usize {
        self.strategy.lookahead()
    }

    pub(crate) fn begin(&self, path: &Path) -> Box<dyn Running> {
        self.strategy.clone().begin(path)
    }
}

/// Strategies in the order that they run.
#[derive(Clone)]
pub struct Chain {
    links: Vec<Link>,
    draw: Draw,
}

impl Chain {
    /// Refuses a chain in which some strategy could have no effect.
    pub fn new(mut links: Vec<Link>) -> Result<Self> {
        let mut drawer: Option<(&str, Draw)> = None;
        for link in &links {
            let name = link.name();
            match (link.role(), drawer) {
                (Role::Draws(draw), None) => drawer = Some((name, draw)),
                (Role::Draws(draw), Some((first, chosen))) => {
                    require!(draw == chosen, "`{first}` and `{name}` both choose the token; keep one")
                }
                (role, Some((first, _))) => require!(
                    matches!(role, Role::Detects(_)),
                    "`{name}` can do nothing after `{first}` has chosen the token; move it before `{first}`"
                ),
                (_, None) => {}
            }
        }
        if let Some((beam, Draw::Beams { .. })) = drawer
            && let Some(Link { name, .. }) = links.iter().find(|link| link.rewinding().is_some())
        {
            return Err(mistake!(
                "`{name}` rewinds, which cannot happen inside `{beam}`; use a penalty or a ban"
            ));
        }
        let draw = drawer.map_or(Draw::Sample, |(_, draw)| draw);
        for index in 0..links.len() {
            let namesakes = links[..index].iter().filter(|other| other.name == links[index].name).count();
            links[index].coin = xxh3_64_with_seed(links[index].name.as_bytes(), namesakes as u64);
        }
        Ok(Self { links, draw })
    }

    pub fn links(&self) -> &[Link] {
        &self.links
    }

    pub fn draw(&self) -> Draw {
        self.draw
    }

    pub(crate) fn detectors(&self) -> impl Iterator<Item = &Rewinding> {
        self.links.iter().filter_map(Link::rewinding)
    }

    /// How many of the newest tokens may still be taken back.
    pub fn depth(&self) -> usize {
        self.detectors().map(Rewinding::reach).max().unwrap_or(0)
    }

    /// The most tokens that a detector may ask for past the end of a text of `max_tokens`. A short text
    /// gets fewer, so that looking never costs more than twice the text.
    pub fn lookahead(&self, max_tokens: usize) -> usize {
        let wanted = self.links.iter().map(Link::lookahead).max().unwrap_or(0);
        wanted.min(max_tokens.saturating_mul(2))
    }
}

trait AnyStrategy: Send + Sync {
    fn role(&self) -> Role<'_>;
    fn lookahead(&self) -> usize;
    fn begin(self: Arc<Self>, path: &Path) -> Box<dyn Running>;
}

impl<S: Strategy> AnyStrategy for S {
    fn role(&self) -> Role<'_> {
        Strategy::role(self)
    }

    fn lookahead(&self) -> usize {
        Strategy::lookahead(self)
    }

    fn begin(self: Arc<Self>, path: &Path) -> Box<dyn Running> {
        Box::new(Timeline { current: self.start(path), earlier: VecDeque::new(), strategy: self })
    }
}

/// A strategy at work on one text.
pub(crate) trait Running: Any + Send + Sync {
    fn adjust(&self, path: &Path, next: &mut Candidates);
    /// Moves on one token, and keeps at most `depth` earlier states.
    fn accept(&mut self, path: &Path, step: &Step, depth: usize) -> Option<Match>;
    fn may_end(&self, path: &Path) -> bool;
    fn is_undecided(&self) -> bool;
    fn go_back(&mut self, tokens: usize);
    fn fork(&self) -> Box<dyn Running>;
    /// Both states, written out, if they differ.
    fn difference(&self, other: &dyn Running) -> Option<String>;
}

/// The one place where a strategy's state is undone.
struct Timeline<S: Strategy> {
    strategy: Arc<S>,
    current: S::State,
    earlier: VecDeque<S::State>,
}

impl<S: Strategy> Running for Timeline<S> {
    fn adjust(&self, path: &Path, next: &mut Candidates) {
        self.strategy.adjust(&self.current, path, next);
    }

    fn accept(&mut self, path: &Path, step: &Step, depth: usize) -> Option<Match> {
        self.earlier.push_back(self.current.clone());
        self.earlier.drain(..self.earlier.len().saturating_sub(depth));
        self.strategy.accept(&mut self.current, path, step)
    }

    fn may_end(&self, path: &Path) -> bool {
        self.strategy.may_end(&self.current, path)
    }

    fn is_undecided(&self) -> bool {
        self.strategy.is_undecided(&self.current)
    }

    fn go_back(&mut self, tokens: usize) {
        if let Some(state) = self.earlier.drain(self.earlier.len() - tokens..).next() {
            self.current = state;
        }
    }

    fn fork(&self) -> Box<dyn Running> {
        Box::new(Self {
            strategy: self.strategy.clone(),
            current: self.current.clone(),
            earlier: self.earlier.clone(),
        })
    }

    fn difference(&self, other: &dyn Running) -> Option<String> {
        let other = (other as &dyn Any).downcast_ref::<Self>().expect("both run the same strategy");
        (self.current != other.current).then(|| format!("{:?} against {:?}", self.current, other.current))
    }
}
