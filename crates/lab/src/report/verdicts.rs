//! How each arm compares with the baseline, in words.

use serde::Serialize;
use unloop_metrics::Role;

use super::format::{count, list};
use super::results::Results;
use crate::analysis::{Difference, Verdict};

/// How an arm compares with the baseline.
#[derive(Serialize)]
pub struct ArmVerdict {
    /// The arm's name.
    pub arm: String,
    /// What follows the name. It has every significant loss, in whichever table.
    pub headline: String,
    /// Sentences with the figures behind the headline.
    pub details: Vec<String>,
}

fn names<'a>(results: &Results<'a>, arm: usize, test: impl Fn(usize, &Difference) -> bool) -> Vec<&'a str> {
    let found = results.changes(arm).filter(|(metric, difference)| test(*metric, difference));
    found.map(|(metric, _)| results.metric(metric).name.as_str()).collect()
}

/// Phrases such as "worse on run_on" and "higher on judge_shock".
pub fn losses(results: &Results, arm: usize) -> Vec<String> {
    let worse = names(results, arm, |_, difference| difference.verdict == Verdict::Worse);
    let higher = names(results, arm, |metric, difference| {
        results.metric(metric).role == Role::Damage && difference.verdict == Verdict::Higher
    });
    let lower = names(results, arm, |metric, difference| {
        results.metric(metric).role == Role::Length && difference.verdict == Verdict::Lower
    });
    let phrases = [("worse", worse), ("higher", higher), ("lower", lower)]
        .into_iter()
        .filter(|(_, names)| !names.is_empty());
    phrases.map(|(how, names)| format!("{how} on {}", list(names))).collect()
}

/// Such as "seq_rep_4 from 0.722 to 0.007".
fn movement(results: &Results, metric: usize, difference: &Difference) -> String {
    let [arm, baseline] = results.format(metric).pair(difference.sides);
    format!("{} from {baseline} to {arm}", results.metric(metric).name)
}

fn headline(results: &Results, arm: usize) -> String {
    match [arm, 0].map(|arm| results.findings.arms[arm].column.failed) {
        [0, 0] => {}
        [0, _] => return "gets no verdict, as the baseline failed on some texts".into(),
        [failed, _] => return format!("gets no verdict, as it failed on {}", count(failed, "text")),
    }
    let changes = || results.changes(arm);
    let first = |verdict, role: Option<Role>| {
        let has_role = |metric| role.is_none_or(|role| results.metric(metric).role == role);
        changes().find(|&(metric, difference)| difference.verdict == verdict && has_role(metric))
    };

    let mut clauses = Vec::new();
    if let Some((metric, loss)) = first(Verdict::Worse, Some(Role::Answers)) {
        clauses.push(format!("loses right answers, taking {}", movement(results, metric, &loss)));
    } else if let Some((metric, gain)) = first(Verdict::Better, None) {
        clauses.push(format!("improves {}", movement(results, metric, &gain)));
    }
    clauses.extend(losses(results, arm).into_iter().map(|phrase| format!("is {phrase}")));
    if let Some((metric, rise)) = first(Verdict::Higher, Some(Role::Cost)) {
        clauses.push(format!(
            "costs {} {}",
            results.format(metric).number(rise.sides[0]),
            results.metric(metric).title
        ));
    }
    let hints = || changes().filter_map(|(metric, difference)| Some((metric, difference.as_hinted()?)));
    if clauses.is_empty()
        && let Some((metric, gain)) = hints().find(|(_, hint)| hint.verdict == Verdict::Better)
    {
        clauses.push(format!("has no sure effect, but may improve {}", movement(results, metric, &gain)));
    }
    let doubts = hints().filter(|(metric, hint)| {
        hint.verdict == Verdict::Worse
            || (hint.verdict == Verdict::Higher && results.metric(*metric).role == Role::Damage)
    });
    let doubts = list(doubts.map(|(metric, _)| &results.metric(metric).name));
    if !doubts.is_empty() {
        clauses.push(format!("may do harm by {doubts}"));
    }
    if !clauses.is_empty() {
        return clauses.join("; ");
    }
    let all = |test: fn(Difference) -> bool| changes().all(|(_, difference)| test(difference));
    let summary = if all(|difference| difference.verdict == Verdict::Unknown) {
        "cannot be compared on so few prompts"
    } else if all(|difference| difference.sides[0] == difference.sides[1]) {
        "is no different"
    } else if all(|difference| !difference.verdict.is_significant()) {
        "shows no difference that this run can tell from chance"
    } else {
        "is neither better nor worse"
    };
    summary.into()
}

pub fn verdict(results: &Results, arm: usize) -> ArmVerdict {
    let change = |(metric, difference): (usize, Difference)| {
        let interval = results.format(metric).estimate(difference.estimate).1;
        let change = interval.map(|[low, high]| format!(" (change {low} to {high})")).unwrap_or_default();
        movement(results, metric, &difference) + &change
    };
    let mut details = Vec::new();
    let mut add = |label: &str, items: Vec<String>| {
        if !items.is_empty() {
            details.push(format!("{label}: {}.", items.join(", ")));
        }
    };
    let with = |verdict| results.changes(arm).filter(move |(_, difference)| difference.verdict == verdict);
    for (verdict, label) in [
        (Verdict::Worse, "Worse"),
        (Verdict::Better, "Better"),
        (Verdict::Higher, "Higher"),
        (Verdict::Lower, "Lower"),
    ] {
        add(label, with(verdict).map(change).collect());
    }
    let hinted = results.changes(arm).filter(|(_, difference)| difference.hint.is_some());
    add("Significant only without the correction", hinted.map(change).collect());
    for (verdict, label) in
        [(Verdict::NoDifference, "No difference found"), (Verdict::Unknown, "Cannot be told")]
    {
        let main = with(verdict)
            .filter(|(metric, difference)| difference.hint.is_none() && results.choice.main.contains(metric));
        add(label, main.map(|(metric, _)| results.metric(metric).name.clone()).collect());
    }
    if results.comparisons.of(arm, 0).is_some_and(|comparison| comparison.was_cut) {
        details.push(
            "Lengths differ, so each pair of texts is compared at the shorter one's length.".to_owned(),
        );
    }
    ArmVerdict { arm: results.name(arm).to_owned(), headline: headline(results, arm), details }
}
