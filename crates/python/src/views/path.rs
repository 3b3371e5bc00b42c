//! `unloop.Path`. Offsets in the text count characters, as Python's strings do.

use std::collections::BTreeMap;

use pyo3::exceptions::{PyIndexError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyList;
use unloop_core::{Error, Token, complete_text};

use super::{Vocabulary, check_token, expired};
use crate::arrays::to_array;
use crate::errors::bare_message;

scoped_tls_hkt::scoped_thread_local!(static PATH: for<'a> &'a unloop_core::Path<'a>);

#[pyclass(frozen, module = "unloop")]
pub struct Path;

fn with<T>(read: impl FnOnce(&unloop_core::Path) -> PyResult<T>) -> PyResult<T> {
    if PATH.is_set() { PATH.with(read) } else { Err(expired("path")) }
}

/// The engine panics at a read of something that no part's `needs` ask for.
fn needed<T>(read: impl FnOnce() -> T) -> PyResult<T> {
    Error::contain(read).map_err(|error| PyRuntimeError::new_err(bare_message(error)))
}

fn check_position(position: usize, allowed: std::ops::Range<usize>) -> PyResult<usize> {
    if allowed.contains(&position) {
        Ok(position)
    } else {
        Err(PyIndexError::new_err(format!(
            "position {position} is not in range({}, {})",
            allowed.start, allowed.end
        )))
    }
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(complete_text(bytes)).into_owned()
}

impl Path {
    pub fn lend<T>(path: &unloop_core::Path, work: impl FnOnce(Self) -> T) -> T {
        Vocabulary::lend(path.vocabulary(), |_| PATH.set(path, || work(Self)))
    }
}

#[pymethods]
impl Path {
    fn __len__(&self) -> PyResult<usize> {
        with(|path| Ok(path.len()))
    }

    #[getter]
    fn prompt_len(&self) -> PyResult<usize> {
        with(|path| Ok(path.prompt_len()))
    }

    #[getter]
    fn tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        with(|path| PyList::new(py, path.tokens()))
    }

    #[getter]
    fn output<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        with(|path| PyList::new(py, path.output()))
    }

    fn tail<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyList>> {
        with(|path| PyList::new(py, &path.tokens()[path.len().saturating_sub(count)..]))
    }

    #[getter]
    fn text(&self) -> PyResult<String> {
        with(|path| Ok(string(path.text())))
    }

    #[getter]
    fn output_text(&self) -> PyResult<String> {
        with(|path| Ok(string(path.output_text())))
    }

    fn text_of(&self, start: usize, end: usize) -> PyResult<String> {
        with(|path| {
            let end = check_position(end, 0..path.len() + 1)?;
            Ok(string(path.text_of(check_position(start, 0..end + 1)?..end)))
        })
    }

    fn position(&self, offset: usize) -> PyResult<usize> {
        with(|path| {
            let lengths = path.text().utf8_chunks().flat_map(|chunk| {
                let replaced = Some(chunk.invalid().len()).filter(|&len| len > 0);
                chunk.valid().chars().map(char::len_utf8).chain(replaced)
            });
            let bytes: usize = lengths.take(offset).sum();
            Ok(if bytes < path.text().len() { path.position(bytes) } else { path.len() })
        })
    }

    #[getter]
    fn vocabulary(&self) -> Vocabulary {
        Vocabulary
    }

    #[pyo3(signature = (start=0))]
    fn counts(&self, start: usize) -> PyResult<BTreeMap<Token, u32>> {
        with(|path| Ok(path.counts(start.min(path.len())..path.len()).into_iter().collect()))
    }

    fn positions(&self, token: Token) -> PyResult<Vec<usize>> {
        with(|path| Ok(path.positions(check_token(token, path.vocabulary().size())?).collect()))
    }

    #[pyo3(signature = (min_len, start=0))]
    fn extensions(&self, min_len: usize, start: usize) -> PyResult<BTreeMap<Token, usize>> {
        with(|path| Ok(path.extensions(start.min(path.len())..path.len(), min_len).into_iter().collect()))
    }

    #[pyo3(signature = (start=0))]
    fn tail_matches(&self, start: usize) -> PyResult<Vec<(usize, usize)>> {
        with(|path| {
            let matches = path.tail_matches(start.min(path.len())..path.len());
            Ok(matches.iter().map(|found| (found.end + 1 - found.len, found.end + 1)).collect())
        })
    }

    fn is_boundary(&self, position: usize) -> PyResult<bool> {
        with(|path| Ok(path.is_boundary(check_position(position, 0..path.len())?)))
    }

    fn is_template(&self, position: usize) -> PyResult<bool> {
        with(|path| Ok(path.is_template(check_position(position, 0..path.len())?)))
    }

    fn is_mid_word(&self, token: Token) -> PyResult<bool> {
        with(|path| Ok(path.is_mid_word(check_token(token, path.vocabulary().size())?)))
    }

    fn record(&self, position: usize) -> PyResult<TokenRecord> {
        with(|path| Ok(TokenRecord(*path.record(check_position(position, path.prompt_len()..path.len())?))))
    }

    #[getter]
    fn frontier(&self) -> PyResult<usize> {
        with(|path| Ok(path.frontier()))
    }

    #[getter]
    fn is_ending(&self) -> PyResult<bool> {
        with(|path| Ok(path.is_ending()))
    }

    #[getter]
    fn last_rewind(&self) -> PyResult<Option<usize>> {
        with(|path| Ok(path.last_rewind()))
    }

    fn retries(&self, position: usize) -> PyResult<u32> {
        with(|path| Ok(path.retries(position)))
    }

    fn coin(&self, probability: f64) -> PyResult<bool> {
        with(|path| Ok(path.coin(probability)))
    }

    fn hidden_state<'py>(&self, py: Python<'py>, position: usize) -> PyResult<Bound<'py, PyAny>> {
        with(|path| {
            let position = check_position(position, 0..path.len())?;
            to_array(py, needed(|| path.hidden_states())?.get(position).unwrap_or_default())
        })
    }

    fn logits_of<'py>(&self, py: Python<'py>, model: &str) -> PyResult<Bound<'py, PyAny>> {
        with(|path| to_array(py, needed(|| path.logits_of(model))?))
    }
}

#[pyclass(frozen, module = "unloop")]
pub struct TokenRecord(unloop_core::TokenRecord);

#[pymethods]
impl TokenRecord {
    #[getter]
    fn log_probability(&self) -> PyResult<f64> {
        needed(|| self.0.log_probability())
    }

    #[getter]
    fn entropy(&self) -> PyResult<f32> {
        needed(|| self.0.entropy())
    }

    #[getter]
    fn lead(&self) -> PyResult<f32> {
        needed(|| self.0.lead())
    }

    #[getter]
    fn lead_over_unbanned(&self) -> PyResult<f32> {
        needed(|| self.0.lead_over_unbanned())
    }

    #[getter]
    fn chain_logit(&self) -> PyResult<f32> {
        needed(|| self.0.chain_logit())
    }

    #[getter]
    fn chain_log_probability(&self) -> PyResult<f64> {
        needed(|| self.0.chain_log_probability())
    }

    #[getter]
    fn is_inserted(&self) -> bool {
        self.0.is_inserted()
    }
}
