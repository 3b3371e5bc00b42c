//! Contrastive search, as in SimCTG.

use crate::prelude::*;
use crate::vectors::greatest_cosine;

/// Contrastive search (Su et al.): takes the likely token whose hidden state is least like any earlier one.
///
/// The model reads each of the `k` likeliest tokens. The one taken has the greatest (1 - alpha) x probability -
/// alpha x its greatest cosine with an earlier position, the prompt's included. It needs hidden states that point
/// in many directions: it works on GPT-2 large, but loops on the two smaller GPT-2s. Detectors rewind as usual.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Contrastive {
    /// How many tokens are tried at each step.
    #[schemars(range(min = 1, max = 1024))]
    k: usize,
    /// The weight of the penalty. 0 is greedy decoding.
    #[schemars(range(min = 0, max = 1))]
    alpha: f64,
}

impl Default for Contrastive {
    fn default() -> Self {
        Self { k: 5, alpha: 0.6 }
    }
}

impl Search for Contrastive {
    fn width(&self) -> usize {
        self.k
    }

    fn needs(&self) -> Needs {
        Needs { hidden_states: true, ..Needs::default() }
    }

    async fn run(&self, mut text: Branch) -> Branch {
        while !text.has_ended() {
            let mut next = text.next().await;
            let normaliser = next.candidates().distribution().log_normaliser();
            let options = next.best(self.k).into_iter().map(|(token, logit)| {
                self.scored(text.with(&mut next, token), (f64::from(logit) - normaliser).exp())
            });
            // The last of equals is the greatest, so this gives a tie to the likelier token.
            match join_all(options).await.into_iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, best)) => text = best,
                None => text.back_out(),
            }
            text.backtrack();
            text.show();
        }
        text
    }
}

impl Contrastive {
    async fn scored(&self, mut option: Branch, probability: f64) -> (f64, Branch) {
        let states = option.hidden_states().await;
        let mut earlier = states.iter();
        let newest = earlier.next_back().expect("a token was just pushed");
        ((1.0 - self.alpha) * probability - self.alpha * f64::from(greatest_cosine(newest, earlier)), option)
    }
}

impl Settings for Contrastive {}

register_search!(contrastive: Contrastive, example "contrastive:k=5:alpha=0.6", also "../vectors.rs");
