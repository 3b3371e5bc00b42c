//! What the lab asks of the program that runs it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sysinfo::{CpuRefreshKind, RefreshKind, System};
use unloop_core::{AnyModel, Error, Precision, Result, Vocabulary, mistake};

/// What the lab needs from the program around it: models, downloads, and someone to tell.
pub trait Host {
    /// A model with its weights, by its Hub name or its path.
    fn load(&self, model: &str, precision: Precision) -> Result<AnyModel>;

    /// A model's vocabulary and the length of its context, without its weights.
    fn outline(&self, model: &str) -> Result<(Arc<Vocabulary>, usize)>;

    /// The local copy of an `hf://` file.
    fn fetch(&self, url: &str) -> Result<PathBuf>;

    /// Tells the user something that is not an error.
    fn note(&self, _message: &str) {}

    /// How far a task has come. It ends when `done` reaches `total`.
    fn progress(&self, _task: &str, _done: u64, _total: u64) {}

    /// Asked between the steps of long work. An error stops it, and what is finished is kept.
    fn carry_on(&self) -> Result<()> {
        Ok(())
    }

    /// Registers the strategies, scores and metrics of a Python file.
    fn load_plugin(&self, file: &Path) -> Result<()> {
        Err(needs_python(file))
    }
}

/// Why a program without Python cannot load a plugin.
pub fn needs_python(plugin: &Path) -> Error {
    mistake!(
        "{} is Python, so it needs the `unloop` command of the Python package, unloop-lm",
        plugin.display()
    )
}

pub(crate) fn hardware() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let cpu = system.iter().flat_map(System::cpus).next().map_or("", |cpu| cpu.brand().trim());
    format!("{cpu} ({}), {} threads", std::env::consts::ARCH, rayon::current_num_threads())
}
