//! How steeply token counts fall with their rank (Holtzman et al.).

use crate::prelude::*;

const COMMONEST: usize = 5000;

fn zipf(corpus: &Corpus, chosen: &[bool]) -> Option<f64> {
    let totals = corpus.token_ngrams(1).counts(chosen).map(|holders| holders.map(|(_, count)| count).sum());
    let mut counts: Vec<u32> = totals.filter(|&count| count > 0).collect();
    counts.sort_unstable_by(|a, b| b.cmp(a));
    let points: Vec<_> = (1..)
        .zip(counts)
        .take(COMMONEST)
        .map(|(rank, count)| (f64::from(rank).ln(), f64::from(count).ln()))
        .collect();
    let mean = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
    let (covariance, variance) =
        points.iter().fold((0.0, 0.0), |sums, (x, y)| (sums.0 + (x - mean) * y, sums.1 + (x - mean).powi(2)));
    (points.len() > 1).then(|| -covariance / variance)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "How steeply the counts of tokens fall with their rank.";
    let metric = Metric::across("zipf", Goal::Neither, zipf);
    vec![metric.described("Zipf slope", about)]
}

register_metric!(metrics);

#[test]
fn counts_in_inverse_proportion_to_rank_give_one() {
    assert!((crate::testing::value("zipf", &["aaaaaabbb", "cc"]).unwrap() - 1.0).abs() < 1e-12);
}
