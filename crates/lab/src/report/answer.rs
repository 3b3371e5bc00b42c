//! The report's opening: which arms to use, what they break and cost, and what the run cannot tell.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use unloop_metrics::{Goal, Role};

use super::format::{count, list, separator};
use super::results::Results;
use super::verdicts;
use crate::analysis::Verdict;

/// A longer list of arms that are all equally good ends in a count.
const MOST_NAMED: usize = 6;
/// With fewer groups of prompts than this, a standard error is itself a rough guess.
const FEW_GROUPS: usize = 10;

/// Words in which the names of arms stand out.
#[derive(Clone, Default, Serialize)]
pub struct Sentence {
    spans: Vec<Span>,
    /// Whether it tells of lost answers.
    pub is_alarm: bool,
}

#[derive(Clone, Serialize)]
struct Span {
    text: String,
    is_arm: bool,
}

impl Sentence {
    fn of(text: impl Into<String>) -> Self {
        Self::default().then(text)
    }

    fn then(mut self, text: impl Into<String>) -> Self {
        self.spans.push(Span { text: text.into(), is_arm: false });
        self
    }

    /// Adds a list of arms, which ends in a count if there are more than `most`.
    fn arms(mut self, results: &Results, arms: &[usize], most: usize) -> Self {
        let named = if arms.len() > most { most - 1 } else { arms.len() };
        for (index, &arm) in arms[..named].iter().enumerate() {
            self = self.then(separator(index, arms.len()));
            self.spans.push(Span { text: results.name(arm).to_owned(), is_arm: true });
        }
        if named < arms.len() { self.then(format!(" and {} more", arms.len() - named)) } else { self }
    }

    /// The same, after some opening words.
    pub(super) fn after(&self, opening: String) -> Self {
        let mut sentence = self.clone();
        sentence.spans.insert(0, Span { text: opening, is_arm: false });
        sentence
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.spans.iter().try_for_each(|span| out.write_str(&span.text))
    }
}

/// The form of a verb that agrees with the number of arms.
fn agree<'a>(arms: &[usize], one: &'a str, several: &'a str) -> &'a str {
    if arms.len() == 1 { one } else { several }
}

pub fn answer(results: &Results) -> Vec<Sentence> {
    let findings = results.findings;
    if findings.arms[0].column.failed > 0 {
        return vec![Sentence::of("No arm gets a verdict, as the baseline failed on some texts.")];
    }
    if findings.arms.len() == 1 {
        return vec![Sentence::of("There is only one arm, so nothing is compared.")];
    }
    let mut sentences = Vec::from_iter(
        [lost_answers(results), offset_answers(results), doubtful_answers(results)].into_iter().flatten(),
    );
    let failed = Vec::from_iter((0..findings.arms.len()).filter(|&arm| findings.arms[arm].column.failed > 0));
    if !failed.is_empty() {
        let verb = agree(&failed, "gets", "get");
        let named = Sentence::default().arms(results, &failed, MOST_NAMED);
        sentences.push(named.then(format!(" failed on some texts, and {verb} no verdict.")));
    }
    if findings.panel.group_count() < 2 {
        sentences.push(Sentence::of("With under two independent prompts, no arm can be told from another."));
        return sentences;
    }
    sentences.extend([repetition(results), harm(results), cost(results)].into_iter().flatten());
    sentences.extend(
        [losses(results), unmeasured(results), unscored(results), doubts(results), resolution(results)]
            .into_iter()
            .flatten(),
    );
    sentences
}

/// The least and the greatest of some arms' values, such as "0.003 to 0.007".
fn value_range(results: &Results, arms: &[usize], metric: usize) -> Option<String> {
    let values = arms.iter().filter_map(|&arm| results.findings.arms[arm].estimates[metric].value);
    let ends = [values.clone().reduce(f64::min)?, values.reduce(f64::max)?];
    let [least, greatest] = ends.map(|value| results.format(metric).number(value));
    Some(if least == greatest { least } else { format!("{least} to {greatest}") })
}

