//! The run folder's tables, made with polars.

use std::io::{self, Write};

use indexmap::IndexSet;
use polars_core::prelude::{Column, DataFrame};
use polars_io::prelude::{CsvWriter, SerWriter};
use serde_json::Value;
use unloop_core::Result;
use unloop_metrics::Metric;

use super::parquet::ParquetWriter;
use super::results::Results;
use crate::analysis::{Analysis, Cell, Difference, Findings, Sample};
use crate::names::plain;
use crate::store::{Folder, GENERATIONS, Record, read_lines};

/// A spreadsheet would run some texts of a CSV as formulas, so those get its mark for plain text.
fn escape_formula(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

pub fn text_column<'a>(name: &str, texts: impl IntoIterator<Item = &'a str>) -> Column {
    Column::new(escape_formula(name).into(), texts.into_iter().map(escape_formula).collect::<Vec<_>>())
}

pub fn number_column(name: &str, values: impl IntoIterator<Item = Option<f64>>) -> Column {
    Column::new(escape_formula(name).into(), values.into_iter().collect::<Vec<_>>())
}

fn frame(columns: Vec<Column>) -> io::Result<DataFrame> {
    DataFrame::new_infer_height(columns).map_err(io::Error::other)
}

pub fn write_csv(out: impl Write, columns: Vec<Column>) -> io::Result<()> {
    CsvWriter::new(out).finish(&mut frame(columns)?).map_err(io::Error::other)
}

fn names(cells: &[&Cell]) -> Vec<Column> {
    vec![
        text_column("model", cells.iter().map(|cell| cell.column.model.as_str())),
        text_column("arm", cells.iter().map(|cell| cell.column.facts.name.as_str())),
    ]
}

/// A row for each model and arm.
pub fn summary(analysis: &Analysis) -> Vec<Column> {
    let cells: Vec<&Cell> = analysis.panels.iter().flat_map(Findings::cells).collect();
    let mut columns = names(&cells);
    columns.push(Column::new(
        "n".into(),
        cells.iter().map(|cell| cell.column.samples.len() as i64).collect::<Vec<_>>(),
    ));
    for (index, metric) in analysis.metrics.iter().enumerate() {
        let estimates = || cells.iter().map(|cell| cell.estimates[index]);
        columns.push(number_column(&metric.name, estimates().map(|estimate| estimate.value)));
        for (side, suffix) in ["low", "high"].into_iter().enumerate() {
            columns.push(number_column(
                &format!("{}_{suffix}", metric.name),
                estimates().map(|estimate| Some(estimate.interval?[side])),
            ));
        }
    }
    columns
}

/// A row for each metric of each arm but the baseline.
pub fn comparisons(all: &[Results]) -> Vec<Column> {
    let mut rows = Vec::new();
    for results in all {
        let metrics = Vec::from_iter(0..results.findings.metrics.len());
        rows.extend((1..results.findings.arms.len()).flat_map(|arm| compared(results, [arm, 0], &metrics)));
    }
    differences(&rows)
}

/// A row for each main metric of each arm against each other.
pub fn pairwise(all: &[Results]) -> Vec<Column> {
    let mut rows = Vec::new();
    for results in all {
        let (arms, metrics) = (0..results.findings.arms.len(), results.choice.pairwise());
        for arm in arms.clone() {
            rows.extend(arms.clone().flat_map(|other| compared(results, [arm, other], &metrics)));
        }
    }
    differences(&rows)
}

struct Compared<'a> {
    cell: &'a Cell<'a>,
    other: &'a str,
    metric: &'a Metric,
    difference: Difference,
    was_cut: bool,
}

fn compared<'a>(results: &Results<'a>, [arm, other]: [usize; 2], metrics: &[usize]) -> Vec<Compared<'a>> {
    let Some(comparison) = results.comparisons.of(arm, other) else { return Vec::new() };
    let row = |&index: &usize| {
        let metric = results.metric(index);
        Some(Compared {
            cell: &results.findings.arms[arm],
            other: results.name(other),
            metric,
            difference: comparison.differences[index]?,
            was_cut: comparison.was_cut && metric.depends_on_length,
        })
    };
    metrics.iter().filter_map(row).collect()
}

fn differences(rows: &[Compared]) -> Vec<Column> {
    let differences = || rows.iter().map(|row| row.difference);
    let mut columns = names(&rows.iter().map(|row| row.cell).collect::<Vec<_>>());
    columns.extend([
        text_column("baseline", rows.iter().map(|row| row.other)),
        text_column("metric", rows.iter().map(|row| row.metric.name.as_str())),
        number_column("arm_value", differences().map(|difference| Some(difference.sides[0]))),
        number_column("baseline_value", differences().map(|difference| Some(difference.sides[1]))),
        number_column("difference", differences().map(|difference| difference.estimate.value)),
        number_column("low", differences().map(|difference| Some(difference.estimate.interval?[0]))),
        number_column("high", differences().map(|difference| Some(difference.estimate.interval?[1]))),
        number_column("p_corrected", differences().map(|difference| difference.p_value)),
        text_column("verdict", differences().map(|difference| difference.verdict.name())),
        Column::new("cut_to_common_length".into(), rows.iter().map(|row| row.was_cut).collect::<Vec<_>>()),
    ]);
    columns
}

