//! What a Python hook is shown. The engine's values are only borrowed, so most of these classes hold nothing:
//! they read a thread-local that is set for the length of the call.

mod candidates;
mod found;
mod path;
mod step;
mod vocabulary;

use pyo3::exceptions::{PyIndexError, PyRuntimeError};
use pyo3::prelude::*;
use unloop_core::Token;

pub use self::candidates::Candidates;
pub use self::found::Match;
pub use self::path::{Path, TokenRecord};
pub use self::step::{Distribution, Step};
pub use self::vocabulary::Vocabulary;

fn expired(name: &str) -> PyErr {
    PyRuntimeError::new_err(format!("`{name}` can only be used inside the hook that it was given to"))
}

fn check_token(token: Token, size: usize) -> PyResult<Token> {
    if (token as usize) < size {
        Ok(token)
    } else {
        Err(PyIndexError::new_err(format!("there is no token {token} in a vocabulary of {size}")))
    }
}
