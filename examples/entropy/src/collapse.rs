//! A detector, with a state.

use unloop::strategies::prelude::*;

/// Rewinds when the model has been nearly certain for a run of tokens, as it is inside a loop.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Collapse {
    /// The entropy, in nats, under which the model is nearly certain.
    #[schemars(range(min = 0))]
    entropy: f64,
    /// How many such tokens in a row are too many.
    #[schemars(range(min = 1))]
    run: usize,
    // This brings `cut`, `repair`, `max_visits` and the rest.
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Default for Collapse {
    fn default() -> Self {
        Self { entropy: 1.0, run: 6, rewinding: Rewinding::default() }
    }
}

impl Strategy for Collapse {
    /// How many of the newest tokens were nearly certain. The controller restores it on a rewind.
    type State = usize;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn accept(&self, certain: &mut usize, path: &Path, step: &Step) -> Option<Match> {
        *certain = if step.model.entropy() < self.entropy { *certain + 1 } else { 0 };
        (*certain >= self.run).then(|| Match::unwanted(path.len() - *certain..path.len()))
    }
}

impl Settings for Collapse {}

register!(collapse: Collapse, example "collapse:entropy=1.5:run=4");
