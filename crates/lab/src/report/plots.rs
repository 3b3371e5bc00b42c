//! What each plot shows.

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use unloop_metrics::repeated;

use super::chart::{Chart, Point, Series, Style};
use crate::analysis::{Analysis, Cell, Estimate, Findings, Sample};
use crate::names::plain;

const REPETITION: &str = "seq_rep_4";
const STRETCHES: usize = 16;

struct Plotter<'a> {
    analysis: &'a Analysis<'a>,
    findings: &'a Findings<'a>,
}

/// The plots of one model. Those that would be empty are left out.
pub fn charts(analysis: &Analysis, findings: &Findings) -> Vec<Chart> {
    let plotter = Plotter { analysis, findings };
    let mut charts = vec![
        plotter.rows("repetition", "Repetition", REPETITION),
        plotter.tradeoff("judge_shock"),
        plotter.tradeoff("judge_nll"),
        Some(plotter.along()),
        plotter.rows("cost", "Cost", "draws_per_token"),
    ];
    let keys: IndexSet<&String> =
        findings.arms.iter().flat_map(|cell| cell.column.facts.sweep.keys()).collect();
    charts.extend(keys.into_iter().map(|key| plotter.sweep(key)));
    charts
        .into_iter()
        .flatten()
        .filter(|chart| chart.series.iter().any(|series| !series.points.is_empty()))
        .collect()
}

fn exactly(value: f64) -> Estimate {
    Estimate { value: Some(value), interval: None }
}

impl Plotter<'_> {
    /// The arms of one sweep share a colour, and the human has none.
    fn series(&self, cell: &Cell, points: impl IntoIterator<Item = Option<Point>>) -> Series {
        let families: IndexSet<&String> =
            self.findings.arms.iter().map(|cell| &cell.column.facts.family).collect();
        let colour = families.get_index_of(&cell.column.facts.family);
        Series {
            label: cell.column.facts.name.clone(),
            colour,
            points: points.into_iter().flatten().collect(),
        }
    }

    fn rows(&self, name: &str, title: &str, metric: &str) -> Option<Chart> {
        let index = self.analysis.metric(metric)?;
        let cells = self.findings.cells().filter(|cell| cell.estimates[index].value.is_some());
        let series = cells
            .enumerate()
            .map(|(row, cell)| self.series(cell, [Point::new(cell.estimates[index], exactly(row as f64))]));
        Some(Chart::new(name, title, [metric, "row"], Style::Rows, series.collect()))
    }

    fn tradeoff(&self, judged: &str) -> Option<Chart> {
        let (x, y) = (self.analysis.metric(REPETITION)?, self.analysis.metric(judged)?);
        let series: Vec<Series> = self
            .findings
            .cells()
            .map(|cell| self.series(cell, [Point::new(cell.estimates[x], cell.estimates[y])]))
            .collect();
        // The frontier joins the arms that no other beats on both counts.
        let mut arms: Vec<(f64, f64)> = series
            .iter()
            .filter(|series| series.colour.is_some())
            .flat_map(|series| &series.points)
            .map(|point| (point.x, point.y))
            .collect();
        arms.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        arms.dedup_by(|later, kept| later.1 >= kept.1);
        let title = format!("Repetition against {judged}");
        Some(Chart::new(
            &format!("tradeoff-{judged}"),
            &title,
            [REPETITION, judged],
            Style::Points { frontier: arms },
            series,
        ))
    }

    fn along(&self) -> Chart {
        let longest = self
            .findings
            .cells()
            .flat_map(|cell| &cell.column.samples)
            .map(|sample| sample.len)
            .max()
            .unwrap_or(0);
        let stretch = longest.div_ceil(STRETCHES).max(1);
        let line = |cell: &Cell| {
            let count = |mut counts: [[f64; 2]; STRETCHES], sample: &Sample| {
                for (last, flag) in (3..).zip(repeated(&sample.record.generation.tokens[..sample.len], 4)) {
                    let [repeats, all] = &mut counts[last / stretch];
                    (*repeats, *all) = (*repeats + f64::from(flag), *all + 1.0);
                }
                counts
            };
            let parts: Vec<_> = cell.column.samples.par_iter().fold(Default::default, count).collect();
            let point = |index: usize| {
                let [repeats, all] =
                    [0, 1].map(|which| parts.iter().map(|part| part[index][which]).sum::<f64>());
                Point::new(exactly(((index + 1) * stretch).min(longest) as f64), exactly(repeats / all))
            };
            self.series(cell, (0..STRETCHES).map(point))
        };
        let axes = ["tokens written", "share of 4-grams that are repeats"];
        Chart::new(
            "along",
            "Repetition along the text",
            axes,
            Style::Lines { categories: Vec::new() },
            self.findings.cells().map(line).collect(),
        )
    }

    /// A curve for each setting of the other keys. Keys that move together with this one share a curve.
    fn sweep(&self, key: &str) -> Option<Chart> {
        let index = self.analysis.metric(REPETITION)?;
        let cells: Vec<&Cell> =
            self.findings.arms.iter().filter(|cell| cell.column.facts.sweep.contains_key(key)).collect();

        let values = || cells.iter().map(|cell| &cell.column.facts.sweep[key]);
        let is_numeric = values().all(serde_json::Value::is_number);
        let categories: IndexSet<String> = values().filter(|_| !is_numeric).map(plain).collect();

        let label = |cell: &Cell| {
            let facts = &cell.column.facts;
            let others = facts.sweep.iter().filter(|(other, _)| *other != key);
            others.fold(facts.family.clone(), |label, (other, value)| {
                format!("{label} {other}={}", plain(value))
            })
        };
        let mut curves: IndexMap<String, Series> = IndexMap::new();
        for (&cell, value) in cells.iter().zip(values()) {
            let kin = || cells.iter().filter(|other| other.column.facts.family == cell.column.facts.family);
            let is_linked = kin().map(|other| label(other)).collect::<IndexSet<_>>().len() == kin().count();
            let label = if is_linked { cell.column.facts.family.clone() } else { label(cell) };
            let x = categories.get_index_of(&plain(value)).map_or(value.as_f64(), |place| Some(place as f64));
            let colour = Some(curves.len());
            curves
                .entry(label.clone())
                .or_insert(Series { label, colour, points: Vec::new() })
                .points
                .extend(Point::new(exactly(x?), cell.estimates[index]));
        }
        for curve in curves.values_mut() {
            curve.points.sort_by(|a, b| a.x.total_cmp(&b.x));
        }
        let style = Style::Lines { categories: categories.into_iter().collect() };
        Some(Chart::new(
            &format!("sweep-{key}"),
            &format!("Repetition by {key}"),
            [key, REPETITION],
            style,
            curves.into_values().collect(),
        ))
    }
}
