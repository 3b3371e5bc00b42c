//! All that a report knows of one model.

use unloop_core::Result;
use unloop_metrics::{Metric, Role};

use super::format::Format;
use crate::analysis::{Analysis, Comparisons, Decision, Difference, Findings, MetricChoice, find_metric};

pub struct Results<'a> {
    pub findings: &'a Findings<'a>,
    pub choice: MetricChoice,
    pub comparisons: Comparisons,
    pub decision: Decision,
}

/// The main table's metrics, if the report or the experiment names any. A name that this program lacks is an
/// error only in the report's own list, as the experiment's may be a plugin's.
pub fn chosen_metrics(
    analysis: &Analysis,
    named: &[String],
    notes: &mut Vec<String>,
) -> Result<Option<Vec<usize>>> {
    for name in named {
        find_metric(&analysis.metrics, name).map_err(|error| error.within("--metrics"))?;
    }
    let mut names = named.to_vec();
    if names.is_empty() {
        names.clone_from(&analysis.study.manifests[0].settings.metrics);
        if names.is_empty() {
            return Ok(None);
        }
        names.extend(analysis.study.extra.keys().cloned());
    }
    let mut chosen = Vec::new();
    for name in names {
        let has_values = |&metric: &usize| analysis.panels.iter().any(|findings| findings.has_values(metric));
        match find_metric(&analysis.metrics, &name).ok().filter(has_values) {
            Some(metric) if chosen.contains(&metric) => {}
            Some(metric) => chosen.push(metric),
            None => notes.push(format!("No text has a value for {name}, so it is left out of the table.")),
        }
    }
    Ok(Some(chosen))
}

impl<'a> Results<'a> {
    pub fn new(findings: &'a Findings<'a>, chosen: Option<&[usize]>) -> Self {
        let choice = MetricChoice::new(&findings.metrics, chosen, |metric| findings.has_values(metric));
        let comparisons = Comparisons::new(findings, &choice);
        let decision = Decision::new(findings, &choice, &comparisons);
        Self { findings, choice, comparisons, decision }
    }

    pub fn metric(&self, index: usize) -> &'a Metric {
        &self.findings.metrics[index]
    }

    pub fn name(&self, arm: usize) -> &'a str {
        &self.findings.arms[arm].column.facts.name
    }

    pub fn format(&self, metric: usize) -> Format {
        Format::of(self.findings.cells().filter_map(|cell| cell.estimates[metric].value))
    }

    /// The first metric of this role that chooses between arms.
    pub fn deciding_lead(&self, role: Role) -> Option<usize> {
        self.choice.deciding(&[role]).first().copied()
    }

    pub fn against_baseline(&self, arm: usize, metric: usize) -> Option<Difference> {
        self.comparisons.difference(arm, 0, metric)
    }

    /// An arm's differences from the baseline, with their metrics, the main ones first.
    pub fn changes(&self, arm: usize) -> impl Iterator<Item = (usize, Difference)> + Clone {
        self.choice.all().filter_map(move |metric| Some((metric, self.against_baseline(arm, metric)?)))
    }
}
