//! From run folders to findings: the texts are aligned by prompt and seed, measured, and compared.

mod align;
mod checker;
mod choice;
mod compare;
mod decision;
mod embedded;
mod external_scores;
mod findings;
mod judged;
mod measure;
mod resamples;
mod sample;
mod statistics;
#[cfg(test)]
mod tests;

use unloop_core::{Result, require};
use unloop_metrics::{Metric, Setting};

pub use self::align::{Column, Panel, Study, read_samples};
pub use self::choice::{MetricChoice, find_metric};
pub use self::compare::{Comparisons, Difference, MOST_PAIRED_ARMS, Verdict};
pub use self::decision::Decision;
pub use self::findings::{Analysis, Cell, Findings};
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
