//! Strategies, scores and metrics that are written in Python.

mod metric;
mod needs;
mod score;
mod strategy;

use pyo3::prelude::*;
use serde_json::{Map, Value};
use unloop_core::{Result, Vocabulary};
use unloop_strategies::Entry;

pub use self::metric::add_metric;
pub use self::score::add_score;
pub use self::strategy::add_strategy;
use crate::errors::call;
use crate::views;

/// Has the `Part` in `unloop._part` make an instance with these keys, and bind it if there is a vocabulary.
fn hooks_of(
    part: &Py<PyAny>,
    values: &Map<String, Value>,
    vocabulary: Option<&Vocabulary>,
) -> Result<Py<PyAny>> {
    let values = Value::from(values.clone()).to_string();
    call(|py| match vocabulary {
        Some(vocabulary) => {
            views::Vocabulary::lend(vocabulary, |lent| part.call_method1(py, "build", (values, lent)))
        }
        None => part.call_method1(py, "build", (values, py.None())),
    })
}

fn add(entry: Entry, part: Py<PyAny>) -> Result<()> {
    entry.with_sources(move || call(|py| Ok(vec![part.call_method0(py, "fingerprint")?.extract(py)?]))).add()
}
