//! A cut where the model was least sure.

use crate::prelude::*;

/// Goes back to the word in the match where another token came closest.
///
/// That is the word start where the token drawn had the least lead over the best other token not yet banned.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Cheapest {}

impl Cut for Cheapest {
    fn position(&self, path: &Path, span: Range<usize>, open: usize) -> usize {
        let starts_word = |&position: &usize| path.is_boundary(position) && path.holds_word(position);
        let lead = |position: usize| path.record(position).lead_over_unbanned();
        let word_starts = (span.start.max(open)..span.end).filter(starts_word);
        word_starts.min_by(|&a, &b| lead(a).total_cmp(&lead(b))).unwrap_or(span.start)
    }

    fn needs(&self) -> Needs {
        Needs::measuring(Measures::LEAD_OVER_UNBANNED)
    }
}

impl Settings for Cheapest {}

register_cut!(cheapest: Cheapest, example "seqrep:3:flag_rewind_mode:cut=cheapest");
