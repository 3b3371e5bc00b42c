//! The `Strategy` trait, and what a strategy hears and reports.

use std::fmt::Debug;
use std::ops::Range;

use super::{Measures, Needs, Path, Rewinding};
use crate::sampling::{Candidates, Distribution, Mask};
use crate::text::Token;

/// One link of a decoding chain. It may shape the next token, watch the text, or both.
///
/// A strategy never undoes anything. Whatever changes with the text goes in `State`; the controller
/// keeps one for each position, and drops the later ones when it rewinds.
pub trait Strategy: Send + Sync + 'static {
    /// Cloned at every token, so keep it small. Often `()`.
    type State: Clone + Debug + Default + PartialEq + Send + Sync + 'static;

    /// Whether it shapes, detects or draws.
    fn role(&self) -> Role<'_> {
        Role::Shapes
    }

    /// What it needs beyond logits: records of tokens, hidden states or a second model.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// What to record of the next token, for a strategy that reads the records of only some tokens.
    fn measures(&self, _path: &Path) -> Measures {
        Measures::empty()
    }

    /// The state at the end of the prompt.
    fn start(&self, _path: &Path) -> Self::State {
        Self::State::default()
    }

    /// Shapes the candidates for the next token. It must be pure: for a GPU or a server it is also run dry, to
    /// learn what it needs of the logits.
    fn adjust(&self, _state: &Self::State, _path: &Path, _next: &mut Candidates) {}

    /// The only tokens that may come next, for a constraint such as a grammar. The others are banned before any
    /// strategy runs, unless the detector's repair [learns masks](crate::Repair::learns_masks).
    fn mask(&self, _state: &Self::State) -> Option<Mask> {
        None
    }

    /// Hears the token just drawn, which `path` already ends with. A detector may report bad text.
    fn accept(&self, _state: &mut Self::State, _path: &Path, _step: &Step) -> Option<Match> {
        None
    }

    /// Whether the text may stop here, for a detector that needs to see what follows a word to forbid it.
    /// Where it may not, the text never becomes final, and a dead end or a spent budget goes further back.
    fn may_end(&self, _state: &Self::State, _path: &Path) -> bool {
        true
    }

    /// The most tokens past `max_tokens` that a detector may ask for, to see how the text would go on.
    fn lookahead(&self) -> usize {
        0
    }

    /// Whether it wants one more of those. They are shown to `accept`, but never kept.
    fn is_undecided(&self, _state: &Self::State) -> bool {
        false
    }
}

/// What a strategy does in its chain.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    /// A penalty or a filter.
    Shapes,
    /// It reports matches, which the controller answers by these settings.
    Detects(&'a Rewinding),
    /// It says how the token is taken, so nothing can shape the candidates after it.
    Draws(Draw),
}

/// How a token is taken from what the chain leaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Draw {
    /// At random, in proportion to its probability.
    Sample,
    /// The likeliest.
    Best,
}

/// The draw just made.
pub struct Step<'a> {
    /// The token taken.
    pub token: Token,
    /// What the model predicted.
    pub model: &'a Distribution<'a>,
    /// What the chain left to draw from.
    pub chain: &'a Distribution<'a>,
    /// The candidates as they reached this strategy, if its `needs` ask for them and the token was drawn.
    pub own_input: Option<&'a Distribution<'a>>,
}

/// A span of bad text.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// Its positions in the history.
    pub span: Range<usize>,
    /// How many of its tokens must lie outside `allow`ed texts for it to count.
    pub min_len: usize,
    /// Whether the text must stop rather than keep the match, when rewinding cannot go on.
    pub forbidden: bool,
    /// Whether the detector's `cut` and `repair` answer it. If not, the text just goes back to its start.
    pub needs_repair: bool,
    /// Whether going back could help. If not, the match is let through.
    pub can_rewind: bool,
}

impl Match {
    /// Text that is better rewritten, but can stay once the visits or the draws run out.
    pub fn unwanted(span: Range<usize>) -> Self {
        Self { span, min_len: 1, forbidden: false, needs_repair: true, can_rewind: true }
    }

    /// Text that must not appear.
    pub fn forbidden(span: Range<usize>) -> Self {
        Self { forbidden: true, ..Self::unwanted(span) }
    }

    /// Text to write again, with nothing banned: the strategy itself will act differently from
    /// [`Path::last_rewind`] on.
    pub fn retry(span: Range<usize>) -> Self {
        Self { needs_repair: false, ..Self::unwanted(span) }
    }

    /// Text that is wrong in a way that no rewind would mend. It is let through, but a search avoids it.
    pub fn unfixable(span: Range<usize>) -> Self {
        Self { can_rewind: false, ..Self::unwanted(span) }
    }

    /// Sets [`Self::min_len`].
    pub fn with_min_len(self, min_len: usize) -> Self {
        Self { min_len, ..self }
    }
}
