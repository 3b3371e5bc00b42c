//! A Python function as a metric of each text.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use unloop_metrics::{Goal, Metric, MetricFamily, Setting, Text};

use crate::errors::{call, to_python};

/// `measure` takes the fields of an `unloop.Sample`, and deals with the author's exceptions.
#[pyfunction]
pub fn add_metric(
    name: String,
    about: String,
    goal: &str,
    whole_text: bool,
    is_new: bool,
    measure: Py<PyAny>,
) -> PyResult<()> {
    let goal = match goal {
        "lower" => Goal::Lower,
        "higher" => Goal::Higher,
        "neither" => Goal::Neither,
        _ => {
            return Err(PyValueError::new_err(format!(
                "`goal` takes lower, higher or neither, not `{goal}`"
            )));
        }
    };
    if is_new && Metric::all(&Setting::default()).iter().any(|metric| metric.name == name) {
        return Err(PyValueError::new_err(format!("the name `{name}` is taken; rename yours")));
    }
    let measure = Arc::new(measure);
    let family = MetricFamily::new(&format!("python::{name}"), move |_| {
        let measure = measure.clone();
        let value = move |text: &Text| {
            let fields = (text.text, text.tokens, text.prompt, &text.fields, &text.earlier, text.is_correct);
            call(|py| measure.call1(py, fields)?.extract(py)).ok().flatten()
        };
        let metric = Metric { about: about.clone(), ..Metric::per_text(&name, goal, value) };
        vec![if whole_text { metric.of_whole_text() } else { metric }]
    });
    family.add().map_err(to_python)
}
