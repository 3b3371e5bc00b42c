//! A second model's probability, as a score.

use crate::prelude::*;

/// A second model's probability of the text, raised to a power.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Model {
    /// The second model, by any name that a model can have. It must have the same vocabulary.
    #[schemars(length(min = 1))]
    model: Option<String>,
    /// The power. One under 0 prefers the texts that the second model does not expect.
    #[schemars(range(min = -100, max = 100))]
    weight: f64,
    /// Takes the geometric mean over the tokens, so that short texts are not favoured.
    mean: bool,
    #[serde(skip)]
    location: String,
}

impl Default for Model {
    fn default() -> Self {
        Self { model: None, weight: 1.0, mean: false, location: String::new() }
    }
}

impl Score for Model {
    fn needs(&self) -> Needs {
        Needs { second_models: vec![self.location.clone()], ..Needs::default() }
    }

    async fn score(&self, texts: Vec<&mut Branch>) -> Vec<f64> {
        join_all(texts.into_iter().map(|text| self.of(text))).await
    }
}

impl Model {
    async fn of(&self, text: &mut Branch) -> f64 {
        let total = text.log_probability_under(&self.location).await;
        let tokens = if self.mean { text.output().len().max(1) } else { 1 };
        // A text that the second model cannot write is ruled out, whatever the power.
        if total.is_finite() { self.weight * total / tokens as f64 } else { f64::NEG_INFINITY }
    }
}

impl Settings for Model {
    fn prepare(&mut self, files: &mut Files) -> Result<()> {
        let name = self.model.as_ref().ok_or_else(|| mistake!("set `model`, which scores the texts"))?;
        self.location = files.locate_model(name);
        Ok(())
    }
}

register_score!(model: Model, example "smc:4:score=model:model=distilbert/distilgpt2");
