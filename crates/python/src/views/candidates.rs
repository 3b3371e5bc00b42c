//! `unloop.Candidates`. The logits become an array only for a hook that reads them, and are then read back from it.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use unloop_core::{Edit, Token};

use super::{check_token, expired};
use crate::arrays::to_array;

#[pyclass(module = "unloop")]
pub struct Candidates {
    /// `None` once the hook has returned.
    lent: Option<unloop_core::Candidates<'static>>,
    size: usize,
    /// While there is one, it has the logits as they stand.
    array: Option<(Py<PyAny>, PyBuffer<f32>)>,
}

impl Candidates {
    pub fn lend(
        py: Python,
        next: &mut unloop_core::Candidates,
        size: usize,
        work: impl FnOnce(&Bound<Self>) -> PyResult<()>,
    ) -> PyResult<()> {
        let lent = std::mem::replace(next, unloop_core::Candidates::new(Vec::new())).into_owned();
        let view = Bound::new(py, Self { lent: Some(lent), size, array: None })?;
        let outcome = work(&view);
        let mut view = view.try_borrow_mut()?;
        let outcome = outcome.and_then(|()| view.read_back(py));
        *next = view.lent.take().expect("only this takes it");
        outcome
    }

    fn lent(&mut self) -> PyResult<&mut unloop_core::Candidates<'static>> {
        self.lent.as_mut().ok_or_else(|| expired("next"))
    }

    fn read_back(&mut self, py: Python) -> PyResult<()> {
        let Some((_, buffer)) = &self.array else { return Ok(()) };
        let row = buffer.to_vec(py)?;
        let next = self.lent()?;
        let mut is_changed = false;
        for (token, logit) in next.distribution().iter() {
            if row[token as usize].is_nan() {
                return Err(PyValueError::new_err(format!("`next.logits` has NaN for token {token}")));
            }
            is_changed |= row[token as usize] != logit;
        }
        if is_changed {
            next.replace(&row);
        }
        Ok(())
    }

    fn edit(&mut self, py: Python, token: Token, edit: Edit) -> PyResult<()> {
        let token = check_token(token, self.size)?;
        self.lent()?.edit(token, edit);
        if let Some((array, _)) = &self.array {
            let array = array.bind(py);
            array.set_item(token, edit.apply(array.get_item(token)?.extract()?))?;
        }
        Ok(())
    }

    fn filter(&mut self, py: Python, filter: impl FnOnce(&mut unloop_core::Candidates)) -> PyResult<()> {
        self.read_back(py)?;
        filter(self.lent()?);
        if let (Some(next), Some((_, buffer))) = (&mut self.lent, &self.array) {
            buffer.copy_from_slice(py, &next.distribution().to_row(self.size))?;
        }
        Ok(())
    }
}

fn not_nan(name: &str, value: f64) -> PyResult<f64> {
    if value.is_nan() { Err(PyValueError::new_err(format!("`{name}` is NaN"))) } else { Ok(value) }
}

#[pymethods]
impl Candidates {
    #[getter]
    fn logits(&mut self, py: Python) -> PyResult<Py<PyAny>> {
        let size = self.size;
        // Fails once the hook has returned, even if the array was made before that.
        self.lent()?;
        if self.array.is_none() {
            let array = to_array(py, &self.lent()?.distribution().to_row(size))?;
            let buffer = PyBuffer::get(&array)?;
            self.array = Some((array.unbind(), buffer));
        }
        Ok(self.array.as_ref().expect("it was just made").0.clone_ref(py))
    }

    #[setter]
    fn set_logits(&mut self, py: Python, logits: Bound<PyAny>) -> PyResult<()> {
        self.logits(py)?.bind(py).set_item(py.Ellipsis(), logits)
    }

    fn ban(&mut self, py: Python, token: Token) -> PyResult<()> {
        self.edit(py, token, Edit::Ban)
    }

    fn penalise(&mut self, py: Python, token: Token, amount: f64) -> PyResult<()> {
        self.edit(py, token, Edit::Add(-(not_nan("amount", amount)? as f32).clamp(f32::MIN, f32::MAX)))
    }

    fn divide(&mut self, py: Python, token: Token, divisor: f32) -> PyResult<()> {
        if divisor > 0.0 {
            self.edit(py, token, Edit::Divide(divisor))
        } else {
            Err(PyValueError::new_err(format!("`divisor` must be over 0, not {divisor}")))
        }
    }

    fn keep_best(&mut self, py: Python, count: usize) -> PyResult<()> {
        self.filter(py, |next| next.keep_best(count))
    }

    fn keep_nucleus(&mut self, py: Python, mass: f64) -> PyResult<()> {
        not_nan("mass", mass)?;
        self.filter(py, |next| next.keep_nucleus(mass))
    }

    fn keep_probable(&mut self, py: Python, least: f64) -> PyResult<()> {
        not_nan("least", least)?;
        self.filter(py, |next| next.keep_probable(least.max(0.0)))
    }
}
