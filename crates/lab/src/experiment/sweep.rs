//! An arm's `sweep`: the values that its keys run over, and how they are put into its strategies.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use toml::Value;
use unloop_core::{Result, mistake, require, suggest};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{(\w+)\}").expect("a valid pattern"));

/// A value for each swept key.
pub type Point = IndexMap<String, Value>;

/// What one key runs over.
#[derive(Clone)]
pub enum Axis {
    Values(Vec<Value>),
    /// For `tune` to search.
    Range {
        from: f64,
        to: f64,
        whole: bool,
    },
}

impl Axis {
    fn new(key: &str, value: &Value) -> Result<Self> {
        let number = |end: &str| {
            value.get(end).and_then(|end| end.as_float().or(end.as_integer().map(|end| end as f64)))
        };
        match (value, number("from"), number("to")) {
            (Value::Array(values), ..) if values.is_empty() => {
                Err(mistake!("the sweep has no values for `{key}`"))
            }
            (Value::Array(values), ..) => Ok(Self::Values(values.clone())),
            (Value::Table(ends), Some(from), Some(to))
                if ends.len() == 2 && from < to && (to - from).is_finite() =>
            {
                Ok(Self::Range { from, to, whole: ends.values().all(Value::is_integer) })
            }
            (Value::Table(_), ..) => {
                Err(mistake!("write the range for `{key}` as {{ from = LOW, to = HIGH }}"))
            }
            (single, ..) => Ok(Self::Values(vec![single.clone()])),
        }
    }
}

/// Grids of values. The keys of one grid are crossed, so keys are linked by giving each grid one value.
#[derive(Clone)]
pub struct Sweep {
    pub grids: Vec<IndexMap<String, Axis>>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { grids: vec![IndexMap::new()] }
    }
}

impl Sweep {
    pub fn new<'a>(written: &Value, strategies: impl Iterator<Item = &'a Value>) -> Result<Self> {
        let strategies: String = strategies.map(Value::to_string).collect();
        let grid = |table: &Value| {
            let table = table
                .as_table()
                .ok_or_else(|| mistake!("`sweep` takes a table, or a list of tables, not {table}"))?;
            let axis = |(key, value): (&String, &Value)| {
                require!(
                    strategies.contains(&format!("${{{key}}}")),
                    "`{key}` is swept, but no strategy uses ${{{key}}}"
                );
                Ok((key.clone(), Axis::new(key, value)?))
            };
            table.iter().map(axis).collect()
        };
        let grids: Vec<_> = written
            .as_array()
            .map_or(std::slice::from_ref(written), Vec::as_slice)
            .iter()
            .map(grid)
            .collect::<Result<_>>()?;
        require!(!grids.is_empty(), "`sweep` is an empty list; remove it");
        Ok(Self { grids })
    }

    pub fn len(&self) -> usize {
        let len = |axis: &Axis| if let Axis::Values(values) = axis { values.len() } else { 1 };
        self.grids
            .iter()
            .map(|grid| grid.values().map(len).fold(1, usize::saturating_mul))
            .fold(0, usize::saturating_add)
    }

    /// Every point, with the last key changing fastest.
    pub fn points(&self) -> Result<Vec<Point>> {
        let mut all = Vec::new();
        for grid in &self.grids {
            let mut points = vec![Point::new()];
            for (key, axis) in grid {
                let Axis::Values(values) = axis else {
                    return Err(mistake!(
                        "`{key}` is a range, which only `unloop tune` can search; list its values to run it"
                    ));
                };
                let mut crossed = Vec::new();
                for point in &points {
                    for value in values {
                        let mut point = point.clone();
                        point.insert(key.clone(), value.clone());
                        crossed.push(point);
                    }
                }
                points = crossed;
            }
            all.extend(points);
        }
        Ok(all)
    }
}

/// A value as it reads inside a string.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// Fills in each `${key}`. A string that is nothing else takes the value's own type.
pub fn substitute(written: &Value, point: &Point) -> Result<Value> {
    let lookup = |key: &str| {
        point.get(key).ok_or_else(|| {
            mistake!("the arm's sweep has no `{key}`; {}", suggest(key, point.keys().map(String::as_str)))
        })
    };
    Ok(match written {
        Value::Array(values) => {
            Value::Array(values.iter().map(|value| substitute(value, point)).collect::<Result<_>>()?)
        }
        Value::Table(table) => Value::Table(
            table
                .iter()
                .map(|(key, value)| Ok((key.clone(), substitute(value, point)?)))
                .collect::<Result<_>>()?,
        ),
        Value::String(string) => {
            for found in PLACEHOLDER.captures_iter(string) {
                let value = lookup(&found[1])?;
                if found[0] == *string {
                    return Ok(value.clone());
                }
            }
            PLACEHOLDER.replace_all(string, |found: &regex::Captures| text(&point[&found[1]])).as_ref().into()
        }
        other => other.clone(),
    })
}
