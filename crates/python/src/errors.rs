//! Errors in both directions, and Ctrl-C, which must come out of the engine as it went in.

use std::cell::RefCell;
use std::sync::LazyLock;

use pyo3::exceptions::{PyException, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use unloop_core::{Error, Result, mistake};

thread_local! {
    /// A `KeyboardInterrupt` or the like, on its way out through the engine.
    static INTERRUPTION: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs Python code for the engine. An exception becomes an error that has the author's traceback.
pub fn call<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    check_not_interrupted()?;
    Python::attach(|py| work(py).map_err(|exception| from_python(py, exception)))
}

/// As [`call`], in a hook, where an exception fails the text.
pub fn hook<T>(work: impl FnOnce(Python) -> PyResult<T>) -> T {
    call(work).unwrap_or_else(|error| error.fail_text())
}

pub fn check_not_interrupted() -> Result<()> {
    if INTERRUPTION.with_borrow(Option::is_some) { Err(Error::Interrupted) } else { Ok(()) }
}

fn from_python(py: Python, exception: PyErr) -> Error {
    if !exception.is_instance_of::<PyException>(py) {
        INTERRUPTION.set(Some(exception));
        return Error::Interrupted;
    }
    let describe = || -> PyResult<(String, bool)> {
        py.import("unloop._errors")?
            .call_method1("describe", (exception.clone_ref(py).into_value(py),))?
            .extract()
    };
    match describe() {
        Ok((message, true)) => Error::Input(message),
        Ok((message, false)) => Error::Failure(message),
        Err(_) => Error::Failure(exception.to_string()),
    }
}

/// Runs the engine with the interpreter released.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    // A forked process has none of the engine's threads, and would wait for them for ever.
    static FIRST_PROCESS: LazyLock<u32> = LazyLock::new(std::process::id);
    if *FIRST_PROCESS != std::process::id() {
        return Err(PyRuntimeError::new_err(
            "unloop was used before this process was forked; use the start method `spawn`",
        ));
    }
    let result = py.detach(work);
    match INTERRUPTION.take() {
        Some(interruption) => Err(interruption),
        None => result.map_err(to_python),
    }
}

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    if error.is_mistake() { PyValueError::new_err(message) } else { PyRuntimeError::new_err(message) }
}

/// An error's message. That of a panic comes without the words that blame a strategy for it.
pub fn bare_message(error: Error) -> String {
    match error {
        Error::Panic(message) => message,
        error => error.to_string(),
    }
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    // By way of a value, since a line and a column would mean nothing to the caller.
    json.parse().and_then(serde_json::from_value).map_err(|error| mistake!("{error}"))
}
