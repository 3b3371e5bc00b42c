//! Parquet files, with columns of any type.

use std::sync::Arc;

use parquet::basic::ConvertedType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;
use unloop_core::{Result, mistake, require};

use super::Row;
use super::table::FILE_LIMIT;

pub fn rows(bytes: Vec<u8>) -> Result<Vec<Row>> {
    let invalid = |error: ParquetError| mistake!("this is not valid Parquet").because(error);
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(invalid)?;
    let schema = reader.metadata().file_metadata().schema();
    let is_wanted = |column: &&Arc<Type>| is_readable(column) && !column.name().starts_with("__index_level_");
    let columns = schema.get_fields().iter().filter(is_wanted).cloned().collect();
    let projection = Type::group_type_builder(schema.name()).with_fields(columns).build().map_err(invalid)?;

    let mut rows = Vec::new();
    let mut size = 0;
    for (number, row) in (1..).zip(reader.get_row_iter(Some(projection)).map_err(invalid)?) {
        let cells = row
            .map_err(invalid)?
            .into_columns()
            .into_iter()
            .map(|(name, field)| (name, to_json(&field, &mut size)));
        rows.push(Row::new(number, cells)?);
        require!(size <= FILE_LIMIT, "it unpacks to over the limit of {} MB", FILE_LIMIT >> 20);
    }
    Ok(rows)
}

/// The library cannot give an interval as a value, and no prompt is one.
fn is_readable(column: &Type) -> bool {
    let is_interval = column.get_basic_info().converted_type() == ConvertedType::INTERVAL;
    !is_interval && (column.is_primitive() || column.get_fields().iter().all(|inner| is_readable(inner)))
}

/// Adds roughly the value's bytes to `size`.
fn to_json(field: &Field, size: &mut u64) -> Value {
    let value = match field {
        // Older writers do not mark their text as such. Anything else, such as an image, is of no use here.
        Field::Bytes(bytes) => str::from_utf8(bytes.data()).ok().into(),
        // By way of its digits, so that 0.1 stays 0.1.
        Field::Float(number) => number.to_string().parse::<f64>().ok().into(),
        Field::ListInternal(list) => list.elements().iter().map(|item| to_json(item, size)).collect(),
        // Every item of a column has all the fields that any has, so a null is one that it never had.
        Field::Group(group) => {
            let present = group.get_column_iter().filter(|(_, field)| **field != Field::Null);
            present.map(|(name, field)| (name.clone(), to_json(field, size))).collect()
        }
        // The library's calendar does not reach as far as these can.
        Field::TimestampMillis(time) | Field::TimestampMicros(time) => (*time).into(),
        other => other.to_json_value(),
    };
    *size += 1 + value.as_str().map_or(0, str::len) as u64;
    value
}
