//! The lab's host on the command line: it loads models and shows progress.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use unloop_core::{AnyModel, Error, Precision, Result, Vocabulary};
use unloop_lab::{Experiment, Host};
use unloop_models::Options;

use crate::arguments::Device;
use crate::output::{printable, tell};

/// How often a log, which cannot redraw a bar, gets a line.
const LOG_EVERY: Duration = Duration::from_secs(30);

/// Registers the parts that a Python file defines.
pub type LoadPlugin = fn(&Path) -> Result<()>;

/// Real models, with progress on standard error.
pub struct Terminal {
    device: Cell<Option<unloop_models::Device>>,
    load_plugin: LoadPlugin,
    /// The task under way, and when the log last heard of it.
    task: RefCell<Option<(ProgressBar, Instant)>>,
}

impl Terminal {
    pub fn new(device: Option<Device>, load_plugin: LoadPlugin) -> Self {
        Self { device: Cell::new(device.map(Into::into)), load_plugin, task: RefCell::default() }
    }

    /// Takes the experiment's device, unless the command line has named one.
    pub fn take_device_from(&self, experiment: &Experiment) -> Result<()> {
        if let Some((name, place)) = &experiment.device {
            let device = name.parse().map_err(|error: Error| error.within(place))?;
            self.device.set(self.device.get().or(Some(device)));
        }
        Ok(())
    }
}

impl Host for Terminal {
    fn load(&self, model: &str, precision: Precision) -> Result<AnyModel> {
        unloop_models::load(model, Options { precision, device: self.device.get().unwrap_or_default() })
    }

    fn outline(&self, model: &str) -> Result<(Arc<Vocabulary>, usize)> {
        unloop_models::outline(model)
    }

    fn fetch(&self, url: &str) -> Result<PathBuf> {
        unloop_models::fetch_dataset(url)
    }

    fn load_plugin(&self, file: &Path) -> Result<()> {
        (self.load_plugin)(file)
    }

    fn note(&self, message: &str) {
        tell(&printable(message));
    }

    fn progress(&self, task: &str, done: u64, total: u64) {
        let mut current = self.task.borrow_mut();
        let (bar, logged) = current.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")
                .expect("a valid template");
            (ProgressBar::new(total).with_style(style).with_message(printable(task)), Instant::now())
        });
        // Rewinds take tokens back, but a bar that went backwards would spoil its estimate.
        bar.set_position(done.max(bar.position()));
        if done >= total {
            bar.finish_and_clear();
            *current = None;
        } else if !std::io::stderr().is_terminal() && logged.elapsed() > LOG_EVERY {
            let left = bar.elapsed().mul_f64((total - done) as f64 / done.max(1) as f64);
            self.note(&format!("{task}: {}%, {} left", 100 * done / total, HumanDuration(left)));
            *logged = Instant::now();
        }
    }
}
