//! How each arm differs from the baseline, from each other arm, and from the human.

use foldhash::HashMap;
use rayon::prelude::*;
use unloop_metrics::{Goal, Metric, Role};

use super::choice::MetricChoice;
use super::findings::{Cell, Findings};
use super::statistics::{ALPHA, Estimate, Test};

/// Pairs grow with the square of the arms, so beyond this many, only the least repetitive are all paired.
pub const MOST_PAIRED_ARMS: usize = 40;

/// One model's comparisons. Arms are named by their index, and the human by the one after the last.
pub struct Comparisons {
    /// The arms, other than the baseline, that are compared with each other.
    pub paired: Vec<usize>,
    by_pair: HashMap<(usize, usize), Comparison>,
}

/// One arm against another.
pub struct Comparison {
    /// By metric, for those that were compared.
    pub differences: Vec<Option<Difference>>,
    /// Whether some texts were cut to their partner's length.
    pub was_cut: bool,
}

#[derive(Clone, Copy)]
pub struct Difference {
    /// The arm less the other.
    pub estimate: Estimate,
    pub p_value: Option<f64>,
    /// The two sides, as they were compared.
    pub sides: [f64; 2],
    /// The human's value on texts of those lengths, if the metric aims at it.
    pub target: Option<f64>,
    pub verdict: Verdict,
    /// The verdict that it hints at, if it fails only by the correction for many tests.
    pub hint: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Better,
    Worse,
    Higher,
    Lower,
    NoDifference,
    /// There is too little text to say, or some of it failed.
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::NoDifference => "no difference",
            Self::Unknown => "",
        }
    }

    pub fn is_significant(self) -> bool {
        !matches!(self, Self::NoDifference | Self::Unknown)
    }

    /// To overshoot the `target` further is not better.
    fn of_significant([arm, other]: [f64; 2], goal: Goal, target: Option<f64>) -> Self {
        let is_better = match (goal, target) {
            (Goal::Neither, _) => return if arm > other { Self::Higher } else { Self::Lower },
            (_, Some(target)) => (arm - target).abs() < (other - target).abs(),
            (goal, None) => (arm < other) == (goal == Goal::Lower),
        };
        if is_better { Self::Better } else { Self::Worse }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Better => Self::Worse,
            Self::Worse => Self::Better,
            Self::Higher => Self::Lower,
            Self::Lower => Self::Higher,
            same => same,
        }
    }
}

impl Difference {
    /// Whether the arm has significantly more of what the metric warns of, and more than the human has.
    pub fn is_excess(&self, metric: &Metric) -> bool {
        let exceeds = |other: f64| {
            if metric.goal == Goal::Higher { self.sides[0] < other } else { self.sides[0] > other }
        };
        self.verdict.is_significant()
            && self.verdict != Verdict::Better
            && exceeds(self.sides[1])
            && self.target.is_none_or(exceeds)
    }

    /// As it would stand if its hint were true.
    pub fn as_hinted(self) -> Option<Self> {
        Some(Self { verdict: self.hint?, ..self })
    }

    fn reversed(self) -> Self {
        let sides = [self.sides[1], self.sides[0]];
        Self {
            estimate: self.estimate.negated(),
            sides,
            verdict: self.verdict.opposite(),
            hint: self.hint.map(Verdict::opposite),
            ..self
        }
    }
}

impl Comparisons {
    pub fn new(findings: &Findings, choice: &MetricChoice) -> Self {
        let paired = arms_to_pair(findings, choice);
        let human = findings.arms.len();
        let with_baseline: Vec<_> = (1..human).map(|arm| (arm, 0)).collect();
        let with_human: Vec<_> =
            (0..human).filter(|_| findings.human.is_some()).map(|arm| (arm, human)).collect();
        let mut with_each_other = Vec::new();
        for (index, &arm) in paired.iter().enumerate() {
            with_each_other.extend(paired[..index].iter().map(|&other| (arm, other)));
        }

        let half = if with_each_other.is_empty() { 1.0 } else { 0.5 };
        let mut by_pair = HashMap::default();
        for (pairs, metrics, share) in [
            (with_baseline, choice.all().collect(), half),
            (with_each_other, choice.pairwise(), half),
            (with_human, choice.deciding(&[Role::Repetition]), 1.0),
        ] {
            let compare_pair = |(&(arm, other), own_share): (&(usize, usize), f64)| {
                let cells = [arm, other].map(|index| findings.cell(index));
                compare(findings, cells, &metrics, |metric| share * own_share * choice.share(metric))
            };
            let compared: Vec<_> = pairs.par_iter().zip(shares(findings, &pairs)).map(compare_pair).collect();
            for (&(arm, other), comparison) in pairs.iter().zip(compared) {
                let differences =
                    comparison.differences.iter().map(|found| found.map(Difference::reversed)).collect();
                by_pair.insert((other, arm), Comparison { differences, ..comparison });
                by_pair.insert((arm, other), comparison);
            }
        }
        Self { paired, by_pair }
    }

