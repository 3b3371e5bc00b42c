use std::ops::Range;

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Match, Path};

/// Back to where a match sends the text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cut {
    Start,
    Word,
    Sentence,
    Paragraph,
    Cheapest,
}

/// What changes at the cut.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Repair {
    Ban,
    Soft,
    Resample,
    Aprad,
    Exact,
}

impl Repair {
    /// Whether it takes the bad text's probability out of the distribution.
    pub(crate) fn removes_mass(self) -> bool {
        matches!(self, Self::Aprad | Self::Exact)
    }
}

/// The keys that every detector shares. Flatten them into its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rewinding {
    /// Back to where: the match's `start`; the start of its `word`, `sentence` or `paragraph`; or
    /// `cheapest`, the word start within it where another token came closest.
    pub cut: Cut,
    /// What changes there: `ban` the token, `soft`en it, or just `resample`. `aprad` and `exact`
    /// remove the bad text's probability, and choose their own cut.
    pub repair: Repair,
    /// For `repair=soft`: the token's probability is multiplied by 10^(-10 x strength).
    #[schemars(range(min = 0))]
    pub strength: f32,
    /// The chance of acting on a match.
    #[schemars(range(min = 0, max = 1))]
    pub probability: f64,
    /// How many of the newest tokens can be taken back. Unset, it is 64; 512 for paragraphs; and
    /// everything for `aprad` and `exact`.
    #[schemars(range(min = 1))]
    pub depth: Option<usize>,
    /// Rewinds to one position before it closes, with all before it.
    #[schemars(range(min = 1))]
    pub max_visits: Option<u32>,
    /// Texts that never count towards a match.
    #[schemars(inner(length(min = 1)))]
    pub allow: Vec<String>,
}

impl Default for Rewinding {
    fn default() -> Self {
        let (cut, repair) = (Cut::Start, Repair::Ban);
        Self {
            cut,
            repair,
            strength: 0.5,
            probability: 1.0,
            depth: None,
            max_visits: Some(2),
            allow: Vec::new(),
        }
    }
}

impl Rewinding {
    pub const PARAGRAPH_DEPTH: usize = 512;

    /// `depth`, with its default filled in.
    pub fn reach(&self) -> usize {
        self.depth.unwrap_or(match self.cut {
            _ if self.repair.removes_mass() => usize::MAX,
            Cut::Paragraph => Self::PARAGRAPH_DEPTH,
            _ => 64,
        })
    }

    /// What counts of a match once the `allow`ed texts are set aside, if enough does.
    pub fn disallowed(&self, path: &Path, found: Match) -> Option<Match> {
        let allowed = self.allowed_spans(path, found.span.start);
        let is_allowed = |position: &usize| allowed.iter().any(|span| span.contains(position));
        if allowed.is_empty() || !found.span.clone().any(|position| is_allowed(&position)) {
            return Some(found);
        }
        let counted: Vec<usize> = found.span.clone().filter(|position| !is_allowed(position)).collect();
        (counted.len() >= found.min_len.max(1)).then(|| Match { span: counted[0]..found.span.end, ..found })
    }

    /// The positions of the allowed texts that reach `start` or beyond, one still being written included.
    fn allowed_spans(&self, path: &Path, start: usize) -> Vec<Range<usize>> {
        let text = path.text();
        let mut spans = Vec::new();
        for allowed in self.allow.iter().map(String::as_bytes) {
            let from = path.offset(start).saturating_sub(allowed.len());
            spans.extend(text[from..].find_iter(allowed).map(|at| from + at..from + at + allowed.len()));
            let begun = (1..allowed.len()).rfind(|&len| !path.is_ending() && text.ends_with(&allowed[..len]));
            spans.extend(begun.map(|len| text.len() - len..text.len()));
        }
        spans.into_iter().map(|bytes| path.position(bytes.start)..path.position(bytes.end - 1) + 1).collect()
    }
}
