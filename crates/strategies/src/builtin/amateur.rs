//! Contrastive decoding: the model, less a smaller one.

use crate::prelude::*;

/// Contrastive decoding (Li et al.): prefers the plausible tokens that a smaller model does not expect.
///
/// Each logit becomes the token's log-probability, less `weight` x the amateur's / `t`. The amateur reads the
/// whole prompt. The paper follows it with `beam:5` and bans end-of-sequence.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Amateur {
    /// The amateur, by any name that a model can have. It must have the same vocabulary.
    #[schemars(length(min = 1))]
    model: Option<String>,
    /// The weight of the amateur's log-probability.
    #[schemars(range(min = 0))]
    weight: f32,
    /// The amateur's temperature. As in the paper's code, nothing is renormalised after it.
    #[schemars(range(min = 0.01))]
    t: f32,
    /// A token is plausible if its probability is this share of the greatest. The two likeliest always are.
    #[schemars(range(min = 0, max = 1))]
    plausibility: f32,
    #[serde(skip)]
    location: String,
}

impl Default for Amateur {
    fn default() -> Self {
        Self { model: None, weight: 0.5, t: 1.0, plausibility: 0.1, location: String::new() }
    }
}

impl Strategy for Amateur {
    type State = ();

    fn needs(&self) -> Needs {
        Needs { second_models: vec![self.location.clone()], ..Needs::default() }
    }

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let expert = next.distribution();
        let Some(best) = expert.best() else { return };
        let normaliser = expert.log_normaliser() as f32;
        let others = expert.iter().filter(|&(token, _)| token != best);
        let runner_up = others.map(|(_, logit)| logit).fold(f32::NEG_INFINITY, f32::max);
        let floor = (expert.max() + self.plausibility.ln()).min(runner_up);
        next.keep_at_least(floor);

        let amateur = Distribution::new(path.logits_of(&self.location));
        next.rescore(|token, logit| {
            logit - normaliser - self.weight / self.t * amateur.log_probability(token).max(IMPOSSIBLE) as f32
        });
    }
}

/// The log-probability that stands for none, so that scores stay finite.
const IMPOSSIBLE: f64 = -1000.0;

impl Settings for Amateur {
    fn prepare(&mut self, files: &mut Files) -> Result<()> {
        let name = self.model.as_ref().ok_or_else(|| mistake!("set `model`, which is the smaller model"))?;
        self.location = files.locate_model(name);
        Ok(())
    }
}

register!(amateur: Amateur, example "amateur:distilbert/distilgpt2:weight=0.5");
