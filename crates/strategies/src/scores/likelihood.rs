//! The model's own probability, as a score.

use crate::prelude::*;

/// The model's own probability of the text.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Likelihood {
    /// Takes the geometric mean over the tokens, so that short texts are not favoured.
    mean: bool,
}

impl Score for Likelihood {
    fn needs(&self) -> Needs {
        Needs::measuring(Measures::LOG_PROBABILITY)
    }

    async fn score(&self, texts: Vec<&mut Branch>) -> Vec<f64> {
        let score = |text: &mut Branch| {
            let total: f64 = text.records().map(|record| record.log_probability()).sum();
            if self.mean { total / text.output().len().max(1) as f64 } else { total }
        };
        texts.into_iter().map(score).collect()
    }
}

impl Settings for Likelihood {}

register_score!(likelihood: Likelihood, example "best_of:4:score=likelihood:mean");
