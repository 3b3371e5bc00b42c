//! From an experiment file to a run folder, and from a run folder to a report.

mod check;
pub mod dataset;
mod experiment;
mod host;
mod identity;
mod judge;
mod report;
mod run;
mod scan;
mod score;
mod store;
mod tune;

pub use experiment::{Eos, Experiment, Overrides};
pub use host::Host;
pub use report::{ReportOptions, Section, Summary, Table, report};
pub use run::{Forecast, Ran, RunOptions, forecast, run};
pub use scan::{Finding, ScanOptions, scan};
pub use score::{ScoreOptions, score};
pub use store::{Record, Shard};
pub use tune::{TuneOptions, Tuned, tune};

/// A value as people write it: text without its quotation marks.
fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A hash as it is written in files.
fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}

/// A hash of any data, which is the same on every machine.
fn digest(data: &impl serde::Serialize) -> u128 {
    xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(data).expect("it is plain data"))
}

/// The end of each path, with just enough of its folders to tell it from the others: what a report may show of it.
fn short_names(paths: &[std::path::PathBuf]) -> Vec<String> {
    let name = |path: &std::path::PathBuf| {
        let parts: Vec<_> = path.components().collect();
        let ends = (0..parts.len()).rev().map(|start| parts[start..].iter().collect::<std::path::PathBuf>());
        let mut unique = ends.filter(|end| paths.iter().all(|other| other == path || !other.ends_with(end)));
        unique.next().unwrap_or(path.clone()).display().to_string()
    };
    paths.iter().map(name).collect()
}
