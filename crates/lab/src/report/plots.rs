//! What each plot shows.

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde_json::Value;
use unloop_metrics::{Goal, Role, repeated};

use super::chart::{Chart, Point, Quantity, Series};
use super::format::capitalised;
use super::look::Look;
use super::results::Results;
use crate::analysis::{Cell, Estimate, Sample};
use crate::names::plain;

/// The points of each curve of repetition along the text.
const BINS: usize = 16;

/// The plots of one model. Those that would be empty are left out.
pub fn charts(results: &Results) -> Vec<Chart> {
    let lead = |role| results.choice.lead(role);
    let mut charts = Vec::new();
    if let Some(repetition) = lead(Role::Repetition) {
        charts.push(rows(results, "repetition", repetition));
        let mut harms: IndexSet<usize> = lead(Role::Answers).into_iter().collect();
        harms.extend(results.choice.all().filter(|&metric| results.metric(metric).role == Role::Damage));
        if harms.is_empty() {
            harms.extend(results.deciding_lead(Role::SideEffect));
        }
        for harm in harms {
            charts.push(tradeoff(
                results,
                format!("tradeoff-{}", results.metric(harm).name),
                [repetition, harm],
            ));
        }
    }
    if let Some((answers, compute)) = lead(Role::Answers).zip(lead(Role::Compute).or(lead(Role::Cost))) {
        charts.push(tradeoff(results, "accuracy".to_owned(), [compute, answers]));
    }
    charts.extend(lead(Role::Cost).map(|cost| rows(results, "cost", cost)));
    if let Some(repetition) = lead(Role::Repetition) {
        charts.push(along(results, repetition));
        let keys: IndexSet<&String> =
            results.findings.arms.iter().flat_map(|cell| cell.column.facts.sweep.keys()).collect();
        charts.extend(keys.into_iter().map(|key| sweep(results, key, repetition)));
    }
    let mut names = IndexSet::new();
    for chart in &mut charts {
        chart.series.retain(|series| !series.points.is_empty());
        chart.name = chart.name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        // Two names may differ only in what a file's name cannot have.
        while !names.insert(chart.name.to_lowercase()) {
            chart.name.push('_');
        }
    }
    charts.retain(|chart| !chart.series.is_empty());
    charts
}

fn exactly(value: f64) -> Estimate {
    Estimate { value: Some(value), interval: None }
}

fn quantity(results: &Results, metric: usize) -> Quantity {
    let metric = results.metric(metric);
    Quantity { name: metric.name.clone(), title: capitalised(&metric.title), categories: Vec::new() }
}

fn titled(title: &str) -> Quantity {
    Quantity { name: title.to_owned(), title: title.to_owned(), categories: Vec::new() }
}

fn point(results: &Results, cell: &Cell, estimates: [Estimate; 2]) -> Option<Point> {
    let [x, y] = estimates.map(|estimate| estimate.value.filter(|value| value.is_finite()));
    Some(Point {
        arm: cell.column.facts.name.clone(),
        look: Look::of(results.findings.panel, cell.column),
        values: [x?, y?],
        intervals: estimates.map(|estimate| estimate.interval),
        note: String::new(),
    })
}

fn is_baseline(results: &Results, cell: &Cell) -> bool {
    cell.column.place == results.findings.arms[0].column.place
}

fn label(results: &Results, cell: &Cell) -> String {
    let name = &cell.column.facts.name;
    if is_baseline(results, cell) && name != "baseline" { format!("{name} (baseline)") } else { name.clone() }
}

/// One metric, with a row for each arm.
fn rows(results: &Results, name: &str, metric: usize) -> Chart {
    let cells = results.findings.cells().filter(|cell| cell.estimates[metric].value.is_some());
    let series = |(row, cell): (usize, &Cell)| Series {
        label: label(results, cell),
        points: Vec::from_iter(point(results, cell, [cell.estimates[metric], exactly(row as f64)])),
    };
    Chart {
        name: name.to_owned(),
        title: capitalised(name),
        caption: "",
        x: quantity(results, metric),
        y: None,
        series: cells.enumerate().map(series).collect(),
        frontier: Vec::new(),
        sort_by: results.metric(metric).name.clone(),
    }
}

/// The arms that sweep `key`, as a curve for each setting of the other keys, in the order of its values.
/// Keys that move together with it share a curve.
fn curves<'a>(cells: &[&'a Cell<'a>], key: &str) -> IndexMap<String, Vec<&'a Cell<'a>>> {
    let setting = |cell: &Cell| {
        let facts = &cell.column.facts;
        let others = facts.sweep.iter().filter(|(other, _)| *other != key);
        others.fold(facts.family.clone(), |label, (other, value)| format!("{label} {other}={}", plain(value)))
    };
    let mut curves: IndexMap<String, Vec<&Cell>> = IndexMap::new();
    for &cell in cells {
        let family = &cell.column.facts.family;
        let same_family = || cells.iter().filter(|other| other.column.facts.family == *family);
        let is_linked =
            same_family().map(|other| setting(other)).collect::<IndexSet<_>>().len() == same_family().count();
        curves.entry(if is_linked { family.clone() } else { setting(cell) }).or_default().push(cell);
    }
    let place = |cell: &Cell| cell.column.facts.sweep[key].as_f64().unwrap_or(cell.column.place as f64);
    for curve in curves.values_mut() {
        curve.sort_by(|a, b| place(a).total_cmp(&place(b)));
    }
    curves
}

