//! `unloop._native`: the engine, for the typed layer in `python/unloop`. Settings and results cross as JSON.

mod arrays;
mod errors;
mod generate;
mod host;
mod lab;
mod model;
mod parts;
mod testing;
mod transformers;
mod views;

/// The system's allocator hands large buffers back at once, and every pass would fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::generate::{chooses_token, generate};
    #[pymodule_export]
    use crate::lab::{run, scan, score};
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::parts::{add_metric, add_score, add_strategy};
    #[pymodule_export]
    use crate::testing::{check_chain, check_model};
    #[pymodule_export]
    use crate::views::{Candidates, Distribution, Match, Path, Step, TokenRecord, Vocabulary};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::transformers::register().map_err(crate::errors::to_python)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    /// The whole command line. Returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| unloop_cli::main_with(arguments, crate::host::load_plugin))
    }
}
