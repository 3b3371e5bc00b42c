//! From run folders to findings: the texts are aligned by prompt and seed, measured, and compared with the baseline's.

mod align;
mod checker;
mod compare;
mod embedded;
mod external_scores;
mod judged;
mod measure;
mod sample;
mod statistics;
#[cfg(test)]
mod tests;

use unloop_core::{Result, require};
use unloop_metrics::{Metric, Setting};

pub use self::align::{Panel, Study, read_samples};
pub use self::compare::{Analysis, Cell, Findings, Verdict};
pub use self::sample::Sample;
pub use self::statistics::Estimate;

/// Fails if someone's new metric has the name of another, as no table could hold both.
pub fn metric_names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for Metric { name, .. } in Metric::all(&Setting::default()) {
        require!(!names.contains(&name), "two metrics are called `{name}`; rename yours");
        names.push(name);
    }
    Ok(names)
}
