//! Intervals, verdicts and decisions, on simulated studies whose truth is known.

use std::sync::Arc;

use rand::RngExt;
use unloop_core::testkit::{ToyModel, seeded};
use unloop_core::{Finish, Generation, Model};
use unloop_metrics::{Goal, Metric, Role};

use super::align::{Column, Panel};
use super::statistics::{Estimate, Measured};
use super::{Comparisons, Decision, Findings, MetricChoice, Sample, Verdict};
use crate::store::{ArmFacts, Record};

/// A text is nothing but its scores.
type Arm = Vec<Vec<f64>>;

/// Arms are given with the name of their sweep. Neighbouring texts form a group.
fn panel(arms: Vec<(&str, Arm)>, texts_in_a_group: usize) -> Panel {
    let blank = Generation::of(String::new(), Vec::new(), Finish::Length);
    let blank = Sample::new(Record::new(ToyModel::new(0).vocabulary(), String::new(), Vec::new(), blank));
    let groups = (0..arms[0].1.len()).map(|unit| unit / texts_in_a_group).collect();
    let column = |(place, (family, texts)): (usize, (&str, Arm))| {
        let samples =
            texts.into_iter().enumerate().map(|(unit, extra)| Sample { unit, extra, ..blank.clone() });
        let facts = ArmFacts { name: place.to_string(), family: family.to_owned(), ..ArmFacts::default() };
        Column { model: String::new(), facts, samples: samples.collect(), failed: 0, place }
    };
    Panel {
        model: String::new(),
        arms: arms.into_iter().enumerate().map(column).collect(),
        human: None,
        groups,
    }
}

fn mean(score: usize, role: Role) -> Metric {
    Metric::per_text(format!("mean_{score}"), Goal::Lower, move |text| Some(text.extra[score]))
        .role(role)
        .main(0)
}

fn rate(score: usize, role: Role) -> Metric {
    Metric::rate(format!("rate_{score}"), Goal::Lower, move |text| Some(text.extra[score] > 0.5))
        .role(role)
        .main(0)
}

fn analyse<'a>(panel: &'a Panel, metrics: &Arc<[Metric]>) -> (Findings<'a>, Comparisons, Decision) {
    let findings = Findings::new(panel, metrics.clone());
    let choice = MetricChoice::new(metrics, None, |_| true);
    let comparisons = Comparisons::new(&findings, &choice);
    let decision = Decision::new(&findings, &choice, &comparisons);
    (findings, comparisons, decision)
}

fn covers(estimate: Estimate, truth: f64) -> bool {
    estimate.interval.is_some_and(|[low, high]| (low - 1e-12..=high + 1e-12).contains(&truth))
}

/// For each of a study's outcomes, the share of seeded studies that have it.
fn shares<const N: usize>(studies: u64, study: impl Fn(u64) -> [bool; N]) -> [f64; N] {
    let outcomes: Vec<_> = (0..studies).map(study).collect();
    std::array::from_fn(|index| {
        outcomes.iter().filter(|outcome| outcome[index]).count() as f64 / studies as f64
    })
}

/// A group's texts are alike, and so are an arm's and its baseline's, as in a real study.
#[test]
fn intervals_cover_the_truth_about_95_times_in_100() {
    let across = Metric::across("across", Goal::Lower, |corpus, chosen| {
        let values = corpus.texts.iter().zip(chosen).filter(|pair| *pair.1).map(|pair| pair.0.extra[0]);
        Some(values.clone().sum::<f64>() / values.count() as f64)
    });
    let ratio = Metric::ratio("ratio", Goal::Lower, |text| Some([text.extra[0], 1.0 + text.extra[1]]));
    let metrics: Arc<[Metric]> = [mean(0, Role::Repetition), rate(1, Role::Other), ratio, across].into();
    let covered = shares(500, |seed| {
        let mut rng = seeded(seed);
        let shared: Vec<[f64; 2]> = (0..40).map(|_| rng.random()).collect();
        let mut arm = |shift: f64| {
            let text =
                |unit: usize| vec![shared[unit / 3][0] + rng.random::<f64>() + shift, shared[unit / 3][1]];
            (0..120).map(text).collect()
        };
        let panel = panel(vec![("a", arm(0.0)), ("b", arm(0.1))], 3);
        let (findings, comparisons, _) = analyse(&panel, &metrics);
        let own = |metric: usize, truth| covers(findings.arms[0].estimates[metric], truth);
        let difference = comparisons.difference(1, 0, 0).unwrap().estimate;
        [own(0, 1.0), own(1, 0.5), own(2, 1.0 / 1.5), own(3, 1.0), covers(difference, 0.1)]
    });
    assert!(covered.iter().all(|share| (0.925..0.98).contains(share)), "{covered:?}");
}

