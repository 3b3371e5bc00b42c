//! Power sampling by Metropolis-Hastings, after Karan and Du.

use unloop_core::{Completion, TokenRecord};

use super::proposal::Proposal;
use crate::prelude::*;

/// Metropolis-Hastings: samples whole texts from the model's distribution raised to `alpha`, times a score.
///
/// After each block of tokens it makes some moves. A move writes the text again from a random position, and
/// keeps the result with the chance that leaves the target as it is, for texts of any length. Tokens are drawn
/// from what the chain leaves, at a temperature of 1 / alpha unless it has a `temperature`. The target is reached
/// as the moves grow in number. A move that completes a detector's match is refused.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Mcmc {
    /// The power. Over 1 favours likely texts.
    #[schemars(range(min = 0.01, max = 100))]
    alpha: f64,
    /// How many moves follow each block.
    moves: usize,
    /// How many tokens a block has.
    #[schemars(range(min = 1))]
    block: usize,
    /// What scores a text. The score's own keys can be set beside it.
    #[schemars(extend("format" = "score"))]
    score: String,
}

impl Default for Mcmc {
    fn default() -> Self {
        Self { alpha: 4.0, moves: 10, block: 192, score: "none".to_owned() }
    }
}

impl Search for Mcmc {
    fn width(&self) -> usize {
        2
    }

    fn needs(&self) -> Needs {
        Needs { depth: usize::MAX, ..Proposal::needs() }
    }

    async fn run(&self, mut text: Branch) -> Branch {
        let proposal = Proposal::for_power(self.alpha, &text);
        let mut cap = text.len();
        while cap < usize::MAX {
            cap += self.block;
            while !proposal.grow(&mut text, cap).await {
                text.recover();
            }
            // The last moves must be free to reach any text, however long.
            if text.has_ended() {
                cap = usize::MAX;
            }
            text = self.make_moves(text, cap, &proposal).await;
        }
        text
    }

    fn target(&self, texts: &[Completion]) -> Option<Vec<f64>> {
        Some(texts.iter().map(|text| self.alpha * text.log_probability + text.score).collect())
    }
}

impl Mcmc {
    /// Makes one block's moves, among the texts that have ended or have `cap` tokens.
    async fn make_moves(&self, mut text: Branch, cap: usize, proposal: &Proposal) -> Branch {
        let mut score = scores(vec![&mut text]).await[0];
        for _ in 0..self.moves {
            // Equal log-weights make the position uniform.
            let kept = text.choose(&vec![0.0; text.output().len()]).unwrap_or(0);
            let mut proposed = text.fork_at(text.prompt_len() + kept);
            if proposed.has_ended() || !proposal.grow(&mut proposed, cap).await {
                continue;
            }
            let proposed_score = scores(vec![&mut proposed]).await[0];
            let log_acceptance =
                (self.log_weight(&proposed, kept) + proposed_score) - (self.log_weight(&text, kept) + score);
            if proposed_score.is_finite() && text.coin(log_acceptance.exp()) {
                (text, score) = (proposed, proposed_score);
            }
        }
        text
    }

    /// The weight of what follows the first `kept` tokens, times the chance of a move starting just there.
    fn log_weight(&self, text: &Branch, kept: usize) -> f64 {
        let log_ratio =
            |record: &TokenRecord| self.alpha * record.log_probability() - record.chain_log_probability();
        let of_suffix: f64 = text.records().skip(kept).map(log_ratio).sum();
        of_suffix - (text.output().len().max(1) as f64).ln()
    }
}

impl Settings for Mcmc {}

register_search!(mcmc: Mcmc, example "mcmc:alpha=2:moves=4:block=32", also "proposal.rs");
