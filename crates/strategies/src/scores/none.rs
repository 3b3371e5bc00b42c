//! The score that prefers nothing.

use crate::prelude::*;

/// Gives every text the same score. Detectors still rule texts out.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Flat {}

impl Score for Flat {
    async fn score(&self, texts: Vec<&mut Branch>) -> Vec<f64> {
        vec![0.0; texts.len()]
    }
}

impl Settings for Flat {}

register_score!(none: Flat, example "smc:4:alpha=2:score=none");
