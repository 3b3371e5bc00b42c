//! The intervals, on simulated studies whose truth is known.

use rand::RngExt;
use unloop_core::testkit::seeded;
use unloop_core::{Finish, Generation, Model};
use unloop_metrics::{Goal, Metric};

use super::measure::Measurer;
use super::sample::Sample;
use super::statistics::{Estimate, Resamples};
use crate::store::Record;

const GROUPS: usize = 40;
const TEXTS_IN_A_GROUP: usize = 3;
const STUDIES: u64 = 600;

/// A group's texts are alike, and so are an arm's and its baseline's, as in a real study.
#[test]
fn intervals_cover_the_truth_about_95_times_in_100() {
    let metrics = [
        Metric::per_text("mean", Goal::Lower, |text| Some(text.extra[0])),
        Metric::rate("rate", Goal::Lower, |text| Some(text.extra[1] < 0.2)),
        Metric::ratio("ratio", Goal::Lower, |text| Some([text.extra[0], 1.0 + text.extra[1]])),
        Metric::across("across", Goal::Lower, |corpus, chosen| {
            let values: Vec<f64> =
                corpus.texts.iter().zip(chosen).filter(|pair| *pair.1).map(|pair| pair.0.extra[0]).collect();
            Some(values.iter().sum::<f64>() / values.len() as f64)
        }),
    ];
    let truths = [1.0, 0.2, 1.0 / 1.5, 1.0];
    let groups: Vec<usize> = (0..GROUPS * TEXTS_IN_A_GROUP).map(|unit| unit / TEXTS_IN_A_GROUP).collect();
    let measurer =
        Measurer { metrics: &metrics, groups: &groups, resamples: Resamples::new(GROUPS, 100_000) };
    let model = unloop_core::testkit::ToyModel::new(0);
    let blank = Generation::of(String::new(), Vec::new(), Finish::Length);
    let blank = Sample::new(Record::new(model.vocabulary(), String::new(), Vec::new(), blank));

    let covers = |estimate: Estimate, truth: f64| {
        estimate.interval.is_some_and(|[low, high]| (low..=high).contains(&truth))
    };
    let mut covered = [0.0; 6];
    for study in 0..STUDIES {
        let mut rng = seeded(study);
        let shared: Vec<[f64; 2]> = (0..GROUPS).map(|_| rng.random()).collect();
        let mut arm = |shift: f64| {
            let sample = |(unit, &group): (usize, &usize)| {
                let extra = vec![shared[group][0] + rng.random::<f64>() + shift, shared[group][1]];
                Sample { unit, extra, ..blank.clone() }
            };
            let samples: Vec<Sample> = groups.iter().enumerate().map(sample).collect();
            measurer.total(&measurer.score(&samples, |_| usize::MAX), None)
        };
        let baseline = arm(0.0);
        let others = [0.0, 0.1, 0.2, 0.3].map(|shift| (arm(shift), shift));
        let difference = |index: usize, family| {
            covers(others[index].0[0].minus(&baseline[0]).estimate(family), others[index].1)
        };
        let own = baseline.iter().zip(truths).map(|(measured, truth)| covers(measured.estimate(1), truth));
        let results = own.chain([difference(1, 1), (0..4).all(|index| difference(index, 4))]);
        for (share, hit) in covered.iter_mut().zip(results) {
            *share += f64::from(hit) / STUDIES as f64;
        }
    }
    assert!(covered.iter().all(|share| (0.925..0.98).contains(share)), "{covered:?}");
}

#[test]
fn a_few_groups_that_agree_exactly_prove_nothing() {
    let agreeing = |groups| super::statistics::Measured {
        value: Some(1.0),
        resampled: vec![1.0; 200],
        groups,
        is_rate: false,
    };
    assert_eq!([2, 5, 6].map(|groups| agreeing(groups).differs_from_zero(1)), [false, false, true].map(Some));
}

#[test]
fn an_interval_stays_within_its_metric_s_range() {
    let estimate = Estimate { value: Some(0.1), interval: Some([-0.2, 0.4]) };
    assert_eq!(estimate.within(&(0.0..=1.0)).interval, Some([0.0, 0.4]));
}
