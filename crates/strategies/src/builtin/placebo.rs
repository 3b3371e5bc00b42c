//! Placebo: random rewinds, as a control.

use crate::prelude::*;

/// Rewinds at random, whatever the text says.
///
/// It is the control for a detector: set `rate` so that it rewinds as often.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Placebo {
    /// The chance of a match at each token.
    #[schemars(range(min = 0, max = 1))]
    rate: f64,
    /// How many of the newest tokens a match covers.
    #[schemars(range(min = 1))]
    length: usize,
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Default for Placebo {
    fn default() -> Self {
        Self { rate: 0.05, length: 5, rewinding: Rewinding::default() }
    }
}

impl Strategy for Placebo {
    type State = ();

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn accept(&self, _: &mut (), path: &Path, _: &Step) -> Option<Match> {
        let start = path.len() - self.length.min(path.output().len());
        path.coin(self.rate).then(|| Match::unwanted(start..path.len()))
    }
}

impl Settings for Placebo {}

register!(placebo: Placebo, example "placebo:0.05");
