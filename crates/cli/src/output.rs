//! Messages and tables that are safe to print on a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

/// Writes a line to standard error. If nobody is reading there, the work goes on all the same.
pub fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text for a terminal, with the characters that would command it made visible.
pub fn printable(text: &str) -> String {
    let show = |character: char| match character {
        '\n' | '\t' => character,
        '\0'..' ' => char::from_u32(0x2400 + u32::from(character)).unwrap_or('?'),
        control if control.is_control() => char::REPLACEMENT_CHARACTER,
        other => other,
    };
    text.chars().map(show).collect()
}

/// As [`table`], under a row of headings.
pub fn table_with_header<'a>(
    out: &mut impl Write,
    left: usize,
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let header: Vec<String> = header.into_iter().map(str::to_owned).collect();
    table(out, left, [header].into_iter().chain(rows))
}

/// Rows in aligned columns. The first `left` columns are aligned left, and the rest right.
pub fn table(
    out: &mut impl Write,
    left: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let rows: Vec<Vec<String>> = rows
        .into_iter()
        .map(|row| row.iter().map(|cell| printable(cell).replace('\n', "␊")).collect())
        .collect();
    let columns = rows.first().map_or(0, Vec::len);
    let widths: Vec<usize> =
        (0..columns).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
    for row in &rows {
        let pad = |(column, cell): (usize, &String)| {
            let space = " ".repeat(widths[column] - cell.width());
            if column < left { format!("{cell}{space}") } else { format!("{space}{cell}") }
        };
        writeln!(out, "{}", row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
