//! The lab's host in Python: it loads models, reports to a `Reporter`, and hears Ctrl-C.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use serde::Deserialize;
use unloop_core::{AnyModel, Batching, Precision, Result, Vocabulary};
use unloop_lab::Host;
use unloop_models::{Device, Options};

use crate::errors::{call, check_not_interrupted};

/// Taking the interpreter at every step would make the engine wait for the program's other threads.
const ATTACH_EVERY: Duration = Duration::from_millis(100);

/// The settings that change no text.
#[derive(Deserialize)]
pub struct Engine {
    batch: Option<NonZeroUsize>,
    kv_memory: Option<usize>,
}

impl Engine {
    pub fn batching(&self) -> Batching {
        let usual = Batching::default();
        Batching { batch: self.batch.map_or(usual.batch, usize::from), kv_memory: self.kv_memory, ..usual }
    }
}

pub struct PythonHost<'a> {
    reporter: &'a Py<PyAny>,
    device: Device,
    last_report: Cell<Instant>,
    last_signal_check: Cell<Instant>,
}

fn is_due(last: &Cell<Instant>) -> bool {
    let is_due = last.get().elapsed() >= ATTACH_EVERY;
    if is_due {
        last.set(Instant::now());
    }
    is_due
}

impl<'a> PythonHost<'a> {
    pub fn new(reporter: &'a Py<PyAny>, device: Device) -> Self {
        Self {
            reporter,
            device,
            last_report: Cell::new(Instant::now()),
            last_signal_check: Cell::new(Instant::now()),
        }
    }
}

pub fn load_plugin(file: &Path) -> Result<()> {
    call(|py| py.import("unloop._plugins")?.call_method1("load", (file,)).map(drop))
}

// A report that cannot be shown stops no work, and `carry_on` passes on any Ctrl-C that came during one.
impl Host for PythonHost<'_> {
    fn load(&self, model: &str, precision: Precision) -> Result<AnyModel> {
        unloop_models::load(model, Options { precision, device: self.device })
    }

    fn outline(&self, model: &str) -> Result<(Arc<Vocabulary>, usize)> {
        unloop_models::outline(model)
    }

    fn fetch(&self, url: &str) -> Result<PathBuf> {
        unloop_models::fetch_dataset(url)
    }

    fn note(&self, message: &str) {
        let _ = call(|py| self.reporter.call_method1(py, "note", (message,)).map(drop));
    }

    fn progress(&self, task: &str, done: u64, total: u64) {
        if done >= total || is_due(&self.last_report) {
            let _ = call(|py| self.reporter.call_method1(py, "progress", (task, done, total)).map(drop));
        }
    }

    fn carry_on(&self) -> Result<()> {
        if is_due(&self.last_signal_check) { call(|py| py.check_signals()) } else { check_not_interrupted() }
    }

    fn load_plugin(&self, file: &Path) -> Result<()> {
        load_plugin(file)
    }
}
