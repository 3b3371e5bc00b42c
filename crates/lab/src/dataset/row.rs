//! A row of named cells. Nothing in it is trimmed or retyped.

use serde_json::{Map, Value};
use unloop_core::{Result, mistake, require};

use crate::names::plain;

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

    /// Whether a cell is a list of messages.
    pub fn holds_chat(&self, column: &str) -> bool {
        self.value(column).is_some_and(|list| list[0].get("role").or(list[0].get("from")).is_some())
    }

    /// A cell that names something, and so may be a number. Blank is absent.
    pub fn label(&self, column: &str) -> Option<String> {
        self.get(column).map(|value| plain(value).trim().to_owned()).filter(|label| !label.is_empty())
    }
}
