//! How close the texts are to the human ones, as distributions (Pillutla et al.).

use crate::prelude::*;

const MIXTURES: usize = 25;
const SCALE: f64 = 5.0;

fn kl_divergence(of: &[f64], from: &[f64]) -> f64 {
    of.iter()
        .zip(from)
        .filter(|(share, _)| **share > 0.0)
        .map(|(share, other)| share * (share / other).ln())
        .sum()
}

/// The area under the divergence curve, which shows how near each histogram is to their mixtures.
fn area(ours: &[f64], human: &[f64]) -> f64 {
    let mut curve = vec![[1.0, 0.0]];
    for step in 0..MIXTURES {
        let weight = 1e-6 + (1.0 - 2e-6) * step as f64 / (MIXTURES - 1) as f64;
        let mixture: Vec<f64> =
            ours.iter().zip(human).map(|(ours, human)| weight * human + (1.0 - weight) * ours).collect();
        curve.push([ours, human].map(|side| (-SCALE * kl_divergence(side, &mixture)).exp()));
    }
    curve.push([0.0, 1.0]);
    curve.windows(2).map(|ends| (ends[0][0] - ends[1][0]) * (ends[0][1] + ends[1][1]) / 2.0).sum()
}

/// A subset keeps the clusters of the whole.
fn mauve(corpus: &Corpus, chosen: &[bool]) -> Option<f64> {
    let clusters = corpus.clusters()?;
    let pairs = clusters.texts.iter().filter(|&&text| chosen[text]).count();
    let mut total = 0.0;
    for labels in &clusters.labels {
        let mut histograms = [0, 1].map(|_| vec![0.0; clusters.count]);
        for (_, [ours, human]) in clusters.texts.iter().zip(labels).filter(|(text, _)| chosen[**text]) {
            histograms[0][*ours] += 1.0 / pairs as f64;
            histograms[1][*human] += 1.0 / pairs as f64;
        }
        total += area(&histograms[0], &histograms[1]);
    }
    (pairs > 0).then(|| total / clusters.labels.len() as f64)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "How close the texts are to the human ones, as distributions, from 0 to 1.";
    let metric =
        Metric::across("mauve", Goal::Higher, mauve).within(0.0..=1.0).of_whole_text().regardless_of_human();
    vec![metric.described("MAUVE", about).role(Role::Damage).main(2)]
}

register_metric!(metrics);

#[test]
fn it_runs_from_nothing_in_common_to_the_same_distribution() {
    let value = |pairs: usize, offset: usize| {
        let corner = |index: usize| Vec::from_iter((0..8).map(|axis| f32::from(axis == index)));
        let states: Vec<_> =
            (0..pairs).map(|index| [corner(index % 4), corner(index % 4 + offset)]).collect();
        let embeddings = states
            .iter()
            .map(|[ours, human]| crate::Embeddings { with_reference: [ours, human], ..Default::default() });
        let texts: Vec<Text> = embeddings.map(|embeddings| Text { embeddings, ..Text::default() }).collect();
        metrics(&Setting::default())[0].of(&Corpus::new(&texts))
    };
    let [same, half, apart] = [0, 2, 4].map(|offset| value(200, offset).unwrap());
    assert!(same > 0.999 && (0.05..0.3).contains(&half) && apart < 0.01, "{same} {half} {apart}");
    assert_eq!(value(99, 0), None);
}
