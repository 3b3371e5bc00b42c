//! A strategy that is held to the thinking, or to the answer.

use std::sync::Arc;

use super::{AnyState, AnyStrategy, Draw, Match, Measures, Needs, Path, Role, Step, Strategy};
use crate::sampling::{Candidates, Mask};
use crate::text::{Phase, Token};

/// It starts its strategy where the phase starts, as if all before were the prompt, and drops it where the
/// phase ends.
pub(crate) struct Held {
    pub strategy: Arc<dyn AnyStrategy>,
    pub phase: Phase,
}

/// The strategy, during its phase.
#[derive(Clone, Debug)]
pub(crate) struct Running {
    state: Box<dyn AnyState>,
    /// The position of the phase's first token.
    start: usize,
    /// A token that would open the thinking instead, which no mask on the answer may rule out.
    opening: Option<Token>,
}

impl PartialEq for Running {
    fn eq(&self, other: &Self) -> bool {
        self.start == other.start && self.opening == other.opening && (*self.state).equals(&*other.state)
    }
}

impl Strategy for Held {
    type State = Option<Running>;

    /// Outside its phase the token is drawn as usual, so it can only narrow the choice.
    fn role(&self) -> Role<'_> {
        match self.strategy.role() {
            Role::Draws(_) => Role::Shapes,
            role => role,
        }
    }

    fn needs(&self) -> Needs {
        self.strategy.needs()
    }

    fn measures(&self, path: &Path) -> Measures {
        if path.phase() != self.phase {
            return Measures::empty();
        }
        self.strategy.measures(&path.with_output_from(path.phase_start(path.len())))
    }

    fn start(&self, path: &Path) -> Option<Running> {
        let start = path.len();
        let state =
            (path.phase() == self.phase).then(|| self.strategy.start(&path.with_output_from(start)))?;
        Some(Running { state, start, opening: path.opening_token() })
    }

    fn adjust(&self, running: &Option<Running>, path: &Path, next: &mut Candidates) {
        let Some(Running { state, start, .. }) = running else { return };
        self.strategy.adjust(&**state, &path.with_output_from(*start), next);
        if matches!(self.strategy.role(), Role::Draws(Draw::Best)) {
            next.keep_best(1);
        }
    }

    fn mask(&self, running: &Option<Running>) -> Option<Mask> {
        let Running { state, opening, .. } = running.as_ref()?;
        let mask = self.strategy.mask(&**state)?;
        Some(opening.map(|token| mask.with(token)).unwrap_or(mask))
    }

    fn accept(&self, running: &mut Option<Running>, path: &Path, step: &Step) -> Option<Match> {
        let Some(Running { state, start, opening }) = running else {
            *running = Strategy::start(self, path);
            return None;
        };
        *opening = None;
        let found = self.strategy.accept(&mut **state, &path.with_output_from(*start), step);
        if path.phase() == self.phase {
            return found;
        }
        *running = None;
        // What looked like the start of an answer was the opening of the thinking.
        found.filter(|_| self.phase == Phase::Thinking)
    }

    fn may_end(&self, running: &Option<Running>, path: &Path) -> bool {
        let Some(Running { state, start, .. }) = running else { return true };
        self.strategy.may_end(&**state, &path.with_output_from(*start))
    }

    fn lookahead(&self) -> usize {
        self.strategy.lookahead()
    }

    fn is_undecided(&self, running: &Option<Running>) -> bool {
        running.as_ref().is_some_and(|running| self.strategy.is_undecided(&*running.state))
    }
}
