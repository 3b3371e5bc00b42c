//! A loaded model, which outlasts a call.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use unloop_core::{AnyModel, Result};
use unloop_models::Options;

use crate::errors::{detached, from_json};

#[pyclass(frozen, module = "unloop._native")]
pub struct Model {
    pub name: String,
    pub options: Options,
    loaded: Mutex<AnyModel>,
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, name: String, precision: &str, device: &str) -> PyResult<Self> {
        detached(py, || -> Result<Self> {
            let precision = from_json(&serde_json::json!(precision).to_string());
            let options = Options {
                precision: precision.map_err(|error| error.within("precision"))?,
                device: device.parse()?,
            };
            Ok(Self { loaded: Mutex::new(unloop_models::load(&name, options)?), name, options })
        })
    }
}

impl Model {
    /// Waits for any other thread that is using it.
    pub fn lock(&self) -> MutexGuard<'_, AnyModel> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
