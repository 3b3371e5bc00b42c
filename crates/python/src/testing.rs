//! The test kit, for pytest.

use pyo3::exceptions::PyAssertionError;
use pyo3::prelude::*;
use unloop_core::{Error, testkit};

use crate::errors::{bare_message, detached, from_json};
use crate::generate::recipe;
use crate::model::Model;

fn as_assertion(outcome: Result<(), Error>) -> PyResult<()> {
    outcome.map_err(|error| PyAssertionError::new_err(bare_message(error)))
}

#[pyfunction]
pub fn check_chain(py: Python, strategies: &str) -> PyResult<()> {
    as_assertion(detached(py, || {
        let recipe = recipe(&from_json::<Vec<_>>(strategies)?)?;
        let build = |vocabulary: &_| recipe.build(vocabulary).unwrap_or_else(|error| error.fail_text());
        Ok(Error::contain(|| testkit::check_chain(build)))
    })?)
}

#[pyfunction]
pub fn check_model(py: Python, model: &Model, tolerance: f32) -> PyResult<()> {
    as_assertion(detached(py, || Ok(Error::contain(|| testkit::check_model(&mut *model.lock(), tolerance))))?)
}