/// Such as " (shocks 0.001, against the human's 0.002)".
fn figures(results: &Results, arms: &[usize], metric: usize) -> String {
    let Some(own) = value_range(results, arms, metric) else { return String::new() };
    let baseline = value_range(results, &[0], metric).filter(|_| !arms.contains(&0));
    let human = results.findings.human.as_ref().and_then(|human| human.estimates[metric].value);
    let human = human.filter(|_| results.metric(metric).aims_at_human);
    let others = [
        baseline.map(|value| format!("the baseline's {value}")),
        human.map(|value| format!("the human's {}", results.format(metric).number(value))),
    ];
    let title = &results.metric(metric).title;
    match list(others.into_iter().flatten()) {
        others if others.is_empty() => format!(" ({title} {own})"),
        others => format!(" ({title} {own}, against {others})"),
    }
}

fn lost_answers(results: &Results) -> Option<Sentence> {
    let arms = &results.decision.losing_answers;
    let is_lost = |&metric: &usize| {
        let mut differences = arms.iter().filter_map(|&arm| results.against_baseline(arm, metric));
        differences.any(|difference| difference.verdict == Verdict::Worse)
    };
    let metric = results.choice.deciding(&[Role::Answers]).into_iter().find(is_lost)?;
    let verb = agree(arms, "loses", "lose");
    let named = Sentence { is_alarm: true, ..Sentence::default() }.arms(results, arms, usize::MAX);
    Some(named.then(format!(" {verb} right answers{}.", figures(results, arms, metric))))
}

fn repetition(results: &Results) -> Option<Sentence> {
    let decision = &results.decision;
    let arms = &decision.least_repetitive;
    if decision.eligible.len() == 1 {
        return Some(Sentence::of("That leaves only the baseline, ").arms(results, &[0], 1).then("."));
    }
    let Some(metric) = results.deciding_lead(Role::Repetition) else {
        return Some(Sentence::of(
            "The chosen metrics leave out repetition, so arms that loop stay in the running.",
        ));
    };
    let figures = figures(results, arms, metric);
    let is_narrowed = decision.eligible.len() < results.findings.arms.len();
    let (opening, other) = if is_narrowed { ("Of the others, ", " other") } else { ("", "") };
    let named = |opening: &str| match arms.len() {
        ..=MOST_NAMED => Sentence::of(opening).arms(results, arms, MOST_NAMED),
        many => Sentence::of(format!("{opening}{many} of the {} arms", results.findings.arms.len())),
    };
    let least = agree(arms, "repeats least", "are tied for least repetition");
    Some(match (decision.reaches_human, arms.len() == decision.eligible.len()) {
        (true, true) => {
            Sentence::of(format!("No{other} arm repeats measurably more than the human{figures}."))
        }
        (true, false) => {
            let verb = agree(arms, "repeats", "repeat");
            named(opening)
                .then(format!(" {verb} no more than the human, as far as this run can tell{figures}."))
        }
        (false, true) => Sentence::of(format!("No{other} arm is clearly the least repetitive{figures}.")),
        (false, false) if results.findings.human.is_some() => {
            named(&format!("No{other} arm is shown to come down to the human's repetition. "))
                .then(format!(" {least}{figures}."))
        }
        (false, false) => named(opening).then(format!(" {least}{figures}.")),
    })
}