#[test]
fn intervals_of_rates_cover_at_and_near_0_and_1() {
    let metrics: Arc<[Metric]> = [rate(0, Role::Repetition)].into();
    for (texts, texts_in_a_group) in [(10, 1), (48, 4)] {
        for truths in [[0.0, 0.0], [0.0, 1.0], [1.0, 0.9], [0.0, 0.05], [0.1, 0.1], [0.5, 0.5], [0.3, 0.8]] {
            let covered = shares(300, |seed| {
                let mut rng = seeded(seed);
                let shared: Vec<f64> = (0..texts).map(|_| rng.random()).collect();
                // Half of the texts follow their group's luck, in both arms.
                let mut text = |unit: usize, truth: f64| {
                    let luck = if rng.random() { shared[unit / texts_in_a_group] } else { rng.random() };
                    vec![f64::from(luck < truth)]
                };
                let arms = truths.map(|truth| ("a", (0..texts).map(|unit| text(unit, truth)).collect()));
                let panel = panel(arms.into(), texts_in_a_group);
                let (findings, comparisons, _) = analyse(&panel, &metrics);
                let difference = comparisons.difference(1, 0, 0).unwrap();
                let [low, high] = difference.estimate.interval.unwrap();
                assert!(-1.0 <= low && low < high && high <= 1.0, "{low} to {high}");
                assert_eq!(difference.verdict.is_significant(), low > 0.0 || high < 0.0);
                [
                    covers(findings.arms[1].estimates[0], truths[1]),
                    covers(difference.estimate, truths[1] - truths[0]),
                ]
            });
            assert!(covered.iter().all(|&share| share > 0.9), "{texts} texts, {truths:?}: {covered:?}");
        }
    }
}

#[test]
fn equal_arms_are_told_apart_at_most_5_times_in_100() {
    let metrics: Arc<[Metric]> =
        [rate(0, Role::Answers), mean(1, Role::Repetition), rate(2, Role::Repetition), mean(3, Role::Damage)]
            .into();
    for (texts, chance) in [(6, 0.5), (10, 0.5), (10, 0.0), (10, 1.0), (30, 0.1), (30, 0.5)] {
        let [has_winner, has_verdict] = shares(600, |seed| {
            let mut rng = seeded(seed);
            let mut text = || {
                let [right, stuck] = [(); 2].map(|_| f64::from(rng.random_bool(chance)));
                vec![right, rng.random::<f64>().powi(3), stuck, rng.random()]
            };
            let arms = ["a", "b", "sweep", "sweep", "sweep"]
                .map(|family| (family, (0..texts).map(|_| text()).collect()));
            let panel = panel(arms.into(), 1);
            let (_, comparisons, decision) = analyse(&panel, &metrics);
            let all = (0..5).flat_map(|arm| (0..arm).map(move |other| (arm, other)));
            let mut differences =
                all.flat_map(|(arm, other)| comparisons.of(arm, other).unwrap().differences.iter().flatten());
            [
                decision.least_harmful.len() < 5,
                differences.any(|difference| difference.verdict.is_significant()),
            ]
        });
        println!("{texts} texts at {chance}: a winner in {has_winner:.3}");
        assert!(
            has_winner <= 0.05 && has_verdict <= 0.05,
            "{texts} texts at {chance}: {has_winner}, {has_verdict}"
        );
    }
}

