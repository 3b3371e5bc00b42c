//! Excel's and OpenDocument's own files. The rows come from the first sheet that has a header.

use std::io::Cursor;

use calamine::{Data, Reader};
use serde_json::Value;
use unloop_core::{Result, mistake};

use super::Row;
use super::delimited::{HEADER_WITHIN, names_column, no_header};

pub fn rows(bytes: Vec<u8>, columns: &[&str]) -> Result<Vec<Row>> {
    let invalid = |error: calamine::Error| mistake!("this is not a valid workbook").because(error);
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(&bytes[..])).map_err(invalid)?;
    for name in workbook.sheet_names() {
        let sheet = workbook.worksheet_range(&name).map_err(invalid)?;
        let first_line = sheet.start().map_or(0, |(row, _)| row as usize) + 1;
        let mut lines = (first_line..).zip(sheet.rows());
        let is_header =
            |(_, cells): &(usize, &[Data])| cells.iter().any(|cell| names_column(&cell.to_string(), columns));
        let Some((_, header)) = lines.by_ref().take(HEADER_WITHIN).find(is_header) else { continue };

        let row = |(line, cells): (usize, &[Data])| {
            let named =
                header.iter().map(Data::to_string).zip(cells).filter(|(name, _)| !name.trim().is_empty());
            let row = Row::new(line, named.map(|(name, cell)| (name, text(cell))))?;
            Ok(Row { is_flat: true, ..row })
        };
        return lines
            .filter(|(_, cells)| cells.iter().any(|cell| !cell.to_string().trim().is_empty()))
            .map(row)
            .collect();
    }
    Err(no_header(columns))
}

/// Every cell is text, as it would be in the same sheet's CSV. A formula's error is no text at all.
fn text(cell: &Data) -> Value {
    match cell {
        Data::Error(_) => Value::Null,
        Data::DateTime(date) if date.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = date.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                .trim_end_matches(" 00:00:00")
                .into()
        }
        other => other.to_string().replace("\r\n", "\n").into(),
    }
}