fn harm(results: &Results) -> Option<Sentence> {
    let (rivals, arms) = (&results.decision.least_repetitive, &results.decision.least_harmful);
    let metrics = results.choice.harms();
    if rivals.len() == 1 || metrics.is_empty() {
        return None;
    }
    let separates = |metric: usize, losers: &[usize], winners: &[usize]| {
        losers.iter().any(|&loser| results.comparisons.is_beaten(results.findings, loser, winners, metric))
    };
    // The least harmful arms may still be beaten on some metrics.
    let mixed = metrics.iter().filter(|&&metric| separates(metric, arms, rivals));
    let mixed = list(mixed.map(|&metric| &results.metric(metric).title));
    if arms.len() == rivals.len() {
        return Some(Sentence::of(if mixed.is_empty() {
            "None of those clearly does less harm than another.".to_owned()
        } else {
            format!("None of those does the least harm in every way: they trade {mixed} against each other.")
        }));
    }

    let others = Vec::from_iter(rivals.iter().copied().filter(|rival| !arms.contains(rival)));
    let evidence =
        metrics.iter().copied().find(|&metric| separates(metric, &others, arms)).and_then(|metric| {
            let (own, rest) = (value_range(results, arms, metric)?, value_range(results, &others, metric)?);
            Some(format!(" ({} {own}, against {rest} for the rest)", results.metric(metric).title))
        });
    let exception = if mixed.is_empty() { String::new() } else { format!(", though not by {mixed}") };
    let verb = agree(arms, "does", "do");
    let named = Sentence::of("Of those, ").arms(results, arms, MOST_NAMED);
    Some(named.then(format!(" {verb} the least harm{}{exception}.", evidence.unwrap_or_default())))
}

fn cost(results: &Results) -> Option<Sentence> {
    let (arms, metric) = (&results.decision.least_harmful, results.choice.lead(Role::Cost)?);
    // Imported texts have no cost, and beside them no arm can be called the cheapest.
    let cost = |&arm: &usize| Some((arm, results.findings.arms[arm].estimates[metric].value?));
    let costs: Vec<_> = arms.iter().map(cost).collect::<Option<_>>()?;
    let (cheapest, _) = costs.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let (all, least) = (value_range(results, arms, metric)?, value_range(results, &[cheapest], metric)?);
    let title = &results.metric(metric).title;
    if all == least {
        return Some(Sentence::of(format!("{} {all} {title}.", agree(arms, "It costs", "They cost"))));
    }
    let mut tied = arms.clone();
    tied.retain(|&arm| value_range(results, &[arm], metric).as_ref() == Some(&least));
    let opening = format!("They cost {all} {title}, and the cheapest {} ", agree(&tied, "is", "are"));
    Some(Sentence::of(opening).arms(results, &tied, MOST_NAMED).then("."))
}

/// Says a phrase of each arm that is left, and says it once for those that share it.
fn grouped(
    results: &Results,
    opening: &str,
    phrase: impl Fn(usize) -> String,
    [one, several]: [&str; 2],
) -> Option<Sentence> {
    let mut by_phrase: IndexMap<String, Vec<usize>> = IndexMap::new();
    for &arm in &results.decision.least_harmful {
        by_phrase.entry(phrase(arm)).or_default().push(arm);
    }
    by_phrase.shift_remove("");
    let mut sentence = Sentence::of(opening);
    for (index, (phrase, arms)) in by_phrase.iter().enumerate() {
        sentence = sentence.then(if index == 0 { "" } else { "; " }).arms(results, arms, MOST_NAMED);
        sentence = sentence.then(format!(" {} {phrase}", agree(arms, one, several)));
    }
    (!by_phrase.is_empty()).then(|| sentence.then("."))
}

/// Every significant loss of the arms that are left.
fn losses(results: &Results) -> Option<Sentence> {
    grouped(results, "Against the baseline, ", |arm| list(verdicts::losses(results, arm)), ["is", "are"])
}

fn unmeasured(results: &Results) -> Option<Sentence> {
    if !results.choice.deciding(&[Role::Answers, Role::Damage]).is_empty() {
        return None;
    }
    Some(Sentence::of(match results.choice.lead(Role::Damage) {
        Some(metric) => format!("The chosen metrics leave out damage to the text, such as {}.", results.metric(metric).name),
        None => "Nothing measured damage to the text, and nonsense does not repeat. Set a judge, an embedder or a check, and read the texts.".to_owned(),
    }))
}

