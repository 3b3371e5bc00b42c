//! What a study shows: each arm's estimates, and how it differs from the baseline.

use foldhash::HashSet;
use rayon::prelude::*;
use unloop_metrics::{Goal, Metric, Setting};

use super::align::{Column, Panel, Study};
use super::measure::{Measurer, Scores};
use super::statistics::{Estimate, Measured, Resamples};

pub struct Analysis<'a> {
    pub study: &'a Study,
    pub metrics: Vec<Metric>,
    pub panels: Vec<Findings<'a>>,
}

pub struct Findings<'a> {
    pub panel: &'a Panel,
    /// The baseline comes first.
    pub arms: Vec<Cell<'a>>,
    pub human: Option<Cell<'a>>,
}

/// One arm of one model.
pub struct Cell<'a> {
    pub column: &'a Column,
    pub scores: Scores,
    /// By metric.
    pub estimates: Vec<Estimate>,
    /// By metric, for an arm other than the baseline.
    pub differences: Vec<Difference>,
    /// Whether some texts were cut to their partner's length for the differences.
    pub was_cut: bool,
}

pub struct Difference {
    /// The arm less the baseline.
    pub estimate: Estimate,
    pub p_value: Option<f64>,
    /// The two sides, as they were compared.
    pub sides: [Option<f64>; 2],
    pub verdict: Verdict,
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

    /// The target is the human's value where there is one: to overshoot it further is not better.
    fn new(differs: Option<bool>, sides: [Option<f64>; 2], goal: Goal, human: Option<f64>) -> Self {
        let (Some(true), [Some(arm), Some(baseline)]) = (differs, sides) else {
            return if differs.is_some() { Self::NoDifference } else { Self::Unknown };
        };
        let is_better = match (goal, human) {
            (Goal::Neither, _) => return if arm > baseline { Self::Higher } else { Self::Lower },
            (_, Some(human)) => (arm - human).abs() < (baseline - human).abs(),
            (goal, None) => (arm < baseline) == (goal == Goal::Lower),
        };
        if is_better { Self::Better } else { Self::Worse }
    }
}

impl<'a> Findings<'a> {
    pub fn cells(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.arms.iter().chain(&self.human)
    }

    fn new(panel: &'a Panel, metrics: &[Metric]) -> Self {
        let groups = panel.groups.iter().max().map_or(0, |last| last + 1);
        let measurer = Measurer {
            metrics,
            groups: &panel.groups,
            resamples: Resamples::new(groups, panel.groups.len() * panel.arms.len()),
        };
        let cell = |column: &'a Column| {
            let scores = measurer.score(&column.samples, |_| usize::MAX);
            let totals = measurer.total(&scores, None);
            let estimates = totals
                .iter()
                .zip(metrics)
                .map(|(total, metric)| total.estimate(1).within(&metric.range))
                .collect();
            (Cell { column, scores, estimates, differences: Vec::new(), was_cut: false }, totals)
        };
        let human = panel.human.as_ref().map(|human| cell(human).0);
        let (baseline, baseline_totals) = cell(&panel.arms[0]);
        let family = panel.arms.len() - 1;

        let compare = |column: &'a Column| {
            let (arm, totals) = cell(column);
            let pair = [&arm, &baseline];
            let has_failures = pair.iter().any(|cell| cell.column.failed > 0);
            let common =
                |unit: usize| pair.map(|cell| cell.column.samples[unit].len).into_iter().min().unwrap_or(0);
            let is_cut =
                |cell: &Cell| cell.column.samples.iter().any(|sample| sample.len > common(sample.unit));
            let rescored =
                pair.map(|cell| is_cut(cell).then(|| measurer.score(&cell.column.samples, common)));
            let [ours, theirs] = [0, 1].map(|side| rescored[side].as_ref().unwrap_or(&pair[side].scores));
            let was_cut = rescored.iter().any(Option::is_some);
            let (ours, theirs) = if was_cut || measurer.are_unpaired(ours, theirs) {
                (measurer.total(ours, Some(theirs)), measurer.total(theirs, Some(ours)))
            } else {
                (totals, baseline_totals.clone())
            };
            let cut_human = panel
                .human
                .as_ref()
                .filter(|_| was_cut)
                .map(|human| measurer.total(&measurer.score(&human.samples, common), None));
            let difference = |(index, (ours, theirs)): (usize, (&Measured, &Measured))| {
                let difference = ours.minus(theirs);
                let sides = [ours.value, theirs.value];
                let target = match &cut_human {
                    Some(cut) => cut[index].value,
                    None => human.as_ref().and_then(|human| human.estimates[index].value),
                };
                let target = target.filter(|_| metrics[index].aims_at_human);
                let differs = difference.differs_from_zero(family).filter(|_| !has_failures);
                let verdict = Verdict::new(differs, sides, metrics[index].goal, target);
                Difference {
                    estimate: difference.estimate(family),
                    p_value: difference.p_value(family),
                    sides,
                    verdict,
                }
            };
            Cell {
                differences: ours.iter().zip(&theirs).enumerate().map(difference).collect(),
                was_cut,
                ..arm
            }
        };
        let mut arms: Vec<Cell> = panel.arms[1..].iter().map(compare).collect();
        arms.insert(0, baseline);
        Self { panel, arms, human }
    }
}

impl<'a> Analysis<'a> {
    pub fn new(study: &'a Study) -> Self {
        let samples = || study.panels.iter().flat_map(Panel::columns).flat_map(|column| &column.samples);
        let mut fields = Vec::from_iter(
            samples()
                .flat_map(|sample| sample.record.fields.keys())
                .collect::<HashSet<_>>()
                .into_iter()
                .cloned(),
        );
        fields.sort();
        let mut setting =
            Setting { fields, phrases: study.manifests[0].settings.phrases.clone(), ..Setting::default() };
        if samples().any(|sample| !sample.record.generation.mid_word_edits.is_empty()) {
            setting.learn_words(
                samples().collect::<Vec<_>>().into_par_iter().map(|sample| sample.text(usize::MAX)),
            );
        }
        let extra = |(index, name): (usize, &String)| {
            Metric::per_text(name, Goal::Neither, move |text| Some(text.extra[index])).of_whole_text()
        };
        let metrics: Vec<Metric> =
            Metric::all(&setting).into_iter().chain(study.extra.iter().enumerate().map(extra)).collect();
        Self {
            panels: study.panels.iter().map(|panel| Findings::new(panel, &metrics)).collect(),
            study,
            metrics,
        }
    }

    /// The index of a metric, if some arm has a value for it.
    pub fn metric(&self, name: &str) -> Option<usize> {
        let has_value = |&index: &usize| {
            self.panels.iter().flat_map(Findings::cells).any(|cell| cell.estimates[index].value.is_some())
        };
        self.metrics.iter().position(|metric| metric.name == name).filter(has_value)
    }

    /// The metrics of the main table. Beside those that strategies aim at, it has some that none does.
    pub fn headline(&self) -> Vec<usize> {
        let own = [
            "correct",
            "answers_lost",
            "sound_altered",
            "stuck_rate",
            "seq_rep_4",
            "loop_rate",
            "near_rep",
            "distinct_4",
            "compression_ratio",
            "turn_rep",
            "phrase_rate",
            "run_on",
            "mauve",
            "coherence",
            "judge_nll",
            "judge_shock",
            "length",
            "rows_per_token",
            "draws_per_token",
        ];
        own.into_iter()
            .chain(self.study.extra.iter().map(String::as_str))
            .filter_map(|name| self.metric(name))
            .collect()
    }
}
