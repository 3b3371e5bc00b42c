//! Writing to a run folder. A view is replaced whole, so a crash leaves none half changed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use unloop_core::{Error, Result, failure, require};

use super::lines::{files_in, if_present};
use super::{Appender, Log, STORE, View};

pub const GENERATIONS: &str = "generations.jsonl";
pub const REFERENCES: &str = "references.jsonl";
const REPORT: [&str; 8] = [
    "report.html",
    "report.md",
    "table.tex",
    "summary.csv",
    "comparisons.csv",
    "pairwise.csv",
    "metrics.parquet",
    "trace.parquet",
];
/// Names the plots that we wrote, as users keep figures of their own beside them.
const PLOT_LIST: &str = "plots/.written";
/// Also marks a folder as ours.
const LOCK: &str = ".lock";
const DRAFT: &str = ".unloop-draft";

pub fn io_failure(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failure!("{}", path.display()).because(error)
}

/// A name that no other process, on any machine, will take. Later ones sort later.
fn unique_name() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{:020}-{:08x}", now.as_nanos(), rand::random::<u32>())
}

pub struct Folder {
    pub path: PathBuf,
    lock: File,
}

impl Folder {
    /// For adding to the store, which any number of processes may do at once.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.join(LOCK).exists() && !View::exists(path)? {
            for name in REPORT.iter().chain(&[GENERATIONS, REFERENCES, "plots"]) {
                require!(
                    !path.join(name).exists(),
                    "{} has a {name} that is not ours to replace; choose another --out",
                    path.display()
                );
            }
        }
        let lock = fs::create_dir_all(path)
            .and_then(|()| File::options().create(true).append(true).open(path.join(LOCK)));
        Ok(Self { path: path.to_owned(), lock: lock.map_err(io_failure(path))? })
    }

    /// For writing the views too. The lock only saves two runs from doing the same work, so a file system without one will do.
    pub fn lock(path: &Path) -> Result<Self> {
        let folder = Self::open(path)?;
        match folder.lock.try_lock() {
            Ok(()) => folder.remove_drafts()?,
            Err(fs::TryLockError::Error(_)) => {}
            Err(fs::TryLockError::WouldBlock) => {
                return Err(failure!(
                    "another run is writing to {}; wait for it, or choose another --out",
                    path.display()
                ));
            }
        }
        Ok(folder)
    }

    /// Those that a killed process left among the views.
    fn remove_drafts(&self) -> Result<()> {
        for path in [files_in(&self.path)?, files_in(&self.path.join("plots"))?].concat() {
            if path.to_string_lossy().ends_with(DRAFT) {
                fs::remove_file(&path).map_err(io_failure(&path))?;
            }
        }
        Ok(())
    }

    /// A new file of the store.
    pub fn appender(&self, log: Log) -> Appender {
        Appender::new(self.path.join(new_log_name(log)))
    }

    /// Replaces a file with what `write` writes, or leaves it as it was.
    pub fn replace(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.path.join(name);
        let draft = self.path.join(format!("{name}.{}{DRAFT}", unique_name()));
        let written = (|| {
            fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
            let mut file = BufWriter::with_capacity(1 << 20, File::create_new(&draft)?);
            write(&mut file)?;
            file.into_inner()?.sync_all()?;
            fs::rename(&draft, &path)
        })();
        written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(io_failure(&path))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        self.replace(name, |file| file.write_all(text.as_bytes()))
    }

    /// Notes the files that are about to be written in `plots/`, so that they can be removed with the report.
    pub fn list_plots(&self, names: &[String]) -> Result<()> {
        self.write(PLOT_LIST, &names.join("\n"))
    }

    /// Removes the report, which no longer describes the folder.
    pub fn remove_report(&self) -> Result<()> {
        let list = self.path.join(PLOT_LIST);
        let listed = if_present(&list, fs::read_to_string(&list))?.unwrap_or_default();
        let plots = listed.lines().filter_map(|name| Some(list.with_file_name(Path::new(name).file_name()?)));
        for path in REPORT.iter().map(|name| self.path.join(name)).chain(plots).chain([list.clone()]) {
            if_present(&path, fs::remove_file(&path))?;
        }
        Ok(())
    }
}

pub(super) fn new_log_name(log: Log) -> String {
    format!("{STORE}/{}{}", unique_name(), log.suffix())
}
