use std::path::PathBuf;
use std::sync::Arc;

use sysinfo::System;
use unloop_core::{AnyModel, Precision, Result, Vocabulary};

/// What the lab needs from the program around it: models, downloads, and someone to tell.
pub trait Host {
    fn load(&self, model: &str, precision: Precision) -> Result<AnyModel>;

    /// A model's vocabulary and the length of its context, without its weights.
    fn outline(&self, model: &str) -> Result<(Arc<Vocabulary>, usize)>;

    /// The local copy of an `hf://` file.
    fn fetch(&self, url: &str) -> Result<PathBuf>;

    fn note(&self, _message: &str) {}

    /// How far a task has come. It ends when `done` reaches `total`.
    fn progress(&self, _task: &str, _done: u64, _total: u64) {}
}

/// Half of the memory that is free now, within any container's or cluster job's limit.
pub fn default_kv_memory() -> usize {
    let mut system = System::new();
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
        system.process(pid)?.cgroup_limits()
    });
    let limit = own
        .or_else(|| system.cgroup_limits())
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    match system.available_memory().min(limit) {
        0 => 2 << 30,
        free => (free / 2) as usize,
    }
}

pub(crate) fn hardware() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    let cpu = system.cpus().first().map_or("", |cpu| cpu.brand().trim());
    format!("{cpu} ({}), {} threads", std::env::consts::ARCH, rayon::current_num_threads())
}
