//! Settings from environment variables.

use std::time::Duration;

use unloop_core::{Result, mistake};

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn seconds(name: &str) -> Result<Option<Duration>> {
    let seconds = variable(name).map(|seconds| seconds.parse::<u32>()).transpose();
    let seconds = seconds.map_err(|_| mistake!("{name} takes a whole number of seconds"))?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
}
