//! `unloop.Match`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(frozen, module = "unloop")]
pub struct Match(unloop_core::Match);

impl Match {
    /// The engine's match, if it lies in the text.
    pub fn within(&self, path: &unloop_core::Path) -> PyResult<unloop_core::Match> {
        let span = &self.0.span;
        if span.is_empty() || span.end > path.len() {
            let message =
                format!("a Match from {} to {} is not a span of {} tokens", span.start, span.end, path.len());
            return Err(PyValueError::new_err(message));
        }
        Ok(self.0.clone())
    }
}

#[pymethods]
impl Match {
    #[staticmethod]
    #[pyo3(signature = (start, end, min_len=1))]
    fn unwanted(start: usize, end: usize, min_len: usize) -> Self {
        Self(unloop_core::Match::unwanted(start..end).with_min_len(min_len))
    }

    #[staticmethod]
    #[pyo3(signature = (start, end, min_len=1))]
    fn forbidden(start: usize, end: usize, min_len: usize) -> Self {
        Self(unloop_core::Match::forbidden(start..end).with_min_len(min_len))
    }

    #[staticmethod]
    fn retry(start: usize, end: usize) -> Self {
        Self(unloop_core::Match::retry(start..end))
    }

    #[staticmethod]
    fn unfixable(start: usize, end: usize) -> Self {
        Self(unloop_core::Match::unfixable(start..end))
    }
}
