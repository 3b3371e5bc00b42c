//! XTC: now and then, the top choices are excluded.

use crate::prelude::*;

/// Sometimes removes all the likely tokens but the least likely of them (exclude top choices).
///
/// It can remove end-of-sequence and line ends too, which makes texts longer.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Xtc {
    /// The chance of acting on a token.
    #[schemars(range(min = 0, max = 1))]
    probability: f64,
    /// The probability from which a token is likely.
    #[schemars(range(min = 0, max = 1))]
    threshold: f64,
}

impl Default for Xtc {
    fn default() -> Self {
        Self { probability: 0.5, threshold: 0.1 }
    }
}

impl Strategy for Xtc {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        if !path.coin(self.probability) {
            return;
        }
        let all = next.distribution();
        let floor = all.log_normaliser() + self.threshold.ln();
        let likely = all.iter().filter(|&(_, logit)| f64::from(logit) >= floor);
        // Not `min_by`, which would keep the first of equals rather than the last.
        if let Some((least, _)) = likely.max_by(|a, b| b.1.total_cmp(&a.1)) {
            next.retain(|token, logit| token == least || f64::from(logit) < floor);
        }
    }
}

impl Settings for Xtc {}

register!(xtc: Xtc, example "xtc:probability=0.5:threshold=0.1");

#[test]
fn the_least_of_the_likely_stays() {
    let kept = |spec| crate::testing::kept(spec, &[0.3, 0.05, 0.65]);
    assert_eq!(kept("xtc:1:threshold=0.2"), [0, 1]);
    assert_eq!(kept("xtc:1:threshold=0.5"), [0, 1, 2]);
    assert_eq!(kept("xtc:0:threshold=0.2"), [0, 1, 2]);
}
