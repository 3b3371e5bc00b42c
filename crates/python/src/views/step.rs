//! `unloop.Step`, and the distributions that it has.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use unloop_core::Token;

use super::{check_token, expired, vocabulary};
use crate::arrays::to_array;

scoped_tls_hkt::scoped_thread_local!(static STEP: for<'a> &'a unloop_core::Step<'a>);

#[pyclass(frozen, module = "unloop")]
pub struct Step {
    #[pyo3(get)]
    token: Token,
}

impl Step {
    pub fn lend<T>(step: &unloop_core::Step, work: impl FnOnce(Self) -> T) -> T {
        STEP.set(step, || work(Self { token: step.token }))
    }
}

#[pymethods]
impl Step {
    #[getter]
    fn model(&self) -> Distribution {
        Distribution(|step| Some(step.model))
    }

    #[getter]
    fn chain(&self) -> Distribution {
        Distribution(|step| Some(step.chain))
    }

    #[getter]
    fn own_input(&self) -> Option<Distribution> {
        let is_there = STEP.is_set() && STEP.with(|step| step.own_input.is_some());
        is_there.then_some(Distribution(|step| step.own_input))
    }
}

#[pyclass(frozen, module = "unloop")]
pub struct Distribution(for<'a> fn(&unloop_core::Step<'a>) -> Option<&'a unloop_core::Distribution<'a>>);

impl Distribution {
    /// `read` is also given the vocabulary's size.
    fn with<T>(&self, read: impl FnOnce(&unloop_core::Distribution, usize) -> PyResult<T>) -> PyResult<T> {
        if !STEP.is_set() {
            return Err(expired("step"));
        }
        STEP.with(|step| {
            let distribution =
                self.0(step).ok_or_else(|| PyRuntimeError::new_err("it is from an earlier step"))?;
            vocabulary::with(|vocabulary| read(distribution, vocabulary.size()))
        })
    }
}

#[pymethods]
impl Distribution {
    #[getter]
    fn logits<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.with(|all, size| to_array(py, &all.to_row(size)))
    }

    #[getter]
    fn entropy(&self) -> PyResult<f64> {
        self.with(|all, _| Ok(all.entropy()))
    }

    #[getter]
    fn best(&self) -> PyResult<Option<Token>> {
        self.with(|all, _| Ok(all.best()))
    }

    fn log_probability(&self, token: Token) -> PyResult<f64> {
        self.with(|all, size| Ok(all.log_probability(check_token(token, size)?)))
    }

    fn lead(&self, token: Token) -> PyResult<f32> {
        self.with(|all, size| Ok(all.lead(check_token(token, size)?)))
    }
}
