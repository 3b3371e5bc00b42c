//! A detector for a text that is stuck, by our rule or a published one.

pub(super) mod earlier;

use unloop_loops::{Loop, Rule, RuleName, Text, Watcher};

use self::earlier::Earlier;
use crate::prelude::*;

/// A loop is proved long after its onset, so that has to stay within reach.
pub(super) const LOOP_DEPTH: usize = 4096;

/// Detects a text that is stuck in a loop. Its match runs from where the repeating began.
///
/// Our rule finds exact loops of any period, counting, drifting and junk, in any script, whether they
/// began in the output, the prompt or an earlier turn. It also reports a reply that only says an earlier
/// one again. The published rules are baselines, and read the output alone. To mend a stuck text, `rewind`
/// does better than this with a ban.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Loops {
    #[serde(flatten)]
    rule: Rule,
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Default for Loops {
    fn default() -> Self {
        let rewinding = Rewinding { max_visits: Some(8), ..Rewinding::default() };
        Self { rule: Rule::default(), rewinding }
    }
}

impl Strategy for Loops {
    type State = Watcher;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn start(&self, path: &Path) -> Watcher {
        self.rule.watch(Earlier::new(path, &Scope::All).lead_in(), path.tokens())
    }

    fn accept(&self, watcher: &mut Watcher, path: &Path, _: &Step) -> Option<Match> {
        let first = path.prompt_len();
        let text = Text { bytes: path.output_text(), tokens: path.output() };
        let onset = match std::iter::from_fn(|| watcher.read(text)).last() {
            Some(Loop::Bytes(span)) => path.position(path.offset(first) + span.start),
            Some(Loop::Tokens(span)) => first + span.start,
            None if self.rule.rule == RuleName::Unloop && Earlier::new(path, &Scope::All).is_echoed() => {
                first
            }
            None => return None,
        };
        Some(Match::unwanted(onset..path.len()))
    }
}

impl Settings for Loops {
    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        self.rewinding.default_depth = LOOP_DEPTH;
        self.rule.check()
    }
}

register!(loops: Loops, example "loops:threshold=20", also "loops/earlier.rs");