#[test]
fn none_of_ten_differs_from_all_of_ten_among_thirty_arms() {
    let metrics: Arc<[Metric]> = (0..8).map(|_| rate(0, Role::Repetition)).collect();
    let names: Vec<String> = (0..30).map(|arm| arm.to_string()).collect();
    let arms = names.iter().map(|name| (name.as_str(), vec![vec![f64::from(name == "0")]; 10]));
    let panel = panel(arms.collect(), 1);
    let (_, comparisons, decision) = analyse(&panel, &metrics);
    assert_eq!(comparisons.difference(1, 0, 0).unwrap().verdict, Verdict::Better);
    assert_eq!(decision.least_harmful, Vec::from_iter(1..30));
}

#[test]
fn a_long_sweep_takes_no_power_from_another_arm() {
    let metrics: Arc<[Metric]> = [mean(0, Role::Repetition)].into();
    let p_value = |points: usize| {
        let arm = |shift: f64| (0..20).map(|unit| vec![shift * f64::from(unit % 3)]).collect();
        let mut arms = vec![("a", arm(0.0)), ("b", arm(1.0))];
        arms.extend((0..points).map(|_| ("sweep", arm(2.0))));
        analyse(&panel(arms, 1), &metrics).1.difference(1, 0, 0).unwrap().p_value.unwrap()
    };
    assert!(p_value(1) < 0.05 && p_value(1) == p_value(12));
}

#[test]
fn the_choice_goes_by_answers_then_repetition_then_harm() {
    let metrics: Arc<[Metric]> =
        [rate(0, Role::Answers), mean(1, Role::Repetition), mean(2, Role::Damage)].into();
    let arm = |wrong: f64, repetition: f64, damage: f64| {
        let text =
            |unit: u32| vec![wrong, repetition * f64::from(1 + unit % 2), damage * f64::from(1 + unit % 3)];
        ("a", (0..30).map(text).collect())
    };
    let mut panel = panel(
        vec![
            arm(0., 9., 0.),
            arm(1., 0., 0.),
            arm(0., 1., 5.),
            arm(0., 1., 3.),
            arm(0., 2., 1.),
            arm(0., 2., 1.5),
        ],
        1,
    );
    let human = panel.arms.pop();
    let decision = analyse(&panel, &metrics).2;
    assert_eq!(
        [decision.losing_answers, decision.least_repetitive, decision.least_harmful],
        [&[1][..], &[2, 3], &[3]]
    );

    // To repeat less than the human earns nothing.
    panel.human = human;
    let decision = analyse(&panel, &metrics).2;
    assert_eq!([decision.least_repetitive, decision.least_harmful], [&[2, 3, 4][..], &[4]]);
}

#[test]
fn an_arm_that_cannot_be_measured_is_not_chosen() {
    let metrics: Arc<[Metric]> = [mean(0, Role::Repetition)].into();
    let arms = [2.0, 1.0, f64::NAN].map(|value| ("a", vec![vec![value]; 20]));
    assert_eq!(analyse(&panel(arms.into(), 1), &metrics).2.least_harmful, [1]);
}

#[test]
fn a_few_groups_that_agree_exactly_prove_nothing() {
    let constant =
        |value, groups| Measured { value: Some(value), resampled: vec![value; 200], groups, trials: None };
    let p_value = |groups| constant(1.0, groups).minus(&constant(0.0, groups), 1.0).p_value;
    assert_eq!([2, 5, 6].map(p_value), [None, None, Some(1.0 / 32.0)]);
}

#[test]
fn rounding_is_no_spread() {
    let value = Some(40.0 / 3.0);
    let constant = Measured { value, resampled: vec![40.0 / 3.0; 1000], groups: 2, trials: None };
    assert_eq!(constant.estimate(), Estimate { value, interval: Some([40.0 / 3.0; 2]) });
}

#[test]
fn an_interval_stays_within_its_metric_s_range() {
    let estimate = Estimate { value: Some(0.1), interval: Some([-0.2, 0.4]) };
    assert_eq!(estimate.within(&(0.0..=1.0)).interval, Some([0.0, 0.4]));
}
