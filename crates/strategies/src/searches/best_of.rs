//! Best-of-N sampling.

use unloop_core::Completion;

use super::proposal::Proposal;
use crate::prelude::*;

/// Samples several texts, and keeps the one with the highest score. The earliest wins a tie.
///
/// A text is dropped at a detector's match. If all are, the first one rewinds and goes on alone.
#[derive(Serialize, Deserialize, JsonSchema)]
struct BestOf {
    /// How many texts are sampled.
    #[schemars(range(min = 1, max = 65536))]
    n: usize,
    /// What scores a text. The score's own keys can be set beside it.
    #[schemars(extend("format" = "score"))]
    score: String,
}

impl Default for BestOf {
    fn default() -> Self {
        Self { n: 4, score: "likelihood".to_owned() }
    }
}

impl Search for BestOf {
    fn width(&self) -> usize {
        self.n
    }

    async fn run(&self, mut text: Branch) -> Branch {
        let mut texts: Vec<Branch> = (0..self.n).map(|_| text.fork()).collect();
        join_all(texts.iter_mut().map(|text| Proposal::CHAIN.grow(text, usize::MAX))).await;
        if !texts.iter().any(Branch::has_ended) {
            let mut first = texts.swap_remove(0);
            first.recover();
            return first.finish().await;
        }
        texts.retain(Branch::has_ended);
        let scores = scores(texts.iter_mut().collect()).await;
        let best = (0..texts.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
        texts.swap_remove(best.expect("one has ended"))
    }

    /// A text wins if no sample beats it, and it is the first of those that tie with it.
    fn target(&self, texts: &[Completion]) -> Option<Vec<f64>> {
        let mut best_first: Vec<usize> = (0..texts.len()).collect();
        best_first.sort_by(|&a, &b| texts[b].score.total_cmp(&texts[a].score));
        let mut log_weights = vec![0.0; texts.len()];
        let mut no_better = 1.0f64;
        for tied in best_first.chunk_by(|&a, &b| texts[a].score == texts[b].score) {
            let mass: f64 = tied.iter().map(|&index| texts[index].chain_log_probability.exp()).sum();
            let worse = (no_better - mass).max(0.0);
            let chance = no_better.powi(self.n as i32) - worse.powi(self.n as i32);
            for &index in tied {
                log_weights[index] =
                    texts[index].chain_log_probability + (chance / mass.max(f64::MIN_POSITIVE)).ln();
            }
            no_better = worse;
        }
        Some(log_weights)
    }
}

impl Settings for BestOf {}

register_search!(best_of: BestOf, example "best_of:4:mean", also "proposal.rs");
