//! Every metric's estimate, for each arm of each model.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use unloop_metrics::{Goal, Metric, Role, Setting};

use super::align::{Column, Panel, Study};
use super::measure::{Measurer, Scores};
use super::statistics::{Estimate, Measured};

pub struct Analysis<'a> {
    pub study: &'a Study,
    pub metrics: Arc<[Metric]>,
    pub panels: Vec<Findings<'a>>,
}

pub struct Findings<'a> {
    pub panel: &'a Panel,
    pub metrics: Arc<[Metric]>,
    /// The baseline comes first.
    pub arms: Vec<Cell<'a>>,
    pub human: Option<Cell<'a>>,
    pub(super) measurer: Measurer<'a>,
}

/// One arm of one model.
pub struct Cell<'a> {
    pub column: &'a Column,
    /// By metric.
    pub estimates: Vec<Estimate>,
    pub(super) totals: Vec<Measured>,
    pub(super) scores: Scores,
}

impl<'a> Findings<'a> {
    pub(super) fn new(panel: &'a Panel, metrics: Arc<[Metric]>) -> Self {
        let measurer = Measurer::new(metrics.clone(), &panel.groups, panel.arms.len());
        let cell = |column: &'a Column| {
            let scores = measurer.score(&column.samples);
            let totals: Vec<Measured> = (0..metrics.len())
                .into_par_iter()
                .map(|metric| measurer.total(&scores, metric, None))
                .collect();
            let estimate = |(total, metric): (&Measured, &Metric)| total.estimate().within(&metric.range);
            Cell { column, estimates: totals.iter().zip(&*metrics).map(estimate).collect(), totals, scores }
        };
        let (arms, human) = (panel.arms.iter().map(cell).collect(), panel.human.as_ref().map(cell));
        Self { panel, metrics, arms, human, measurer }
    }

    /// The arms, and then the human.
    pub fn cells(&self) -> impl Iterator<Item = &Cell<'a>> + Clone {
        self.arms.iter().chain(&self.human)
    }

    /// The human's index is the one after the last arm's.
    pub fn cell(&self, index: usize) -> &Cell<'a> {
        self.arms.get(index).or(self.human.as_ref()).expect("it is an arm or the human")
    }

    pub fn has_values(&self, metric: usize) -> bool {
        self.cells().any(|cell| cell.estimates[metric].value.is_some())
    }

    /// One text's own value. Metrics that compare texts have none.
    pub fn value(&self, cell: &Cell, unit: usize, metric: usize) -> Option<f64> {
        self.measurer.value(&cell.scores, unit, metric)
    }
}

impl<'a> Analysis<'a> {
    pub fn new(study: &'a Study) -> Self {
        let samples = || study.panels.iter().flat_map(Panel::columns).flat_map(|column| &column.samples);
        let fields: BTreeSet<&String> = samples().flat_map(|sample| sample.record.fields.keys()).collect();
        let mut setting = Setting {
            fields: fields.into_iter().cloned().collect(),
            phrases: study.manifests[0].settings.phrases.clone(),
            ..Setting::default()
        };
        if samples().any(|sample| !sample.record.generation.mid_word_edits.is_empty()) {
            setting.learn_words(
                samples().collect::<Vec<_>>().into_par_iter().map(|sample| sample.text(usize::MAX)),
            );
        }
        let external =
            study.extra.iter().enumerate().map(|(index, (name, &goal))| external(index, name, goal));
        let metrics: Arc<[Metric]> = Metric::all(&setting).into_iter().chain(external).collect();
        let panels = study.panels.iter().map(|panel| Findings::new(panel, metrics.clone())).collect();
        Self { study, metrics, panels }
    }
}

/// A score that says which way is better is taken as a measure of the text's quality.
fn external(index: usize, name: &str, goal: Goal) -> Metric {
    Metric::per_text(name, goal, move |text| Some(text.extra[index]))
        .described(name, "A score that was made elsewhere.")
        .of_whole_text()
        .regardless_of_human()
        .role(if goal == Goal::Neither { Role::Other } else { Role::Damage })
        .main(u8::MAX)
}
