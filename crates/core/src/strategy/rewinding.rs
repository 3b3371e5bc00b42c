//! The keys that every detector shares.

use std::ops::Range;

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Match, Path};
use crate::text::partial_match_len;

/// The keys that every detector shares. Flatten them into its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rewinding {
    /// Back to where a match sends the text. The cut's own keys can be set beside it.
    #[schemars(extend("format" = "cut"))]
    pub cut: String,
    /// What changes there. The repair's own keys can be set beside it.
    #[schemars(extend("format" = "repair"))]
    pub repair: String,
    /// The chance of acting on a match.
    #[schemars(range(min = 0, max = 1))]
    pub probability: f64,
    /// How many of the newest tokens can be taken back. Unset, it is 64, or more if the detector, its
    /// cut or its repair needs that.
    #[schemars(range(min = 1))]
    pub depth: Option<usize>,
    /// Rewinds to one position before it closes, with all before it.
    #[schemars(range(min = 1))]
    pub max_visits: Option<u32>,
    /// Texts that never count towards a match.
    #[schemars(inner(length(min = 1)))]
    pub allow: Vec<String>,
    /// The `depth` when none is set, unless the cut or the repair needs more. A detector whose matches are
    /// long raises it in `prepare`.
    #[serde(skip, default = "default_depth")]
    pub default_depth: usize,
}

fn default_depth() -> usize {
    64
}

impl Default for Rewinding {
    fn default() -> Self {
        Self {
            cut: "start".to_owned(),
            repair: "ban".to_owned(),
            probability: 1.0,
            depth: None,
            max_visits: Some(2),
            allow: Vec::new(),
            default_depth: default_depth(),
        }
    }
}

impl Rewinding {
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
            if !path.is_ending()
                && let Some(len) = partial_match_len(text, allowed)
            {
                spans.push(text.len() - len..text.len());
            }
        }
        spans.into_iter().map(|bytes| path.position(bytes.start)..path.position(bytes.end - 1) + 1).collect()
    }
}
