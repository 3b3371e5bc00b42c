//! CSV and TSV as spreadsheets save them.

use csv::{Reader, ReaderBuilder, StringRecord};
use serde_json::Value;
use unloop_core::{Result, mistake, require};

use super::table::Row;

/// How far down a header may be, below titles and notes.
const HEADER_WITHIN: usize = 30;

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn start(record: &StringRecord) -> usize {
    record.position().map_or(0, |position| position.byte() as usize)
}

/// `usual` is the delimiter that the file's extension suggests. The header has the last word.
pub fn rows(text: &str, usual: u8, columns: &[&str]) -> Result<Vec<Row>> {
    let is_header = |record: &StringRecord| {
        record.iter().any(|cell| columns.iter().any(|name| cell.trim().eq_ignore_ascii_case(name)))
    };
    let header_for = |delimiter: u8| {
        Some((reader(text, delimiter).records().take(HEADER_WITHIN).flatten().find(is_header)?, delimiter))
    };
    let found = [usual, b',', b';', b'\t', b'|']
        .into_iter()
        .filter_map(header_for)
        .min_by_key(|(header, _)| start(header));
    let (header, delimiter) = found
        .ok_or_else(|| mistake!("no header row names a column `{}`; add one", columns.join("` or `")))?;

    let (mut rows, mut line, mut counted) = (Vec::new(), 1, 0);
    for record in reader(text, delimiter).records() {
        let record = record.map_err(|error| mistake!("{error}"))?;
        if start(&record) <= start(&header) || record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let raw = text[start(&record)..].trim_start_matches('\n');
        line += text[std::mem::replace(&mut counted, text.len() - raw.len())..counted].matches('\n').count();
        let remedy = "quote the whole cell, and double the marks inside it";
        let quoted = quoted_cells(raw, &record)
            .ok_or_else(|| mistake!("line {line}: a cell's quotation marks do not pair up; {remedy}"))?;
        // Under a header such as `id, prompt`, nobody can tell whether a space is part of the text.
        let is_spaced = |((name, cell), is_quoted): ((&str, &str), bool)| {
            name.starts_with(' ') && cell.starts_with(' ') && !is_quoted
        };
        require!(
            !header.iter().zip(&record).zip(quoted).any(is_spaced),
            "line {line}: a space follows {:?}; remove it, or quote the cell to keep it",
            char::from(delimiter)
        );
        require!(record != header, "line {line}: the header comes again; remove it");
        let name = |index: usize| header.get(index).filter(|name| !name.trim().is_empty());
        let named_width = (0..header.len()).rfind(|&index| name(index).is_some()).map_or(0, |last| last + 1);
        require!(
            record.iter().skip(named_width).all(|cell| cell.trim().is_empty()),
            "line {line} has more cells than the header; put quotes round any cell that holds {:?}",
            char::from(delimiter)
        );
        let cells = record
            .iter()
            .enumerate()
            .filter_map(|(index, cell)| Some((name(index)?.to_owned(), Value::from(cell))));
        rows.push(Row { is_flat: true, ..Row::new(line, cells)? });
    }
    Ok(rows)
}

/// Which cells were in quotation marks, unless some were stray. The parser accepts those by dropping
/// them, or by swallowing the rows that follow.
fn quoted_cells(mut raw: &str, record: &StringRecord) -> Option<Vec<bool>> {
    let check = |cell: &str| {
        let is_quoted = raw.starts_with('"');
        let written = if is_quoted { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.to_owned() };
        raw = raw.strip_prefix(&written)?.get(1..).unwrap_or("");
        Some(is_quoted)
    };
    record.iter().map(check).collect()
}
