//! Any supported file as rows.

use std::path::Path;

use serde_json::Value;
use unloop_core::{Result, decode_text, mistake, read_bytes, read_up_to, require};

use super::{Row, delimited, parquet, workbook};

/// For a file, and again for what it unpacks to.
pub const FILE_LIMIT: u64 = 1 << 30;

/// Reads a file by its extension. A spreadsheet's header is the first row with one of `columns`, and
/// bare strings or lines go in the first of them.
pub fn read_rows(path: &Path, columns: &[&str]) -> Result<Vec<Row>> {
    let bytes = read_bytes(path, FILE_LIMIT)?;
    let rows = parse(path, bytes, columns).map_err(|error| error.within(path.display()))?;
    require!(!rows.is_empty(), "{}: it has no rows", path.display());
    Ok(rows)
}

fn parse(path: &Path, bytes: Vec<u8>, columns: &[&str]) -> Result<Vec<Row>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let text = || decode_text(&bytes).map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
    let unpacked = |bytes| parse(&path.with_extension(""), bytes, columns);
    match extension.as_str() {
        "gz" => unpacked(read_up_to(flate2::read::MultiGzDecoder::new(&bytes[..]), FILE_LIMIT)?),
        "zst" | "zstd" => {
            let stream =
                zstd::Decoder::new(&bytes[..]).map_err(|error| mistake!("cannot read it").because(error))?;
            unpacked(read_up_to(stream, FILE_LIMIT)?)
        }
        "jsonl" | "ndjson" | "json" => json(&text()?, columns[0]),
        "csv" => delimited::rows(&text()?, b',', columns),
        "tsv" | "tab" => delimited::rows(&text()?, b'\t', columns),
        "txt" | "text" => lines(&text()?, columns[0]),
        "parquet" => parquet::rows(bytes),
        "xlsx" | "xlsm" | "xls" | "ods" => workbook::rows(bytes, columns),
        // A pipe has no name to go by.
        "" => match text()? {
            text if opens_as_json(&text) => json(&text, columns[0]),
            text if delimited::opens_with_header(&text, columns) => delimited::rows(&text, b',', columns),
            text => lines(&text, columns[0]),
        },
        other => Err(mistake!(
            "a .{other} file cannot be read; use .jsonl, .json, .csv, .tsv, .xlsx, .parquet or .txt, packed as .gz or .zst if you like"
        )),
    }
}

fn opens_as_json(text: &str) -> bool {
    let mut marks = text.chars().filter(|character| !character.is_whitespace());
    matches!([marks.next(), marks.next()], [Some('{' | '['), Some('"' | '{')])
}

fn lines(text: &str, column: &str) -> Result<Vec<Row>> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(number, line)| Row::new(number, [(column.to_owned(), line.into())])).collect()
}

/// One value after another, or one list of them.
fn json(text: &str, bare_column: &str) -> Result<Vec<Row>> {
    let row = |line: usize, value: Value| match value {
        Value::Object(cells) => Row::new(line, cells),
        Value::String(_) => Row::new(line, [(bare_column.to_owned(), value)]),
        other => Err(mistake!("line {line}: a row must be an object or a string, not {other:.40}")),
    };
    let mut rows = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    while let Some(value) = values.next() {
        let offset = values.byte_offset();
        line += text[counted..offset].matches('\n').count();
        counted = offset;
        match value.map_err(|error| mistake!("this is not valid JSON").because(error))? {
            Value::Array(items) if rows.is_empty() && text[counted..].trim().is_empty() => {
                return (1..).zip(items).map(|(number, item)| row(number, item)).collect();
            }
            value => rows.push(row(line, value)?),
        }
    }
    Ok(rows)
}
