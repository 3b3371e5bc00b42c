//! The mean BLEU-4 of each text against all the others (Zhu et al.).

use crate::prelude::*;

/// What an order with no match counts as, so that one miss does not zero the score.
const SMOOTHING: f64 = 0.1;

/// By text: its n-grams that others have, each counted at most as often as one other has it.
fn clipped_matches(corpus: &Corpus, chosen: &[bool], n: usize) -> Vec<u32> {
    let mut matches = vec![0; chosen.len()];
    for holders in corpus.token_ngrams(n).counts(chosen) {
        // The second highest count clips the highest, and leaves the rest as they are.
        let (_, runner_up) = holders
            .clone()
            .fold((0, 0), |(most, next), (_, count)| (most.max(count), next.max(most.min(count))));
        for (text, count) in holders {
            matches[text] += count.min(runner_up);
        }
    }
    matches
}

fn self_bleu(corpus: &Corpus, chosen: &[bool]) -> Option<f64> {
    let len = |text: usize| corpus.texts[text].tokens.len();
    let texts: Vec<usize> = (0..chosen.len()).filter(|&text| chosen[text] && len(text) > 0).collect();
    if texts.len() < 2 {
        return None;
    }
    let mut lengths: Vec<usize> = texts.iter().map(|&text| len(text)).collect();
    lengths.sort_unstable();
    let matches = [1, 2, 3, 4].map(|n| clipped_matches(corpus, chosen, n));

    let bleu = |&text: &usize| {
        let log_precision = |n: usize| {
            let all = corpus.token_ngrams(n).totals[text].max(1);
            (f64::from(matches[n - 1][text]).max(SMOOTHING) / f64::from(all)).ln()
        };
        let place = lengths.partition_point(|&other| other < len(text));
        let neighbours = [place.wrapping_sub(1), place + 1].into_iter().filter_map(|at| lengths.get(at));
        let closest =
            *neighbours.min_by_key(|other| other.abs_diff(len(text))).expect("there is another text");
        let log_brevity_penalty = (1.0 - closest as f64 / len(text) as f64).min(0.0);
        if matches[0][text] == 0 {
            0.0
        } else {
            (log_brevity_penalty + (1..=4).map(log_precision).sum::<f64>() / 4.0).exp()
        }
    };
    Some(texts.iter().map(bleu).sum::<f64>() / texts.len() as f64)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "The mean BLEU-4 of each text against the arm's other texts.";
    let metric = Metric::across("self_bleu", Goal::Lower, self_bleu);
    vec![metric.described("Self-BLEU", about).within(0.0..=1.0)]
}

register_metric!(metrics);

#[test]
fn it_runs_from_nothing_shared_to_copies() {
    let value = |texts| crate::testing::value("self_bleu", texts).unwrap();
    assert_eq!([value(&["abcde", "abcde"]), value(&["abcde", "vwxyz"])], [1.0, 0.0]);
    let (longer, shorter) = ((4.0f64 / 5.0 * 3.0 / 4.0 * 2.0 / 3.0 / 2.0).powf(0.25), (-0.25f64).exp());
    assert!((value(&["abcda", "abcd"]) - (longer + shorter) / 2.0).abs() < 1e-12);
}
