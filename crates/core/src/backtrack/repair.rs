//! The trait for "what changes there?".

use std::ops::Range;

use super::{Ban, Ledger};
use crate::sampling::Candidates;
use crate::strategy::{Match, Needs, Path};
use crate::text::{History, Token};

/// Says what changes at a cut, so that the text does not go the same way again.
pub trait Repair: Send + Sync + 'static {
    /// Makes the change. `path` still holds the text that is about to be discarded.
    fn apply(&self, path: &Path, site: &mut Site);

    /// For a repair that needs a position of its own, from [`Path::frontier`] on. It takes the place of the
    /// detector's cut, and is not limited by `max_visits`.
    fn position(&self, _path: &Path) -> Option<usize> {
        None
    }

    /// Whether a match stays if the token that stood at the cut is drawn there again.
    fn acts_once(&self) -> bool {
        false
    }

    /// Whether the detector's [mask](crate::Strategy::mask) is left open, except after the prefixes at which
    /// this repair has [weighed](Site::weigh) a token. Masking without reweighing what came before is biased.
    fn learns_masks(&self) -> bool {
        false
    }

    /// Shapes what the chain leaves for the next token, for a change that lasts from
    /// [`Path::last_rewind`] on. It must be pure, as [`Strategy::adjust`](crate::Strategy::adjust) is.
    fn adjust(&self, _path: &Path, _next: &mut Candidates) {}

    /// What it reads of each token's record, and the `depth` that a detector with this repair gets by default.
    fn needs(&self) -> Needs {
        Needs::default()
    }
}

/// What follows a rewind.
#[derive(Debug, PartialEq)]
pub(crate) enum AfterRewind {
    Draw,
    Insert(Vec<Token>),
    Stop,
}

/// The cut, and the changes that a [`Repair`] can make there.
///
/// A ban or a weight belongs to the exact tokens before it, and has no effect after any others.
pub struct Site<'a> {
    pub(super) history: &'a History,
    pub(super) ledger: &'a mut Ledger,
    pub(super) position: usize,
    pub(super) found: Match,
    pub(super) after: AfterRewind,
}

impl Site<'_> {
    /// The position of the first token to be discarded.
    pub fn position(&self) -> usize {
        self.position
    }

    /// That token.
    pub fn token(&self) -> Token {
        self.history.tokens()[self.position]
    }

    /// The positions of the match.
    pub fn span(&self) -> Range<usize> {
        self.found.span.clone()
    }

    /// Removes `token` at the cut, before any strategy sees the candidates.
    pub fn ban(&mut self, token: Token) {
        self.ledger.ban(self.history.prefix(self.position), Ban { token, is_firm: self.found.forbidden });
    }

    /// Adds `log_weight` to the logit that the chain leaves for `token` at `position`. Weights add up.
    pub fn weigh(&mut self, position: usize, token: Token, log_weight: f32) {
        self.ledger.weigh(self.history.prefix(position), token, log_weight);
    }

    /// Leaves `token` out of the very next draw, and no other.
    pub fn skip_once(&mut self, token: Token) {
        self.ledger.skipped = Some(token);
    }

    /// Writes `tokens` at the cut, and goes on drawing after them.
    pub fn insert(&mut self, tokens: &[Token]) {
        self.after = AfterRewind::Insert(tokens.to_vec());
    }

    /// Ends the text at the cut.
    pub fn stop(&mut self) {
        self.after = AfterRewind::Stop;
    }
}
