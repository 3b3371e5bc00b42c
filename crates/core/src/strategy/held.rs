//! A strategy that is held to the thinking, or to the answer.

use std::sync::Arc;

use super::{AnyState, AnyStrategy, Draw, Match, Measures, Needs, Path, Role, Step, Strategy};
use crate::sampling::{Candidates, Mask};
use crate::text::Phase;

/// It starts its strategy where the phase starts, and drops it where the phase ends.
pub(crate) struct Held {
    pub strategy: Arc<dyn AnyStrategy>,
    /// `None` is all the time.
    pub phase: Option<Phase>,
}

/// The strategy's state, during its phase.
#[derive(Clone, Debug, Default)]
pub(crate) struct HeldState(Option<Box<dyn AnyState>>);

impl PartialEq for HeldState {
    fn eq(&self, other: &Self) -> bool {
        match (self.0.as_deref(), other.0.as_deref()) {
            (Some(ours), Some(theirs)) => ours.equals(theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }
}

impl Held {
    fn is_on(&self, path: &Path) -> bool {
        self.phase.is_none() || path.phase() == self.phase
    }
}

impl Strategy for Held {
    type State = HeldState;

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
        if self.is_on(path) { self.strategy.measures(path) } else { Measures::empty() }
    }

    fn start(&self, path: &Path) -> HeldState {
        HeldState(self.is_on(path).then(|| self.strategy.start(path)))
    }

    fn adjust(&self, state: &HeldState, path: &Path, next: &mut Candidates) {
        let Some(state) = state.0.as_deref() else { return };
        self.strategy.adjust(state, path, next);
        if matches!(self.strategy.role(), Role::Draws(Draw::Best)) {
            next.keep_best(1);
        }
    }

    fn mask(&self, state: &HeldState) -> Option<Mask> {
        self.strategy.mask(state.0.as_deref()?)
    }

    fn accept(&self, state: &mut HeldState, path: &Path, step: &Step) -> Option<Match> {
        let found = state.0.as_deref_mut().and_then(|state| self.strategy.accept(state, path, step));
        if state.0.is_some() != self.is_on(path) {
            *state = Strategy::start(self, path);
        }
        found
    }

    fn may_end(&self, state: &HeldState, path: &Path) -> bool {
        state.0.as_deref().is_none_or(|state| self.strategy.may_end(state, path))
    }

    fn lookahead(&self) -> usize {
        self.strategy.lookahead()
    }

    fn is_undecided(&self, state: &HeldState) -> bool {
        state.0.as_deref().is_some_and(|state| self.strategy.is_undecided(state))
    }
}
