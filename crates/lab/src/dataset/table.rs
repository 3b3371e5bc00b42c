//! Any supported file as rows of named cells. Nothing is trimmed or retyped.

use std::fs::File;
use std::path::Path;

use polars::prelude::{AnyValue, ParquetReader, SerReader};
use serde_json::{Map, Value};
use unloop_core::{Result, mistake, read_text, require};

use super::delimited;

const FILE_LIMIT: u64 = 1 << 30;

pub struct Row {
    /// Where the row is, for messages: its line in a text file, or else its number.
    pub line: usize,
    /// By column name, in lower case.
    pub cells: Map<String, Value>,
    /// Whether it comes from a spreadsheet, which can only write a list as text.
    pub is_flat: bool,
}

impl Row {
    pub(super) fn new(line: usize, cells: impl IntoIterator<Item = (String, Value)>) -> Result<Self> {
        let mut row = Self { line, cells: Map::new(), is_flat: false };
        for (name, value) in cells {
            let name = name.trim().to_lowercase();
            require!(
                row.cells.insert(name.clone(), value).is_none(),
                "line {line}: two columns are called `{name}`; rename one"
            );
        }
        Ok(row)
    }

    pub fn get(&self, column: &str) -> Option<&Value> {
        self.cells.get(&column.to_lowercase()).filter(|value| !value.is_null())
    }

    /// A cell that must be there, and must be text.
    pub fn text(&self, column: &str) -> Result<&str> {
        match self.get(column) {
            Some(Value::String(text)) => Ok(text),
            Some(other) => Err(mistake!(
                "line {}: `{column}` is {other}, which is not text; put it in quotes",
                self.line
            )),
            None => {
                let present: Vec<&str> =
                    self.cells.keys().map(String::as_str).filter(|name| self.get(name).is_some()).collect();
                Err(mistake!("line {}: there is no `{column}`, only: {}", self.line, present.join(", ")))
            }
        }
    }

    /// A cell of any type. Blank is absent.
    pub fn value(&self, column: &str) -> Option<Value> {
        let value = self.get(column)?;
        let list = value
            .as_str()
            .filter(|_| self.is_flat)
            .and_then(|text| text.parse().ok())
            .filter(Value::is_array);
        let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
        (!is_blank).then(|| list.unwrap_or(value.clone()))
    }

    /// A cell that names something, and so may be a number. Blank is absent.
    pub fn label(&self, column: &str) -> Option<String> {
        self.get(column).map(|value| crate::plain(value).trim().to_owned()).filter(|label| !label.is_empty())
    }
}

/// Reads a file by its extension. A spreadsheet's header is the first row with one of `columns`, and
/// bare strings or lines go in the first of them.
pub fn read_rows(path: &Path, columns: &[&str]) -> Result<Vec<Row>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let text = || read_text(path, FILE_LIMIT).map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
    let rows = match extension.as_str() {
        "jsonl" | "ndjson" | "json" => json(&text()?, columns[0]),
        "csv" => delimited::rows(&text()?, b',', columns),
        "tsv" | "tab" => delimited::rows(&text()?, b'\t', columns),
        "txt" | "text" | "" => {
            let text = text()?;
            let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
            lines.map(|(number, line)| Row::new(number, [(columns[0].to_owned(), line.into())])).collect()
        }
        "parquet" => parquet(path),
        other => {
            Err(mistake!("a .{other} file cannot be read; use .jsonl, .json, .csv, .tsv, .parquet or .txt"))
        }
    };
    let rows = rows.and_then(|rows| if rows.is_empty() { Err(mistake!("it has no rows")) } else { Ok(rows) });
    rows.map_err(|error| error.within(path.display()))
}

/// One value after another, or one list of them.
fn json(text: &str, bare_column: &str) -> Result<Vec<Row>> {
    let row = |line: usize, value: Value| match value {
        Value::Object(cells) => Row::new(line, cells),
        Value::String(_) => Row::new(line, [(bare_column.to_owned(), value)]),
        other => Err(mistake!("line {line}: a row must be an object or a string, not {other:.40}")),
    };
    let (mut rows, mut line, mut counted) = (Vec::new(), 1, 0);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    while let Some(value) = values.next() {
        line += text[std::mem::replace(&mut counted, values.byte_offset())..counted].matches('\n').count();
        match value.map_err(|error| mistake!("this is not valid JSON: {error}"))? {
            Value::Array(items) if rows.is_empty() && text[counted..].trim().is_empty() => {
                return (1..).zip(items).map(|(number, item)| row(number, item)).collect();
            }
            value => rows.push(row(line, value)?),
        }
    }
    Ok(rows)
}

fn parquet(path: &Path) -> Result<Vec<Row>> {
    let file = File::open(path).map_err(|error| mistake!("cannot read it: {error}"))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    require!(size <= FILE_LIMIT, "it has {} MB, over the limit of {} MB", size >> 20, FILE_LIMIT >> 20);
    let unreadable = |error| mistake!("this is not valid Parquet: {error}");
    let frame = ParquetReader::new(file).finish().map_err(unreadable)?;
    let mut columns: Vec<_> = frame
        .columns()
        .iter()
        .map(|column| (column.name().to_string(), column.as_materialized_series().rechunk()))
        .collect();
    columns.retain(|(name, _)| !name.starts_with("__index_level_"));
    let row = |index: usize| {
        let cells = columns
            .iter()
            .map(|(name, column)| Ok((name.clone(), to_json(column.get(index).map_err(unreadable)?))));
        Row::new(index + 1, cells.collect::<Result<Vec<_>>>()?)
    };
    (0..frame.height()).map(row).collect()
}

fn to_json(value: AnyValue) -> Value {
    match value.into_static() {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(flag) => flag.into(),
        AnyValue::List(items) => items.rechunk().iter().map(to_json).collect(),
        AnyValue::StructOwned(parts) => parts
            .1
            .iter()
            .map(|field| field.name().to_string())
            .zip(parts.0.iter().cloned().map(to_json))
            .collect(),
        number if number.is_integer() => number.extract::<i64>().into(),
        number if number.is_float() => number.extract::<f64>().into(),
        other => other.str_value().into(),
    }
}
