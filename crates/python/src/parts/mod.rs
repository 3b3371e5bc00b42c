//! Strategies, scores and metrics that are written in Python.

mod metric;
mod needs;
mod score;
mod strategy;

use pyo3::prelude::*;
use serde_json::{Map, Value};
use unloop_core::{Result, Vocabulary, mistake};
use unloop_strategies::{Entry, Files};

pub use self::metric::add_metric;
pub use self::score::add_score;
pub use self::strategy::add_strategy;
use crate::errors::call;
use crate::views;

/// Has the `Part` in `unloop._part` make an instance with these keys, and bind it if there is a vocabulary.
fn hooks_of(
    part: &Py<PyAny>,
    values: &Map<String, Value>,
    files: &mut Files,
    vocabulary: Option<&Vocabulary>,
) -> Result<Py<PyAny>> {
    let mut values = values.clone();
    let file_keys: Vec<String> = call(|py| part.getattr(py, "file_keys")?.extract(py))?;
    for (key, value) in values.iter_mut().filter(|(key, _)| file_keys.contains(key)) {
        if let Some(name) = value.as_str() {
            let file = files.watch(name)?.ok_or_else(|| mistake!("`{key}`: there is no file {name}"))?;
            *value = file.display().to_string().into();
        }
    }
    let values = Value::from(values).to_string();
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
