//! Look-back decoding.

use std::collections::BTreeMap;

use crate::prelude::*;
use crate::vectors::dot;

/// Look-back decoding (Xu et al.): greedy, until the model's prediction comes close to an earlier one.
///
/// The distance is the least KL divergence from the predictions in the window, the prompt's included. At `alpha` or
/// under, the model reads each of the `k` likeliest tokens, and one is drawn, favouring those after which its
/// prediction is close to one in the prompt. The paper has no code to compare with. Detectors rewind as usual.
#[derive(Serialize, Deserialize, JsonSchema)]
struct LookBack {
    /// How many tokens are tried. The paper tries 5 to 10.
    #[schemars(range(min = 1, max = 1024))]
    k: usize,
    /// The distance, in nats, that counts as close. The paper tries 0.5 to 1.6.
    #[schemars(range(min = 0))]
    alpha: f32,
    /// How many of the newest predictions are compared, and how many from the end of the prompt.
    #[schemars(range(min = 1, max = 65536))]
    window: usize,
}

impl Default for LookBack {
    fn default() -> Self {
        Self { k: 5, alpha: 1.0, window: 128 }
    }
}

/// A whole distribution, as log-probabilities. They have a floor, so that 0 times any of them is 0.
struct Prediction(Vec<f32>);

impl Prediction {
    fn new(logits: &[f32]) -> Self {
        let normaliser = Distribution::new(logits).log_normaliser() as f32;
        Self(logits.iter().map(|logit| (logit - normaliser).max(-1e4)).collect())
    }

    /// The least KL divergence of this one from any of the others.
    fn distance<'a>(&self, others: impl Iterator<Item = &'a Self>) -> f32 {
        let probabilities: Vec<f32> = self.0.iter().map(|log| log.exp()).collect();
        let own = dot(&probabilities, &self.0);
        others.map(|other| own - dot(&probabilities, &other.0)).fold(f32::MAX, f32::min)
    }
}

impl Search for LookBack {
    fn width(&self) -> usize {
        self.k
    }

    fn needs(&self) -> Needs {
        Needs { held_rows: 2 * self.window, ..Needs::default() }
    }

    async fn run(&self, mut text: Branch) -> Branch {
        let mut recent = BTreeMap::new();
        self.slide(&mut recent, &text).await;
        let in_prompt: Vec<_> =
            recent.values().map(|known: &Prediction| Prediction(known.0.clone())).collect();
        while !text.has_ended() {
            self.slide(&mut recent, &text).await;
            let now = Prediction::new(&text.logits().await);
            let is_close = now.distance(recent.values()) <= self.alpha;
            recent.insert(text.len(), now);

            let mut next = text.next().await;
            let likeliest = next.best(if is_close { self.k } else { 1 });
            let mut options: Vec<_> =
                likeliest.iter().map(|&(token, _)| text.with(&mut next, token)).collect();
            let log_weights = if is_close {
                join_all(options.iter_mut().map(|option| closeness(option, &in_prompt))).await
            } else {
                vec![0.0; options.len()]
            };
            match text.choose(&log_weights) {
                Some(index) => text = options.swap_remove(index),
                None => text.back_out(),
            }
            text.backtrack();
            text.show();
        }
        text
    }
}

/// Minus the distance from the prediction after `option` to the nearest one in the prompt.
async fn closeness(option: &mut Branch, in_prompt: &[Prediction]) -> f64 {
    -f64::from(Prediction::new(&option.logits().await).distance(in_prompt.iter()))
}

impl LookBack {
    /// Makes `recent` hold the predictions for the window's positions. After a rewind, some are computed again.
    async fn slide(&self, recent: &mut BTreeMap<usize, Prediction>, text: &Branch) {
        let window = text.len().saturating_sub(self.window).max(1)..text.len();
        recent.retain(|position, _| window.contains(position));
        let missing = window.start..recent.keys().next().copied().unwrap_or(window.end);
        let rows = text.earlier_logits(missing.clone()).await;
        recent.extend(missing.zip(rows.iter().map(|logits| Prediction::new(logits))));
    }
}

impl Settings for LookBack {}

register_search!(look_back: LookBack, example "look_back:k=5:alpha=1", also "../vectors.rs");
