//! `unloop.Needs`, as the engine's.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use unloop_core::{Measures, Needs, suggest};

#[derive(FromPyObject)]
struct Written {
    measures: Vec<String>,
    hidden_states: bool,
    second_models: Vec<String>,
    own_input: bool,
    depth: usize,
}

pub fn needs_of(hooks: &Bound<PyAny>) -> PyResult<Needs> {
    let Written { measures: names, hidden_states, second_models, own_input, depth } =
        hooks.getattr("needs")?.extract()?;
    let mut measures = Measures::empty();
    for name in names {
        measures |= Measures::from_name(&name.to_uppercase()).ok_or_else(|| {
            let known: Vec<_> = Measures::all().iter_names().map(|(name, _)| name.to_lowercase()).collect();
            PyValueError::new_err(format!(
                "there is no measure `{name}`; {}",
                suggest(&name, known.iter().map(String::as_str))
            ))
        })?;
    }
    Ok(Needs {
        measures,
        hidden_states,
        second_models,
        own_input,
        depth,
        one_thread: true,
        ..Needs::default()
    })
}