    pub fn of(&self, arm: usize, other: usize) -> Option<&Comparison> {
        self.by_pair.get(&(arm, other))
    }

    pub fn difference(&self, arm: usize, other: usize, metric: usize) -> Option<Difference> {
        self.of(arm, other)?.differences[metric]
    }

    /// Whether an arm has an [excess](Difference::is_excess) of a metric over any of its rivals.
    pub fn is_beaten(&self, findings: &Findings, arm: usize, rivals: &[usize], metric: usize) -> bool {
        let mut differences = rivals.iter().filter_map(|&rival| self.difference(arm, rival, metric));
        differences.any(|difference| difference.is_excess(&findings.metrics[metric]))
    }
}

fn arms_to_pair(findings: &Findings, choice: &MetricChoice) -> Vec<usize> {
    let mut arms: Vec<usize> = (1..findings.arms.len()).collect();
    if let Some(metric) = choice.lead(Role::Repetition) {
        let sign = if findings.metrics[metric].goal == Goal::Higher { -1.0 } else { 1.0 };
        let repetition = |arm: usize| {
            findings.arms[arm].estimates[metric].value.map_or(f64::INFINITY, |value| sign * value)
        };
        arms.sort_by(|&a, &b| repetition(a).total_cmp(&repetition(b)));
    }
    arms.truncate(MOST_PAIRED_ARMS);
    arms.sort_unstable();
    arms
}

/// Each pair's share of the level. A sweep counts as one arm and divides that share among its points, so
/// that a long one takes no power from the other comparisons.
fn shares(findings: &Findings, pairs: &[(usize, usize)]) -> Vec<f64> {
    let families = |&(arm, other): &(usize, usize)| {
        let mut families = [arm, other].map(|index| &findings.cell(index).column.facts.family);
        families.sort();
        families
    };
    let mut counts: HashMap<_, usize> = HashMap::default();
    for pair in pairs {
        *counts.entry(families(pair)).or_default() += 1;
    }
    pairs.iter().map(|pair| 1.0 / (counts.len() * counts[&families(pair)]) as f64).collect()
}

/// For each unit, the length of the shorter text.
fn common_lengths(findings: &Findings, cells: [&Cell; 2]) -> Vec<usize> {
    let mut lengths = vec![usize::MAX; findings.panel.groups.len()];
    for sample in cells.iter().flat_map(|cell| &cell.column.samples) {
        lengths[sample.unit] = lengths[sample.unit].min(sample.len);
    }
    lengths
}

fn compare(
    findings: &Findings,
    cells: [&Cell; 2],
    metrics: &[usize],
    share: impl Fn(usize) -> f64 + Sync,
) -> Comparison {
    let measurer = &findings.measurer;
    let lengths = common_lengths(findings, cells);
    let cut = |cell: &Cell| measurer.cut(&cell.scores, &cell.column.samples, metrics, &lengths);
    let cut_scores = cells.map(cut);
    let cut_human = findings.human.as_ref().and_then(cut);
    let was_cut = cut_scores.iter().any(Option::is_some);
    let scores = [0, 1].map(|side| cut_scores[side].as_ref().unwrap_or(&cells[side].scores));
    let has_failures = cells.iter().any(|cell| cell.column.failed > 0);

    let difference = |index: usize| {
        let metric = &findings.metrics[index];
        let is_as_measured =
            !(was_cut && metric.depends_on_length) && measurer.are_paired(scores[0], scores[1], index);
        let [ours, theirs] = if is_as_measured {
            cells.map(|cell| cell.totals[index].clone())
        } else {
            [0, 1].map(|side| measurer.total(scores[side], index, Some(scores[1 - side])))
        };
        let sides = [ours.value?, theirs.value?];
        let target = match (&cut_human, &findings.human) {
            _ if !metric.aims_at_human => None,
            // Such a metric changes with the number of texts.
            (_, Some(human)) if !metric.is_per_text() && human.column.samples.len() < lengths.len() => None,
            (Some(cut), _) => measurer.total(cut, index, None).value,
            (None, human) => human.as_ref().and_then(|human| human.estimates[index].value),
        };
        let Test { estimate, p_value, is_suggestive } = ours.minus(&theirs, share(index));
        let widest = metric.range.end() - metric.range.start();
        let direction = Verdict::of_significant(sides, metric.goal, target);
        let verdict = match p_value.filter(|_| !has_failures) {
            None => Verdict::Unknown,
            Some(ALPHA..) => Verdict::NoDifference,
            Some(_) => direction,
        };
        let hint = (is_suggestive && !has_failures && !verdict.is_significant()).then_some(direction);
        Some(Difference {
            estimate: estimate.within(&(-widest..=widest)),
            p_value,
            sides,
            target,
            verdict,
            hint,
        })
    };
    let all = (0..findings.metrics.len()).into_par_iter();
    Comparison {
        differences: all
            .map(|index| if metrics.contains(&index) { difference(index) } else { None })
            .collect(),
        was_cut,
    }
}
