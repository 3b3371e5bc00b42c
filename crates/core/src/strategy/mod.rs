//! What a strategy is, and what it may see.

mod definition;
mod erased;
mod held;
mod landings;
mod limits;
mod needs;
mod path;
mod record;
mod rewinding;

pub use definition::{Draw, Match, Role, Step, Strategy};
pub(crate) use erased::{AnyState, AnyStrategy};
pub(crate) use held::Held;
pub(crate) use landings::Landings;
pub use limits::{Finish, Limits};
pub use needs::Needs;
pub(crate) use path::{BranchView, Hook, Inputs};
pub use path::{Path, Scope};
pub use record::{Measures, TokenRecord};
pub use rewinding::Rewinding;
