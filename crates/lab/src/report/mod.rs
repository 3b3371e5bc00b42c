//! From run folders to tables, plots and a page.

mod chart;
pub(crate) mod documents;
mod page;
mod plots;
mod summary;
mod tables;
mod texts;

use std::path::{Path, PathBuf};

use unloop_core::{Result, require};

pub use self::summary::{Section, Summary, Table};
use crate::analysis::{Analysis, Study, metric_names};
use crate::host::Host;
use crate::store::{Folder, View, read_manifest};

/// The settings of `unloop report`.
pub struct ReportOptions {
    /// Where the report goes. For one run, that may be its own folder.
    pub out: PathBuf,
    /// Tables of scores made elsewhere.
    pub extra: Vec<PathBuf>,
}

/// Scores and reports one run again, or compares several with the first one's baseline.
pub fn report(host: &dyn Host, runs: &[PathBuf], options: &ReportOptions) -> Result<Summary> {
    let is_out = |run: &Path| {
        run.canonicalize().is_ok_and(|run| options.out.canonicalize().is_ok_and(|out| out == run))
    };
    let is_in_place = matches!(runs, [run] if is_out(run));
    require!(
        is_in_place || !View::exists(&options.out)?,
        "{} holds a run of its own; choose another --out",
        options.out.display()
    );

    // A run that is reported elsewhere is only read.
    let own = (is_in_place && View::exists(&options.out)?).then(|| Folder::lock(&options.out)).transpose()?;
    let views: Vec<View> = runs.iter().map(|run| View::open(run)).collect::<Result<_>>()?;
    if let Some(folder) = &own {
        views[0].write(folder)?;
    }
    // A run folder may be anyone's, so no code is run on its word.
    for plugin in views.iter().flat_map(|view| &view.manifest.settings.plugins) {
        host.note(&format!("The run had the plugin {plugin}. Its metrics are reported only with --plugin."));
    }
    let mut study = Study::new(host, &views, own.as_ref())?;
    require!(
        runs.len() == 1 || study.panels.iter().any(|panel| !panel.groups.is_empty()),
        "these runs have no prompt and seed in common"
    );
    study.embed(host, &views, own.as_ref())?;
    let taken = [metric_names()?, ["n", "group", "finish"].map(String::from).into()].concat();
    for file in &options.extra {
        study.join(file, &taken)?;
    }
    let folder = match own {
        Some(folder) => folder,
        None => Folder::lock(&options.out)?,
    };
    publish(&study, &folder)
}

/// Writes every file of the report.
pub(crate) fn publish(study: &Study, folder: &Folder) -> Result<Summary> {
    let analysis = Analysis::new(study);
    folder.remove_report()?;
    folder.replace("summary.csv", |out| tables::write_csv(out, tables::summary(&analysis)))?;
    folder.replace("comparisons.csv", |out| tables::write_csv(out, tables::comparisons(&analysis)))?;
    folder.replace("metrics.parquet", |out| tables::write_metrics(out, &analysis))?;
    if read_manifest(&folder.path)?.is_some_and(|manifest| manifest.settings.trace) {
        tables::write_trace(folder)?;
    }

    let summary = Summary::new(&analysis);
    page::write(folder, &analysis, &summary)?;
    Ok(summary)
}
