//! From an experiment file to a run folder, and from a run folder to a report.

#![warn(missing_docs)]

mod analysis;
mod check;
pub mod dataset;
mod embedder;
mod experiment;
mod hash;
mod host;
mod identity;
mod judge;
mod model_name;
mod names;
mod pairs;
mod report;
mod run;
mod scan;
mod score;
mod store;
mod tune;

pub use experiment::{Experiment, Overrides};
pub use host::{Host, needs_python};
pub use pairs::{Pair, PairOptions, pairs};
pub use report::{ReportOptions, Section, Sentence, Summary, Table, report};
pub use run::{Forecast, Ran, RunOptions, forecast, run};
pub use scan::{Finding, ScanOptions, scan};
pub use score::{ScoreOptions, score};
pub use store::{Eos, Record, Shard};
pub use tune::{TuneOptions, Tuned, tune};
