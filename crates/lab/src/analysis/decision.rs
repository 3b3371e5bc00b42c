//! Which arms to use: those that keep the answers, of those the least repetitive, and of those the least harmful.
//!
//! An arm drops out only by a significant difference, so equal arms stay in together.

use unloop_metrics::Role;

use super::choice::MetricChoice;
use super::compare::{Comparisons, Verdict};
use super::findings::Findings;

/// Arms by their index. Each list of the last three is part of the one before.
#[derive(Debug, Default)]
pub struct Decision {
    /// Those that are worse than the baseline on a metric of right answers.
    pub losing_answers: Vec<usize>,
    /// The others, less any that failed, cannot be measured, or lie beyond the limit on pairs.
    pub eligible: Vec<usize>,
    pub least_repetitive: Vec<usize>,
    pub least_harmful: Vec<usize>,
    /// Whether the least repetitive are so by repeating no more than the human.
    pub reaches_human: bool,
}

impl Decision {
    pub fn new(findings: &Findings, choice: &MetricChoice, comparisons: &Comparisons) -> Self {
        let has_failed = |arm: usize| findings.arms[arm].column.failed > 0;
        if has_failed(0) || findings.panel.group_count() < 2 {
            return Self::default();
        }
        let answers = choice.deciding(&[Role::Answers]);
        let loses_answers = |arm: usize| {
            let mut differences = answers.iter().filter_map(|&metric| comparisons.difference(arm, 0, metric));
            differences.any(|difference| difference.verdict == Verdict::Worse)
        };
        let losing_answers = (1..findings.arms.len()).filter(|&arm| loses_answers(arm)).collect();
        let mut eligible = [&[0], &comparisons.paired[..]].concat();
        let repetition = choice.deciding(&[Role::Repetition]);
        // An arm whose texts are too short to measure must not win by default.
        let is_measured = |arm: usize| {
            let has_value = |arm: usize, metric: usize| findings.arms[arm].estimates[metric].value.is_some();
            repetition.first().is_none_or(|&metric| has_value(arm, metric) || !has_value(0, metric))
        };
        eligible.retain(|&arm| !has_failed(arm) && !loses_answers(arm) && is_measured(arm));

        let excesses = |arm: usize, rivals: &[usize], metrics: &[usize]| {
            metrics.iter().filter(|&&metric| comparisons.is_beaten(findings, arm, rivals, metric)).count()
        };
        let least_beaten = |arms: &[usize], metrics: &[usize]| {
            let fewest = arms.iter().map(|&arm| excesses(arm, arms, metrics)).min();
            Vec::from_iter(arms.iter().copied().filter(|&arm| Some(excesses(arm, arms, metrics)) == fewest))
        };

        let human = findings.arms.len();
        let is_tested = |arm: usize| {
            let mut differences =
                repetition.iter().filter_map(|&metric| comparisons.difference(arm, human, metric));
            differences.any(|difference| difference.verdict != Verdict::Unknown)
        };
        let mut near_human = eligible.clone();
        near_human.retain(|&arm| is_tested(arm) && excesses(arm, &[human], &repetition) == 0);
        let reaches_human = !near_human.is_empty();
        // A small run may fail to tell an arm from the human, and still tell it from a rival.
        let least_repetitive = least_beaten(if reaches_human { &near_human } else { &eligible }, &repetition);
        let harm = choice.harms();
        let least_harmful = least_beaten(&least_repetitive, &harm);
        Self { losing_answers, eligible, least_repetitive, least_harmful, reaches_human }
    }
}