/// The columns that say which generation a row is about.
fn identity<'a>(rows: impl Iterator<Item = (&'a str, &'a Record)> + Clone) -> Vec<Column> {
    let records = || rows.clone().map(|(_, record)| record);
    vec![
        Column::new("model".into(), records().map(|record| record.model.as_str()).collect::<Vec<_>>()),
        Column::new("arm".into(), rows.clone().map(|(arm, _)| arm).collect::<Vec<_>>()),
        Column::new(
            "prompt_id".into(),
            records().map(|record| record.prompt_id.as_str()).collect::<Vec<_>>(),
        ),
        Column::new("turn".into(), records().map(|record| record.turn as i64).collect::<Vec<_>>()),
        Column::new("seed".into(), records().map(|record| record.seed).collect::<Vec<_>>()),
    ]
}

/// A swept key's values, in the narrowest type that holds them all.
fn swept(name: &str, values: &[Option<&Value>]) -> Column {
    fn all<'a, T>(
        values: &[Option<&'a Value>],
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Option<Vec<Option<T>>> {
        values.iter().map(|value| value.map_or(Some(None), |value| read(value).map(Some))).collect()
    }

    if let Some(integers) = all(values, Value::as_i64) {
        Column::new(name.into(), integers)
    } else if let Some(numbers) = all(values, Value::as_f64) {
        Column::new(name.into(), numbers)
    } else if let Some(flags) = all(values, Value::as_bool) {
        Column::new(name.into(), flags)
    } else {
        Column::new(name.into(), values.iter().map(|value| value.map(plain)).collect::<Vec<_>>())
    }
}

/// A row for each generation that the report counts.
pub fn write_metrics(out: impl Write + Send, analysis: &Analysis) -> io::Result<()> {
    let cells = analysis.panels.iter().flat_map(|findings| &findings.arms);
    let rows: Vec<(&Cell, &Sample)> =
        cells.clone().flat_map(|cell| cell.column.samples.iter().map(move |sample| (cell, sample))).collect();
    let mut columns =
        identity(rows.iter().map(|(cell, sample)| (cell.column.facts.name.as_str(), &*sample.record)));
    columns.push(Column::new(
        "group".into(),
        rows.iter().map(|(_, sample)| sample.record.group.as_deref()).collect::<Vec<_>>(),
    ));
    columns.push(Column::new(
        "finish".into(),
        rows.iter()
            .map(|(_, sample)| sample.is_generated().then(|| sample.record.generation.finish.name()))
            .collect::<Vec<_>>(),
    ));
    for (index, metric) in analysis.metrics.iter().enumerate().filter(|(_, metric)| metric.is_per_text()) {
        let mut values = Vec::new();
        for findings in &analysis.panels {
            for cell in &findings.arms {
                values.extend(
                    cell.column.samples.iter().map(|sample| findings.value(cell, sample.unit, index)),
                );
            }
        }
        columns.push(Column::new(metric.name.as_str().into(), values));
    }
    for key in cells.flat_map(|cell| cell.column.facts.sweep.keys()).collect::<IndexSet<_>>() {
        let name = if columns.iter().any(|column| column.name() == key.as_str()) {
            format!("sweep_{key}")
        } else {
            key.clone()
        };
        columns.push(swept(
            &name,
            &rows.iter().map(|(cell, _)| cell.column.facts.sweep.get(key)).collect::<Vec<_>>(),
        ));
    }
    let frame = frame(columns)?;
    let mut writer = ParquetWriter::new(out, &frame).map_err(io::Error::other)?;
    writer.write(&frame).and_then(|()| writer.finish()).map_err(io::Error::other)
}

/// A row for each draw, written a batch at a time.
pub fn write_trace(folder: &Folder) -> Result<()> {
    const GENERATIONS_AT_ONCE: usize = 500;
    let table = |records: &[Record]| {
        let draws = || {
            records.iter().flat_map(|record| {
                (0..).zip(&record.generation.trace).map(move |(number, draw)| (record, number, draw))
            })
        };
        let mut columns = identity(draws().map(|(record, ..)| (record.arm.as_str(), record)));
        columns.extend([
            Column::new("draw".into(), draws().map(|(_, number, _)| number).collect::<Vec<i64>>()),
            Column::new(
                "position".into(),
                draws().map(|(.., draw)| draw.position as i64).collect::<Vec<_>>(),
            ),
            Column::new("token".into(), draws().map(|(.., draw)| i64::from(draw.token)).collect::<Vec<_>>()),
            Column::new(
                "log_probability".into(),
                draws().map(|(.., draw)| draw.log_probability).collect::<Vec<_>>(),
            ),
            Column::new("entropy".into(), draws().map(|(.., draw)| draw.entropy).collect::<Vec<_>>()),
            Column::new("kept".into(), draws().map(|(.., draw)| draw.kept).collect::<Vec<_>>()),
        ]);
        frame(columns)
    };
    folder.replace("trace.parquet", |out| {
        let mut writer = ParquetWriter::new(out, &table(&[])?).map_err(io::Error::other)?;
        let mut flush = |records: &mut Vec<Record>| {
            writer.write(&table(&std::mem::take(records))?).map_err(io::Error::other)
        };
        let mut records = Vec::new();
        let read = read_lines(&folder.path.join(GENERATIONS), |_, _, record: Option<Record>| {
            records.extend(record);
            if records.len() < GENERATIONS_AT_ONCE {
                Ok(())
            } else {
                flush(&mut records).map_err(|error| unloop_core::failure!("{error}"))
            }
        });
        read.map_err(io::Error::other)?;
        flush(&mut records)?;
        writer.finish().map_err(io::Error::other)
    })
}
