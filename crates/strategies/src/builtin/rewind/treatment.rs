//! What a stuck text gets: nudges away from what it has used, and a cut in each repeat that forms all the same.

use unloop_core::TailMatch;
use unloop_loops::Evidence;

use crate::builtin::loops::earlier::Earlier;
use crate::prelude::*;

/// The nudges, in nats: for a word used lately, and for each token of the repeat that a token would extend.
const USED_NUDGE: f32 = 1.15;
const EXTENDING_NUDGE: f32 = 0.65;
/// With this cap the two stay under the default `margin`, so a model that is sure of a token still gets it.
const MOST_EXTENDING_NUDGE: f32 = 1.1;
/// Punctuation has to recur, so it gets this share of a nudge.
const PUNCTUATION_SHARE: f32 = 0.6;
/// A word was used lately if it is among this many of the output's newest tokens.
const NUDGE_WINDOW: i64 = 256;
/// A repeat in another case or spacing, or with another number, needs this many bytes for each token of `min_length`.
const BYTES_IN_A_TOKEN: usize = 6;
/// Names and quotations are rightly taken from the prompt. A copy of this many tokens seldom is.
const LONGEST_QUOTATION: usize = 20;
/// Copying makes a model sure of itself, so the margin grows with a repeat of more tokens than this.
const SHORT_REPEAT: f32 = 10.0;
/// The margin and the nudges both grow with more repetition than this, broken or not. The nudges have a limit.
const SHORT_STRETCH: f32 = 64.0;
const MOST_ESCALATION: f32 = 4.0;
/// What each discarded token adds to the price of a cut, in nats.
const PRICE_PER_DISCARD: f32 = 0.2;
/// How far back a cut is looked for.
const LONGEST_CUT: usize = 64;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Treatment {
    /// Under treatment, the shortest repeat that is taken back, in tokens.
    #[schemars(range(min = 2))]
    min_length: usize,
    /// A repeat stays if the model put each of its words more than this many nats above the next best.
    /// That grows in proportion as the repeating goes on, so a loop is always cut.
    #[schemars(range(min = 0))]
    margin: f32,
    /// Multiplies the nudges. At 0 it only rewinds.
    #[schemars(range(min = 0, max = 100))]
    nudge: f32,
}

impl Default for Treatment {
    fn default() -> Self {
        Self { min_length: 4, margin: 3.0, nudge: 1.0 }
    }
}

/// The factor, 1 or more, by which long repetition raises the margin and the nudges.
fn escalation(evidence: &Evidence) -> f32 {
    (evidence.repeating().weight / SHORT_STRETCH).max(1.0)
}

impl Treatment {
    pub fn nudge(&self, path: &Path, evidence: &Evidence, next: &mut Candidates) {
        let strength = self.nudge * escalation(evidence).min(MOST_ESCALATION);
        let lately = path.window_start(NUDGE_WINDOW).max(path.prompt_len())..path.len();
        let extended = path.extensions(lately.clone(), 1);
        let vocabulary = path.vocabulary();
        for (token, _) in path.counts(lately) {
            if !vocabulary.is_special(token) && !path.is_mid_word(token) {
                let extending = extended.get(&token).map_or(0.0, |&len| EXTENDING_NUDGE * len as f32);
                let share = if vocabulary.is_separator(token) { PUNCTUATION_SHARE } else { 1.0 };
                next.penalise(token, strength * share * (USED_NUDGE + extending.min(MOST_EXTENDING_NUDGE)));
            }
        }
    }

    /// If the text ends in a repeat, the part of it from the word where the model was least sure.
    /// That is looked for among the `treated` newest tokens.
    pub fn take_back(
        &self,
        path: &Path,
        earlier: &Earlier,
        evidence: &Evidence,
        treated: usize,
        rewinding: &Rewinding,
    ) -> Option<Match> {
        let (start, end) = (self.repeat_start(path, earlier, evidence)?, path.len());
        let whole = Match::unwanted(start..end).with_min_len(self.min_length.min(end - start));
        let span = rewinding.disallowed(path, whole)?.span;
        let growth = (span.len() as f32 / SHORT_REPEAT).max(escalation(evidence));
        let margin = self.margin * growth;

        // Another number would only change a loop's counter, and a cut inside a word would break the word.
        let is_clean = |position: usize| {
            let text = path.text_of(position..position + 1).trim_ascii_start();
            path.is_boundary(position) && !text.first().is_some_and(u8::is_ascii_digit)
        };
        let has_clean_cut = span.clone().any(is_clean);
        let places = span
            .rev()
            .take(treated.min(LONGEST_CUT))
            .map(|position| (position, path.record(position).lead()))
            .filter(|&(position, lead)| lead <= margin && (is_clean(position) || !has_clean_cut));
        let price = |&(position, lead): &(usize, f32)| lead + PRICE_PER_DISCARD * (end - position) as f32;
        let (cut, _) = places.min_by(|a, b| price(a).total_cmp(&price(b)))?;
        Some(Match::unwanted(cut..end))
    }

    /// The position where the repeat at the end of the text starts, if it is long enough to mind.
    fn repeat_start(&self, path: &Path, earlier: &Earlier, evidence: &Evidence) -> Option<usize> {
        let end = path.len();
        if path.vocabulary().is_special(path.tokens()[end - 1]) {
            return None;
        }
        let counted = |found: &TailMatch| {
            let len = found.len.min(path.output().len());
            let is_own = len >= self.min_length
                && earlier.is_own(found.end)
                && earlier.is_own(found.end + 1 - self.min_length);
            let is_long_copy = len >= LONGEST_QUOTATION && earlier.lead_in_positions().contains(&found.end);
            (is_own || is_long_copy).then_some(len)
        };
        // The longest match settles it, unless that first came in text that does not count.
        let longest = path.longest_tail_match(0..end);
        let longest = longest.filter(|found| found.len >= self.min_length.min(LONGEST_QUOTATION));
        let among_all = || path.tail_matches(0..end).iter().filter_map(counted).max();
        let exact = longest.and_then(|found| counted(&found).or_else(among_all)).map(|len| end - len);
        let is_long = |&offset: &usize| path.text().len() - offset >= BYTES_IN_A_TOKEN * self.min_length;
        let loose = evidence.repeat_start().filter(is_long).map(|offset| path.position(offset));
        exact.into_iter().chain(loose).min()
    }
}
