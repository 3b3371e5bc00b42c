//! `unloop.run`, `unloop.score` and `unloop.scan`.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;
use unloop_core::{Error, Precision};
use unloop_lab::{Experiment, Overrides, RunOptions, ScanOptions, ScoreOptions};
use unloop_models::Device;

use crate::errors::{detached, from_json};
use crate::host::{Engine, PythonHost};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    File(PathBuf),
    Table { name: String, settings: toml::Table },
}

#[derive(Deserialize)]
struct RunRequest {
    experiment: Source,
    out: Option<PathBuf>,
    models: Vec<String>,
    prompts: Option<String>,
    limit: Option<usize>,
    redo: Vec<String>,
    device: Option<String>,
    engine: Engine,
}

/// Returns the run folder, and what went wrong if some generations failed.
#[pyfunction]
pub fn run(py: Python, request: &str, reporter: Py<PyAny>) -> PyResult<(PathBuf, Option<String>)> {
    detached(py, || {
        let RunRequest { experiment, out, models, prompts, limit, redo, device, engine } =
            from_json(request)?;
        let overrides = Overrides { models, prompts, limit };
        let experiment = match experiment {
            Source::File(path) => Experiment::read(&path, &overrides)?,
            Source::Table { name, settings } => Experiment::from_table(&name, &settings, &overrides)?,
        };
        let device = match (device, &experiment.device) {
            (Some(name), _) => name.parse()?,
            (None, Some((name, place))) => name.parse().map_err(|error: Error| error.within(place))?,
            (None, None) => Device::Auto,
        };
        let out = out.unwrap_or_else(|| Path::new("reports").join(&experiment.name));
        let options = RunOptions { out, batching: engine.batching(), shard: None, redo };
        let ran = unloop_lab::run(&PythonHost::new(&reporter, device), &experiment, &options)?;
        Ok((options.out, ran.failure.map(|error| error.to_string())))
    })
}

#[derive(Deserialize)]
struct ScoreRequest {
    column: String,
    tokenizer: Option<String>,
    judge: Option<String>,
    embedder: Option<String>,
    references: Option<PathBuf>,
    phrases: Option<PathBuf>,
    precision: Precision,
    device: String,
}

#[pyfunction]
pub fn score(py: Python, file: PathBuf, request: &str, reporter: Py<PyAny>) -> PyResult<Vec<(String, f64)>> {
    detached(py, || {
        let ScoreRequest { column, tokenizer, judge, embedder, references, phrases, precision, device } =
            from_json(request)?;
        let options = ScoreOptions { column, tokenizer, judge, embedder, references, precision, phrases };
        unloop_lab::score(&PythonHost::new(&reporter, device.parse()?), &file, &options)
    })
}

#[derive(Deserialize)]
struct ScanRequest {
    column: String,
    rule: Option<String>,
    tokenizer: Option<String>,
    out: Option<PathBuf>,
}

#[pyfunction]
pub fn scan(py: Python, file: PathBuf, request: &str, reporter: Py<PyAny>) -> PyResult<String> {
    detached(py, || {
        let ScanRequest { column, rule, tokenizer, out } = from_json(request)?;
        let host = PythonHost::new(&reporter, Device::Auto);
        let findings = unloop_lab::scan(&host, &file, &ScanOptions { column, rule, tokenizer, out })?;
        Ok(json!(findings).to_string())
    })
}
