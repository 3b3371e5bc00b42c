//! A cut, which reads what the branch has recorded of each token.

use unloop::strategies::prelude::*;

/// Goes back to the token, in the match or just before it, about which the model was least sure.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Doubt {
    /// How many tokens before the match are considered too.
    reach: usize,
}

impl Default for Doubt {
    fn default() -> Self {
        Self { reach: 4 }
    }
}

impl Cut for Doubt {
    fn needs(&self) -> Needs {
        Needs::measuring(Measures::ENTROPY)
    }

    fn position(&self, path: &Path, span: Range<usize>, open: usize) -> usize {
        let earliest = span.start.saturating_sub(self.reach).max(open);
        let entropy = |position: usize| path.record(position).entropy();
        (earliest..span.end).max_by(|&a, &b| entropy(a).total_cmp(&entropy(b))).unwrap_or(span.start)
    }
}

impl Settings for Doubt {}

register_cut!(doubt: Doubt, example "collapse:entropy=1.5:run=4:cut=doubt:reach=2");
