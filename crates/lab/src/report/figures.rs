//! Tables of figures, written out for the terminal and every document.

use serde::Serialize;
use unloop_metrics::{Goal, Metric, Role};

use super::format::capitalised;
use super::results::Results;
use crate::analysis::{Cell, Decision, Estimate, Verdict};

/// Figures by arm.
#[derive(Serialize)]
pub struct Table {
    /// A heading for each metric.
    pub columns: Vec<Heading>,
    /// One for each arm that it shows.
    pub rows: Vec<TableRow>,
}

/// A metric, as a reader meets it.
#[derive(Serialize)]
pub struct Heading {
    /// Such as `seq_rep_4`.
    pub name: String,
    /// Such as "Repeated 4-grams".
    pub title: String,
    /// What it means.
    pub about: String,
    /// `lower` or `higher`, whichever is better, or else empty.
    pub goal: &'static str,
    /// Whether each text has a value of its own.
    pub is_per_text: bool,
}

/// One arm's figures.
#[derive(Serialize)]
pub struct TableRow {
    /// The arm's name.
    pub arm: String,
    /// How many texts it has.
    pub texts: usize,
    /// Where the answer leaves it, such as "repeats more".
    pub standing: &'static str,
    /// The metric that it dropped out on, if it did.
    pub reason: String,
    /// One for each column.
    pub figures: Vec<Figure>,
}

/// A number, written out. Whatever is not known is empty.
#[derive(Default, Serialize)]
pub struct Figure {
    /// The estimate.
    pub value: String,
    /// The ends of its interval.
    pub interval: Option<[String; 2]>,
    /// How it compares, if it differs.
    pub verdict: &'static str,
    /// Its size beside the largest of its column, from 0 to 1.
    pub bar: f64,
}

impl Heading {
    pub(super) fn new(metric: &Metric) -> Self {
        let goal = match metric.goal {
            Goal::Lower => "lower",
            Goal::Higher => "higher",
            Goal::Neither => "",
        };
        Self {
            name: metric.name.clone(),
            title: capitalised(&metric.title),
            about: metric.about.clone(),
            goal,
            is_per_text: metric.is_per_text(),
        }
    }
}

fn figure(results: &Results, metric: usize, estimate: Estimate, verdict: Option<Verdict>) -> Figure {
    let (value, interval) = results.format(metric).estimate(estimate);
    let values = results.findings.cells().filter_map(|cell| cell.estimates[metric].value);
    let largest = values.fold(f64::MIN_POSITIVE, f64::max);
    let bar = (100.0 * estimate.value.unwrap_or(0.0) / largest).clamp(0.0, 100.0).round() / 100.0;
    Figure {
        value,
        interval,
        verdict: verdict.filter(|verdict| verdict.is_significant()).map_or("", Verdict::name),
        bar,
    }
}

/// How far an arm came in the decision.
struct Standing {
    /// The best arms have 0.
    rank: usize,
    label: &'static str,
}

fn standing(results: &Results, arm: usize) -> Standing {
    let decision = &results.decision;
    let rivals = decision.eligible.len() + decision.losing_answers.len();
    let foremost = match rivals {
        1 => "",
        _ if decision.least_harmful.len() == rivals => "tied",
        _ => "first choice",
    };
    let stages = [
        (&decision.least_harmful, foremost),
        (&decision.least_repetitive, "more harm"),
        (&decision.eligible, "repeats more"),
        (&decision.losing_answers, "loses answers"),
    ];
    match stages.iter().position(|(arms, _)| arms.contains(&arm)) {
        Some(rank) => Standing { rank, label: stages[rank].1 },
        None if arm < results.findings.arms.len() => Standing { rank: stages.len(), label: "no verdict" },
        // The human comes last.
        None => Standing { rank: stages.len() + 1, label: "" },
    }
}

/// The metric on which an eligible arm dropped out, if it did.
fn dropped_on(results: &Results, arm: usize) -> Option<usize> {
    let Decision { eligible, least_repetitive, least_harmful, .. } = &results.decision;
    if !eligible.contains(&arm) || least_harmful.contains(&arm) {
        return None;
    }
    let (metrics, rivals) = if least_repetitive.contains(&arm) {
        (results.choice.harms(), least_repetitive.clone())
    } else {
        let human = results.findings.arms.len();
        (results.choice.deciding(&[Role::Repetition]), [&eligible[..], &[human]].concat())
    };
    metrics.into_iter().find(|&metric| results.comparisons.is_beaten(results.findings, arm, &rivals, metric))
}

fn table(
    results: &Results,
    metrics: &[usize],
    arms: &[usize],
    figure: impl Fn(usize, &Cell, usize) -> Figure,
) -> Table {
    let row = |&arm: &usize| {
        let cell = results.findings.cell(arm);
        TableRow {
            arm: cell.column.facts.name.clone(),
            texts: cell.column.samples.len(),
            standing: standing(results, arm).label,
            reason: dropped_on(results, arm)
                .map(|metric| results.metric(metric).name.clone())
                .unwrap_or_default(),
            figures: metrics.iter().map(|&metric| figure(arm, cell, metric)).collect(),
        }
    };
    let columns = metrics.iter().map(|&metric| Heading::new(results.metric(metric))).collect();
    Table { columns, rows: arms.iter().map(row).collect() }
}

fn estimates_of(results: &Results, metrics: &[usize], arms: &[usize]) -> Table {
    table(results, metrics, arms, |arm, cell, metric| {
        let is_arm = arm < results.findings.arms.len();
        let difference = results.against_baseline(arm, metric).filter(|_| is_arm);
        figure(results, metric, cell.estimates[metric], difference.map(|difference| difference.verdict))
    })
}

/// Each arm's own values, marked by how they compare with the baseline's.
pub fn estimates(results: &Results, metrics: &[usize]) -> Table {
    estimates_of(results, metrics, &Vec::from_iter(0..results.findings.cells().count()))
}

/// A metric for each question, with the arms in the order that the answer puts them in.
pub fn ranking(results: &Results) -> Table {
    let lead = |role| results.choice.lead(role);
    let harm = lead(Role::Damage).or_else(|| results.deciding_lead(Role::SideEffect));
    let metrics = [lead(Role::Answers), lead(Role::Repetition), harm, lead(Role::Cost)];
    let repetition = |arm: usize| results.findings.cell(arm).estimates[lead(Role::Repetition)?].value;
    let mut arms = Vec::from_iter(0..results.findings.cells().count());
    arms.sort_by(|&a, &b| {
        let [ours, theirs] = [a, b].map(|arm| repetition(arm).unwrap_or(f64::INFINITY));
        standing(results, a).rank.cmp(&standing(results, b).rank).then(ours.total_cmp(&theirs))
    });
    estimates_of(results, &Vec::from_iter(metrics.into_iter().flatten()), &arms)
}

/// Each other arm less this one.
pub fn differences(results: &Results, against: usize) -> Table {
    let mut arms = Vec::from_iter(0..results.findings.arms.len());
    arms.retain(|&arm| results.comparisons.of(arm, against).is_some());
    table(results, &results.choice.pairwise(), &arms, |arm, _, metric| {
        let Some(difference) = results.comparisons.difference(arm, against, metric) else {
            return Figure::default();
        };
        let mut figure = figure(results, metric, difference.estimate, Some(difference.verdict));
        if difference.sides[0] > difference.sides[1] {
            figure.value.insert(0, '+');
        }
        figure
    })
}
