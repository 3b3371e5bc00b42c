//! A search. It has no code to undo anything or to batch: a branch is a value, and the scheduler
//! runs all that is awaited together in one pass of the model.

use unloop::strategies::prelude::*;

/// Tries the few likeliest tokens, and takes the one after which the model is least sure.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Wander {
    /// How many tokens are tried at each step.
    #[schemars(range(min = 1, max = 64))]
    k: usize,
}

impl Default for Wander {
    fn default() -> Self {
        Self { k: 3 }
    }
}

/// A text that has ended leaves no doubt, and one with a detector's match is the last resort.
async fn doubt_after(text: &mut Branch) -> f64 {
    if text.has_match() {
        -1.0
    } else if text.has_ended() {
        0.0
    } else {
        Distribution::new(&text.logits().await).entropy()
    }
}

impl Search for Wander {
    fn width(&self) -> usize {
        self.k
    }

    async fn run(&self, mut text: Branch) -> Branch {
        while !text.has_ended() {
            let mut next = text.next().await;
            let likeliest = next.best(self.k);
            let mut options: Vec<_> =
                likeliest.iter().map(|&(token, _)| text.with(&mut next, token)).collect();
            let doubts = join_all(options.iter_mut().map(doubt_after)).await;
            match options.into_iter().zip(doubts).rev().max_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((option, _)) => text = option,
                None => text.back_out(),
            }
            text.backtrack();
        }
        text
    }
}

impl Settings for Wander {}

register_search!(wander: Wander, example "wander:3");
