//! What `aprad` and `exact` share: taking a bad text's probability out of the distribution.

use crate::prelude::*;

pub fn needs() -> Needs {
    Needs { depth: usize::MAX, ..Needs::measuring(Measures::CHAIN_PROBABILITY) }
}

/// For each position from the frontier on, and for the end: the share of the probability there
/// that leads neither to the present text nor out of a mask. Summed from the end, so that nothing cancels.
pub fn shares_left(path: &Path) -> Vec<f64> {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let mut shares = vec![0.0];
    for position in (path.frontier()..path.len()).rev() {
        let record = path.record(position);
        let through_token = sigmoid(record.chain_log_odds()) * shares[shares.len() - 1];
        shares.push(record.chain_probability_of_others() + through_token);
    }
    shares.reverse();
    shares
}

/// Weighs each token of the text by the share that is left after it.
pub fn remove(path: &Path, site: &mut Site) {
    for (position, share) in (path.frontier()..).zip(&shares_left(path)[1..]) {
        site.weigh(position, path.tokens()[position], share.ln() as f32);
    }
}