/// The points that no other beats on both axes. Less is better, unless an axis's goal is `Higher`.
fn pareto_frontier(mut points: Vec<(f64, f64)>, goals: [Goal; 2]) -> Vec<(f64, f64)> {
    let [x_sign, y_sign]: [f64; 2] = goals.map(|goal| if goal == Goal::Higher { -1.0 } else { 1.0 });
    points.sort_by(|a, b| {
        (x_sign * a.0).total_cmp(&(x_sign * b.0)).then((y_sign * a.1).total_cmp(&(y_sign * b.1)))
    });
    points.dedup_by(|later, kept| y_sign * later.1 >= y_sign * kept.1);
    points
}

/// One metric against another. A sweep is a curve along its first key.
fn tradeoff(results: &Results, name: String, metrics: [usize; 2]) -> Chart {
    let point_of = |cell: &Cell| point(results, cell, metrics.map(|metric| cell.estimates[metric]));
    let mut series = Vec::new();
    let mut by_key: IndexMap<&String, Vec<&Cell>> = IndexMap::new();
    for cell in results.findings.cells() {
        let first_key = cell.column.facts.sweep.keys().next();
        if let Some(key) = first_key {
            by_key.entry(key).or_default().push(cell);
        }
        if first_key.is_none() || is_baseline(results, cell) {
            series.push(Series { label: label(results, cell), points: Vec::from_iter(point_of(cell)) });
        }
    }
    for (key, cells) in by_key {
        for (label, curve) in curves(&cells, key) {
            let noted = |(index, cell): (usize, &&Cell)| {
                let is_end = index == 0 || index + 1 == curve.len();
                let note = if is_end {
                    format!("{key}={}", plain(&cell.column.facts.sweep[key]))
                } else {
                    String::new()
                };
                Some(Point { note, ..point_of(cell)? })
            };
            series.push(Series { label, points: curve.iter().enumerate().filter_map(noted).collect() });
        }
    }

    let arms: Vec<(f64, f64)> =
        results.findings.arms.iter().filter_map(point_of).map(|point| point.values.into()).collect();
    let frontier = pareto_frontier(arms, metrics.map(|metric| results.metric(metric).goal));
    let [x, y] = metrics.map(|metric| quantity(results, metric));
    Chart {
        name,
        title: format!("{} against {}", y.title, results.metric(metrics[0]).title),
        caption: "No arm beats those on the dashed line on both counts.",
        sort_by: y.name.clone(),
        x,
        y: Some(y),
        series,
        frontier,
    }
}

/// The share of 4-grams that are repeats, by where in the text they end.
fn along(results: &Results, repetition: usize) -> Chart {
    let samples = results.findings.cells().flat_map(|cell| &cell.column.samples);
    let longest = samples.map(|sample| sample.len).max().unwrap_or(0);
    let bin_width = longest.div_ceil(BINS).max(1);
    let count = |mut counts: [[f64; 2]; BINS], sample: &Sample| {
        for (last, flag) in (3..).zip(repeated(&sample.record.generation.tokens[..sample.len], 4)) {
            let [repeats, all] = &mut counts[last / bin_width];
            *repeats += f64::from(flag);
            *all += 1.0;
        }
        counts
    };
    let line = |cell: &Cell| {
        let parts: Vec<_> = cell.column.samples.par_iter().fold(Default::default, count).collect();
        let point = |index: usize| {
            let [repeats, all] = [0, 1].map(|which| parts.iter().map(|part| part[index][which]).sum::<f64>());
            point(results, cell, [((index + 1) * bin_width).min(longest) as f64, repeats / all].map(exactly))
        };
        Series { label: label(results, cell), points: (0..BINS).filter_map(point).collect() }
    };
    Chart {
        name: "along".to_owned(),
        title: "Repetition along the text".to_owned(),
        caption: "",
        x: titled("Tokens written"),
        y: Some(titled("Repeated 4-grams")),
        series: results.findings.cells().map(line).collect(),
        frontier: Vec::new(),
        sort_by: results.metric(repetition).name.clone(),
    }
}

/// Repetition against the values of one swept key.
fn sweep(results: &Results, key: &str, repetition: usize) -> Chart {
    let mut cells: Vec<&Cell> =
        results.findings.arms.iter().filter(|cell| cell.column.facts.sweep.contains_key(key)).collect();
    cells.sort_by_key(|cell| cell.column.place);
    let values = || cells.iter().map(|cell| &cell.column.facts.sweep[key]);
    let is_numeric = values().all(Value::is_number);
    let categories: IndexSet<String> = values().filter(|_| !is_numeric).map(plain).collect();
    let point = |cell: &&Cell| {
        let value = &cell.column.facts.sweep[key];
        let x = categories.get_index_of(&plain(value)).map_or(value.as_f64(), |place| Some(place as f64))?;
        point(results, cell, [exactly(x), cell.estimates[repetition]])
    };
    let series = |(label, curve): (String, Vec<&Cell>)| Series {
        label,
        points: curve.iter().filter_map(point).collect(),
    };
    Chart {
        name: format!("sweep-{key}"),
        title: format!("Repetition by {key}"),
        caption: "",
        series: curves(&cells, key).into_iter().map(series).collect(),
        x: Quantity { categories: categories.iter().cloned().collect(), ..titled(key) },
        y: Some(quantity(results, repetition)),
        frontier: Vec::new(),
        sort_by: results.metric(repetition).name.clone(),
    }
}
