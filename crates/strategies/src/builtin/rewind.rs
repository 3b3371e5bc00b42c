//! The recommended strategy: it waits until a text is stuck, and only then goes back and treats it.

mod onset;
mod treatment;

use unloop_core::Finish;
use unloop_loops::Evidence;

use self::treatment::Treatment;
use super::loops::LOOP_DEPTH;
use super::loops::earlier::Earlier;
use crate::prelude::*;

/// Treatment ends this many tokens after the last rewind, so that a final answer can restate a result.
const TREATMENT_TOKENS: usize = 256;
/// With less repetition than this at `max_tokens`, nothing is gained by looking further.
const REPETITION_TO_LOOK_AHEAD: f32 = 12.0;
/// A text that cannot end has nothing to prove by going on, so this much repetition settles it.
const STUCK_IF_UNABLE_TO_END: f32 = 100.0;
/// Once the lookahead is used up, this much repetition settles it, even outside a loop.
const STUCK_AT_LAST_CHANCE: f32 = 350.0;
/// A loop with this much evidence has gone on for longer than a request is likely to ask.
const EXCESS_EVIDENCE: f32 = 2.0 * Evidence::THRESHOLD;

/// The recommended way to stop loops. It needs no settings.
///
/// It lets the text run, and one that ends by itself stays as it is, token for token. One that proves
/// to be stuck goes back to where the repeating began. From there, close choices are nudged away from
/// what the output has used, and a repeat that forms all the same is taken back to the word where the
/// model was least sure. With end-of-sequence banned no text can end, so it waits far less.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Rewind {
    #[serde(flatten)]
    treatment: Treatment,
    /// Treats every text from its first token. That suits prose, and breaks answers that have to repeat.
    eager: bool,
    /// Before `max_tokens`, a text is stuck at this many times the evidence that `loops` needs.
    #[schemars(range(min = 0.01))]
    patience: f32,
    /// The most tokens that are drawn past `max_tokens`, to see whether a repeat would end.
    #[schemars(range(max = 100_000))]
    lookahead: usize,
    /// Where a loop may have begun: `all`; `output`, which ignores the prompt and earlier turns; or a
    /// field of the prompt's template, which is then taken for the model's last output.
    scope: Scope,
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Default for Rewind {
    fn default() -> Self {
        Self {
            treatment: Treatment::default(),
            eager: false,
            patience: 12.0,
            lookahead: 256,
            scope: Scope::All,
            rewinding: Rewinding { max_visits: Some(8), ..Rewinding::default() },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Watch {
    evidence: Evidence,
    /// The position where the loop that the text is now in reached [`EXCESS_EVIDENCE`].
    excess_start: Option<usize>,
    /// How many of the newest tokens were drawn under treatment.
    treated: usize,
    is_undecided: bool,
    /// The onset of the match at the newest token. If the text goes on, that match could not be rewound.
    unanswered_onset: Option<usize>,
}

impl Strategy for Rewind {
    type State = Watch;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn start(&self, path: &Path) -> Watch {
        let lead_in = Earlier::new(path, &self.scope).lead_in();
        Watch { evidence: Evidence::new(lead_in, path.text().len()), ..Watch::default() }
    }

    /// An untreated text needs nothing of the logits, which on a GPU then stay there.
    fn measures(&self, path: &Path) -> Measures {
        if path.len() < self.treated_until(path) { Measures::LEAD } else { Measures::empty() }
    }

    fn adjust(&self, watch: &Watch, path: &Path, next: &mut Candidates) {
        if path.len() < self.treated_until(path) {
            self.treatment.nudge(path, &watch.evidence, next);
        }
    }

    fn accept(&self, watch: &mut Watch, path: &Path, _: &Step) -> Option<Match> {
        watch.evidence.read(path.text());
        let is_excess = watch.evidence.looping().weight >= EXCESS_EVIDENCE;
        watch.excess_start = is_excess.then(|| watch.excess_start.unwrap_or(path.len() - 1));
        watch.is_undecided = false;
        let known_onset = watch.unanswered_onset.take();

        let earlier = Earlier::new(path, &self.scope);
        let treated_until = self.treated_until(path);
        if path.len() <= treated_until {
            watch.treated += 1;
            return self.treatment.take_back(path, &earlier, &watch.evidence, watch.treated, &self.rewinding);
        }
        watch.treated = 0;

        let onset = if earlier.is_echoed() {
            path.prompt_len()
        } else if self.is_stuck(&watch.evidence, path) {
            watch.unanswered_onset =
                known_onset.or_else(|| onset::find(path, &watch.evidence, watch.excess_start));
            watch.unanswered_onset?
        } else {
            watch.is_undecided = watch.evidence.repeating().weight >= REPETITION_TO_LOOK_AHEAD;
            return None;
        };
        let onset = onset.max(treated_until);
        (onset < path.len()).then(|| Match::retry(onset..path.len()))
    }

    fn lookahead(&self) -> usize {
        if self.eager { 0 } else { self.lookahead }
    }

    fn is_undecided(&self, watch: &Watch) -> bool {
        watch.is_undecided
    }
}

impl Rewind {
    /// The first position that is left to the model.
    fn treated_until(&self, path: &Path) -> usize {
        if self.eager {
            usize::MAX
        } else {
            path.last_rewind().map_or(0, |landing| landing + TREATMENT_TOKENS)
        }
    }

    fn is_stuck(&self, evidence: &Evidence, path: &Path) -> bool {
        let (looping, repeating) = (evidence.looping().weight, evidence.repeating().weight);
        match path.ending() {
            Some(Finish::Eos | Finish::Stop) => false,
            _ if !path.can_end() => repeating >= STUCK_IF_UNABLE_TO_END || looping >= Evidence::THRESHOLD,
            None => looping >= self.patience * Evidence::THRESHOLD,
            Some(_) if path.can_look_further() => looping >= Evidence::THRESHOLD,
            // It has had its last chance to end.
            Some(_) => evidence.is_mid_loop() || repeating >= STUCK_AT_LAST_CHANCE,
        }
    }
}

impl Settings for Rewind {
    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        if !self.eager {
            self.rewinding.default_depth = LOOP_DEPTH;
        }
        Ok(())
    }
}

register!(
    rewind: Rewind,
    example "rewind",
    also "rewind/onset.rs", "rewind/treatment.rs", "loops.rs", "loops/earlier.rs"
);

#[test]
fn detours_leave_no_trace_in_the_treatment() {
    crate::testing::check(&["rewind:eager"]);
    crate::testing::check(&["rewind:patience=0.02", "greedy"]);
}
