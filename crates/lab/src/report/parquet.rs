//! Writes frames as Parquet, with the library that reads datasets. polars' own would add much to a build.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{self, BoolType, ByteArray, ByteArrayType, DoubleType, FloatType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use polars_core::prelude::{Column, DataFrame, DataType};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct ParquetWriter<W: Write>(SerializedFileWriter<W>);

impl<W: Write + Send> ParquetWriter<W> {
    /// A file for frames with the columns of `example`.
    pub fn new(out: W, example: &DataFrame) -> Result<Self> {
        let fields = example.columns().iter().map(|column| field(column).map(Arc::new));
        let schema = Type::group_type_builder("root").with_fields(fields.collect::<Result<_>>()?).build()?;
        // These are quick even where the library is not optimised.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None);
        Ok(Self(SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?))
    }

    /// Adds a row group.
    pub fn write(&mut self, frame: &DataFrame) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        for column in frame.columns() {
            let mut writer = group.next_column()?.expect("the frame has the file's columns");
            write_column(&mut writer, column)?;
            writer.close()?;
        }
        group.close()?;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.0.close()?;
        Ok(())
    }
}

fn field(column: &Column) -> Result<Type> {
    use parquet::basic::ConvertedType::{NONE, UINT_64, UTF8};
    use parquet::basic::Type::{BOOLEAN, BYTE_ARRAY, DOUBLE, FLOAT, INT64};

    let (physical, meaning) = match column.dtype() {
        DataType::Boolean => (BOOLEAN, NONE),
        DataType::Int64 => (INT64, NONE),
        DataType::UInt64 => (INT64, UINT_64),
        DataType::Float32 => (FLOAT, NONE),
        DataType::Float64 => (DOUBLE, NONE),
        DataType::String => (BYTE_ARRAY, UTF8),
        other => return Err(format!("cannot write a column of {other}").into()),
    };
    Ok(Type::primitive_type_builder(column.name(), physical).with_converted_type(meaning).build()?)
}

fn write_column(writer: &mut SerializedColumnWriter, column: &Column) -> Result<()> {
    match column.dtype() {
        DataType::Boolean => write_values::<BoolType>(writer, column.bool()?.iter()),
        DataType::Int64 => write_values::<Int64Type>(writer, column.i64()?.iter()),
        DataType::UInt64 => {
            write_values::<Int64Type>(writer, column.u64()?.iter().map(|value| value.map(u64::cast_signed)))
        }
        DataType::Float32 => write_values::<FloatType>(writer, column.f32()?.iter()),
        DataType::Float64 => write_values::<DoubleType>(writer, column.f64()?.iter()),
        _ => {
            write_values::<ByteArrayType>(writer, column.str()?.iter().map(|text| text.map(ByteArray::from)))
        }
    }
}

fn write_values<T: data_type::DataType>(
    writer: &mut SerializedColumnWriter,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    // Parquet lists the values that are there, and a level for each cell says whether it has one.
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    for cell in cells {
        levels.push(i16::from(cell.is_some()));
        values.extend(cell);
    }
    writer.typed::<T>().write_batch(&values, Some(&levels), None)?;
    Ok(())
}

#[test]
fn each_type_and_its_nulls_are_read_back() {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use serde_json::json;

    let frame = DataFrame::new_infer_height(vec![
        Column::new("flag".into(), [Some(true), None]),
        Column::new("count".into(), [None, Some(-3i64)]),
        Column::new("seed".into(), [u64::MAX, 0]),
        Column::new("single".into(), [0.5f32, 2.0]),
        Column::new("double".into(), [None::<f64>, None]),
        Column::new("a text".into(), [None, Some("é")]),
    ])
    .unwrap();
    let mut file = Vec::new();
    let mut writer = ParquetWriter::new(&mut file, &frame).unwrap();
    for rows in [&frame, &frame.clear(), &frame] {
        writer.write(rows).unwrap();
    }
    writer.finish().unwrap();

    let reader = SerializedFileReader::new(bytes::Bytes::from(file)).unwrap();
    let rows: Vec<_> = reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_json_value()).collect();
    let expected = [
        json!({"flag": true, "count": null, "seed": u64::MAX, "single": 0.5, "double": null, "a text": null}),
        json!({"flag": null, "count": -3, "seed": 0, "single": 2.0, "double": null, "a text": "é"}),
    ];
    assert_eq!(rows, [expected.clone(), expected].concat());
}
