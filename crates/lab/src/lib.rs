//! From an experiment file to a run folder, and from a run folder to a report.

mod check;
pub mod dataset;
mod experiment;
mod folder;
mod host;
mod judge;
mod manifest;
mod record;
mod report;
mod run;
mod scan;
mod score;
mod tune;

pub use experiment::{Eos, Experiment, Overrides};
pub use host::Host;
pub use record::Record;
pub use report::{ReportOptions, Section, Summary, Table, report};
pub use run::{Forecast, RunOptions, Shard, forecast, run};
pub use scan::{Finding, ScanOptions, scan};
pub use score::{ScoreOptions, score};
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
