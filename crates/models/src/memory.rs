//! How much memory this process can count on.

use std::path::PathBuf;

use sysinfo::System;
use unloop_core::{Result, failure};

const SPARE_IF_UNKNOWN: usize = 2 << 30;

/// All the memory and what is free of it, within any container's or cluster job's limit. 0 is unknown.
fn total_and_free() -> [u64; 2] {
    let Ok(mut system) = System::new() else { return [0, 0] };
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
        system.process(pid)?.cgroup_limits()
    });
    let (limit, used) = own
        .or_else(|| system.cgroup_limits())
        .map_or((u64::MAX, 0), |limits| (limits.total_memory, limits.rss));
    [system.total_memory().min(limit), system.available_memory().min(limit.saturating_sub(used))]
}

/// Half of the memory that is free now. The system counts `mapped` files as free, though they are in use.
pub fn spare(mapped: &[PathBuf]) -> usize {
    let [_, free] = total_and_free();
    if free == 0 {
        return SPARE_IF_UNKNOWN;
    }
    // However large the files are, a single text must have room.
    (free.saturating_sub(size_of_files(mapped)) / 2).max(free / 16) as usize
}

pub fn size_of_files(files: &[PathBuf]) -> u64 {
    files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

/// Refuses weights of a `size` for which the system would kill the process halfway through loading.
pub fn check_fits(size: u64) -> Result<()> {
    let [total, _] = total_and_free();
    if total > 0 && size > total {
        return Err(failure!(
            "its weights take {} MB, and there are {} MB of memory; use a smaller model or a more quantised GGUF file",
            size >> 20,
            total >> 20
        ));
    }
    Ok(())
}
