//! CSV and TSV as spreadsheets save them.

use csv::{Reader, ReaderBuilder, StringRecord};
use serde_json::Value;
use unloop_core::{Error, Result, mistake, require};

use super::Row;

/// How far down a header may be, below titles and notes.
pub const HEADER_WITHIN: usize = 30;

const DELIMITERS: [u8; 4] = *b",;\t|";

fn reader(text: &str, delimiter: u8, has_quoting: bool) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .quoting(has_quoting)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

pub fn names_column(cell: &str, columns: &[&str]) -> bool {
    columns.iter().any(|name| cell.trim().eq_ignore_ascii_case(name))
}

pub fn no_header(columns: &[&str]) -> Error {
    mistake!("no header row names a column `{}`; add one", columns.join("` or `"))
}

/// Whether the first line is nothing but names, and one of them is of `columns`.
pub fn opens_with_header(text: &str, columns: &[&str]) -> bool {
    let cells = || {
        text.lines()
            .take(1)
            .flat_map(|line| line.split(DELIMITERS.map(char::from)))
            .map(|cell| cell.trim_matches('"'))
    };
    cells().any(|cell| names_column(cell, columns)) && cells().all(|cell| !cell.trim().contains(' '))
}

fn start(record: &StringRecord) -> usize {
    record.position().map_or(0, |position| position.byte() as usize)
}

/// `usual` is the delimiter that the file's extension suggests. The header has the last word.
pub fn rows(text: &str, usual: u8, columns: &[&str]) -> Result<Vec<Row>> {
    let is_header = |record: &StringRecord| record.iter().any(|cell| names_column(cell, columns));
    let header_for = |delimiter: u8| {
        Some((
            reader(text, delimiter, true).records().take(HEADER_WITHIN).flatten().find(is_header)?,
            delimiter,
        ))
    };
    let found =
        [usual].into_iter().chain(DELIMITERS).filter_map(header_for).min_by_key(|(header, _)| start(header));
    let (header, delimiter) = found.ok_or_else(|| no_header(columns))?;

    // Spreadsheets quote the cells of a TSV, but most programs write its quotation marks as they are.
    let has_tab_in_each = |lines: &str| {
        let mut lines = lines.lines().filter(|line| !line.trim().is_empty());
        delimiter == b'\t' && header.len() > 1 && lines.all(|line| line.split('\t').count() == header.len())
    };
    let raw = |record: &StringRecord| text[start(record)..].trim_start_matches('\n');
    let has_stray_marks = || {
        reader(text, delimiter, true)
            .records()
            .flatten()
            .any(|record| quoted_cells(raw(&record), &record).is_none())
    };
    let has_quoting = !(has_tab_in_each(raw(&header)) && has_stray_marks());

    let mut rows = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    for record in reader(text, delimiter, has_quoting).records() {
        let record = record.map_err(|error| mistake!("{error}"))?;
        if start(&record) <= start(&header) || record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let raw = raw(&record);
        let offset = text.len() - raw.len();
        line += text[counted..offset].matches('\n').count();
        counted = offset;
        let remedy = "quote the whole cell, and double the marks inside it";
        let quoted = if has_quoting { quoted_cells(raw, &record) } else { Some(vec![false; record.len()]) };
        let quoted = quoted
            .ok_or_else(|| mistake!("line {line}: a cell's quotation marks do not pair up; {remedy}"))?;
        let line_ends = record.as_slice().matches('\n').count();
        require!(
            line_ends == 0
                || !has_tab_in_each(&raw.split_inclusive('\n').take(line_ends + 1).collect::<String>()),
            "line {line}: a quotation mark would join {} rows into one; {remedy}",
            line_ends + 1
        );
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