/// Under sampling, an arm that is just as accurate as the baseline still loses some of its answers, and gains others.
fn offset_answers(results: &Results) -> Option<Sentence> {
    let metric = results.deciding_lead(Role::Answers)?;
    let mut arms = results.decision.losing_answers.clone();
    arms.retain(|&arm| {
        results.against_baseline(arm, metric).is_some_and(|difference| difference.verdict != Verdict::Worse)
    });
    if arms.is_empty() {
        return None;
    }
    let named = Sentence::of("With the gains on other prompts, ").arms(results, &arms, MOST_NAMED);
    Some(named.then(format!(
        " {} not measurably behind{}.",
        agree(&arms, "is", "are"),
        figures(results, &arms, metric)
    )))
}

fn doubtful_answers(results: &Results) -> Option<Sentence> {
    let metric = results.deciding_lead(Role::Answers)?;
    let is_behind = |&arm: &usize| {
        let sides = results.against_baseline(arm, metric).map_or([0.0; 2], |difference| difference.sides);
        if results.metric(metric).goal == Goal::Higher { sides[0] < sides[1] } else { sides[0] > sides[1] }
    };
    let arms = Vec::from_iter(results.decision.eligible.iter().copied().filter(is_behind));
    if arms.is_empty() {
        return None;
    }
    let named = Sentence::default().arms(results, &arms, MOST_NAMED);
    let figures = figures(results, &arms, metric);
    Some(named.then(format!(
        " got fewer answers right{figures}, but the run is too small to tell that from chance."
    )))
}

/// An arm cannot be beaten on a measure of damage that it lacks.
fn unscored(results: &Results) -> Option<Sentence> {
    results.choice.deciding(&[Role::Damage]).into_iter().find_map(|metric| {
        let mut arms = results.decision.least_harmful.clone();
        arms.retain(|&arm| results.findings.arms[arm].estimates[metric].value.is_none());
        if arms.is_empty() {
            return None;
        }
        let named = Sentence::default().arms(results, &arms, MOST_NAMED);
        Some(named.then(format!(
            " {} no value for {}.",
            agree(&arms, "has", "have"),
            results.metric(metric).name
        )))
    })
}

/// Where an arm that is left trails another, by more than a single test would put down to chance.
fn doubts(results: &Results) -> Option<Sentence> {
    let arms = &results.decision.least_harmful;
    let metrics = results.choice.deciding(&[Role::Repetition, Role::Damage, Role::SideEffect]);
    let phrase = |arm: usize| {
        let trails = |&&metric: &&usize| {
            let mut hints = arms
                .iter()
                .filter_map(|&rival| results.comparisons.difference(arm, rival, metric)?.as_hinted());
            hints.any(|hint| hint.is_excess(results.metric(metric)))
        };
        list(metrics.iter().filter(trails).map(|&metric| &results.metric(metric).title))
    };
    grouped(results, "A larger run may show that ", phrase, ["trails on", "trail on"])
}

/// How large a gap could hide between the arms that are left tied.
fn resolution(results: &Results) -> Option<Sentence> {
    let arms = &results.decision.least_harmful;
    let widest_gap = |metric: usize| {
        let pairs = arms.iter().flat_map(|&arm| arms.iter().map(move |&other| (arm, other)));
        let differences = pairs.filter_map(|(arm, other)| results.comparisons.difference(arm, other, metric));
        let gap =
            differences.filter_map(|difference| Some(difference.estimate.interval?[1])).reduce(f64::max)?;
        (gap > 0.0)
            .then(|| format!("{} in {}", results.format(metric).number(gap), results.metric(metric).title))
    };
    let leads = [Role::Answers, Role::Repetition, Role::Damage].map(|role| results.deciding_lead(role));
    let gaps = list(leads.into_iter().flatten().filter_map(widest_gap));
    let groups = results.findings.panel.group_count();
    let size = count(groups, "independent prompt");
    let caution = if groups < FEW_GROUPS { " With so few, any interval is rough." } else { "" };
    if gaps.is_empty() {
        return (groups < FEW_GROUPS).then(|| Sentence::of(format!("There are only {size}.{caution}")));
    }
    Some(Sentence::of(format!(
        "With {size}, the arms that are left may still differ by up to {gaps}.{caution}"
    )))
}
