//! Strategies and their states with the types hidden, so that a chain can mix them.

use std::any::Any;
use std::fmt::Debug;

use super::{Match, Measures, Needs, Path, Role, Step, Strategy};
use crate::sampling::{Candidates, Mask};

pub(crate) trait AnyState: Any + Debug + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn AnyState>;
    fn equals(&self, other: &dyn AnyState) -> bool;
}

impl<T: Any + Clone + Debug + PartialEq + Send + Sync> AnyState for T {
    fn boxed_clone(&self) -> Box<dyn AnyState> {
        Box::new(self.clone())
    }

    fn equals(&self, other: &dyn AnyState) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

impl Clone for Box<dyn AnyState> {
    fn clone(&self) -> Self {
        (**self).boxed_clone()
    }
}

/// [`Strategy`], for a state of any type.
pub(crate) trait AnyStrategy: Send + Sync {
    fn role(&self) -> Role<'_>;
    fn needs(&self) -> Needs;
    fn lookahead(&self) -> usize;
    fn measures(&self, path: &Path) -> Measures;
    fn start(&self, path: &Path) -> Box<dyn AnyState>;
    fn adjust(&self, state: &dyn AnyState, path: &Path, next: &mut Candidates);
    fn mask(&self, state: &dyn AnyState) -> Option<Mask>;
    fn accept(&self, state: &mut dyn AnyState, path: &Path, step: &Step) -> Option<Match>;
    fn may_end(&self, state: &dyn AnyState, path: &Path) -> bool;
    fn is_undecided(&self, state: &dyn AnyState) -> bool;
}

const OWN_STATE: &str = "a state goes back to the strategy that made it";

fn typed<S: Strategy>(state: &dyn AnyState) -> &S::State {
    (state as &dyn Any).downcast_ref().expect(OWN_STATE)
}

impl<S: Strategy> AnyStrategy for S {
    fn role(&self) -> Role<'_> {
        Strategy::role(self)
    }

    fn needs(&self) -> Needs {
        Strategy::needs(self)
    }

    fn lookahead(&self) -> usize {
        Strategy::lookahead(self)
    }

    fn measures(&self, path: &Path) -> Measures {
        Strategy::measures(self, path)
    }

    fn start(&self, path: &Path) -> Box<dyn AnyState> {
        Box::new(Strategy::start(self, path))
    }

    fn adjust(&self, state: &dyn AnyState, path: &Path, next: &mut Candidates) {
        Strategy::adjust(self, typed::<S>(state), path, next);
    }

    fn mask(&self, state: &dyn AnyState) -> Option<Mask> {
        Strategy::mask(self, typed::<S>(state))
    }

    fn accept(&self, state: &mut dyn AnyState, path: &Path, step: &Step) -> Option<Match> {
        Strategy::accept(self, (state as &mut dyn Any).downcast_mut().expect(OWN_STATE), path, step)
    }

    fn may_end(&self, state: &dyn AnyState, path: &Path) -> bool {
        Strategy::may_end(self, typed::<S>(state), path)
    }

    fn is_undecided(&self, state: &dyn AnyState) -> bool {
        Strategy::is_undecided(self, typed::<S>(state))
    }
}
