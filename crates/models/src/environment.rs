//! Settings from environment variables.

use std::path::PathBuf;
use std::time::Duration;

use unloop_core::{Result, mistake};

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The user's folder for caches.
pub fn caches() -> PathBuf {
    variable("XDG_CACHE_HOME")
        .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from)
}

pub fn seconds(name: &str) -> Result<Option<Duration>> {
    let seconds = variable(name).map(|seconds| seconds.parse::<u32>()).transpose();
    let seconds = seconds.map_err(|_| mistake!("{name} takes a whole number of seconds"))?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
}
