//! The test kit, for pytest.

use pyo3::exceptions::PyAssertionError;
use pyo3::prelude::*;
use unloop_core::{Error, testkit};

use crate::errors::{detached, from_json};
use crate::generate::recipe;
use crate::model::Model;

fn verdict(outcome: Result<(), Error>) -> PyResult<()> {
    outcome.map_err(|error| match error {
        Error::Panic(message) => PyAssertionError::new_err(message),
        error => PyAssertionError::new_err(error.to_string()),
    })
}

#[pyfunction]
pub fn check_chain(py: Python, strategies: &str) -> PyResult<()> {
    verdict(detached(py, || {
        let recipe = recipe(&from_json::<Vec<_>>(strategies)?)?;
        let build = |vocabulary: &_| recipe.build(vocabulary).unwrap_or_else(|error| error.fail_text());
        Ok(Error::contain(|| testkit::check_chain(build)))
    })?)
}

#[pyfunction]
pub fn check_model(py: Python, model: &Model, tolerance: f32) -> PyResult<()> {
    verdict(detached(py, || Ok(Error::contain(|| testkit::check_model(&mut *model.lock(), tolerance))))?)
}
