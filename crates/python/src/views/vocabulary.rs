//! `unloop.Vocabulary`.

use pyo3::prelude::*;
use unloop_core::Token;

use super::{check_token, expired};
use crate::errors::to_python;

scoped_tls_hkt::scoped_thread_local!(static VOCABULARY: unloop_core::Vocabulary);

#[pyclass(frozen, module = "unloop")]
pub struct Vocabulary;

pub(super) fn with<T>(read: impl FnOnce(&unloop_core::Vocabulary) -> PyResult<T>) -> PyResult<T> {
    if VOCABULARY.is_set() { VOCABULARY.with(read) } else { Err(expired("vocabulary")) }
}

impl Vocabulary {
    pub fn lend<T>(vocabulary: &unloop_core::Vocabulary, work: impl FnOnce(Self) -> T) -> T {
        VOCABULARY.set(vocabulary, || work(Self))
    }
}

#[pymethods]
impl Vocabulary {
    fn __len__(&self) -> PyResult<usize> {
        with(|vocabulary| Ok(vocabulary.size()))
    }

    #[getter]
    fn end_tokens(&self) -> PyResult<Vec<Token>> {
        with(|vocabulary| Ok(vocabulary.end_tokens().to_vec()))
    }

    fn encode(&self, text: &str) -> PyResult<Vec<Token>> {
        with(|vocabulary| vocabulary.tokenizer().encode(text).map_err(to_python))
    }

    fn decode(&self, tokens: Vec<Token>) -> PyResult<String> {
        with(|vocabulary| {
            vocabulary.check(&tokens).map_err(to_python)?;
            Ok(String::from_utf8_lossy(&vocabulary.decode(&tokens)).into_owned())
        })
    }

    fn spellings(&self, word: &str) -> PyResult<Vec<Vec<Token>>> {
        with(|vocabulary| vocabulary.spellings(word).map_err(to_python))
    }

    fn is_special(&self, token: Token) -> PyResult<bool> {
        with(|vocabulary| Ok(vocabulary.is_special(check_token(token, vocabulary.size())?)))
    }

    fn is_separator(&self, token: Token) -> PyResult<bool> {
        with(|vocabulary| Ok(vocabulary.is_separator(check_token(token, vocabulary.size())?)))
    }
}
