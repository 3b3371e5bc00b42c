//! From run folders to tables, plots and a page.

mod answer;
mod axis;
mod chart;
pub(crate) mod documents;
mod figures;
mod format;
mod look;
mod page;
mod parquet;
mod plots;
mod results;
mod summary;
mod tables;
mod texts;
mod verdicts;
pub(crate) mod viewer;

use std::path::{Path, PathBuf};

use unloop_core::{Result, require};
use unloop_metrics::Goal;

pub use self::answer::Sentence;
pub use self::figures::Table;
use self::results::{Results, chosen_metrics};
pub use self::summary::{Section, Summary};
use crate::analysis::{Analysis, MOST_PAIRED_ARMS, Study, metric_names};
use crate::host::Host;
use crate::store::{Folder, View, read_manifest};

/// The settings of `unloop report`.
#[derive(Default)]
pub struct ReportOptions {
    /// Where the report goes. For one run, that may be its own folder.
    pub out: PathBuf,
    /// Tables of scores made elsewhere.
    pub extra: Vec<PathBuf>,
    /// Those scores of which more is better.
    pub higher_is_better: Vec<String>,
    /// Those of which less is.
    pub lower_is_better: Vec<String>,
    /// The arm that the others are compared with, if not the first.
    pub baseline: Option<String>,
    /// The main table's metrics, if not the experiment's.
    pub metrics: Vec<String>,
}

/// Scores and reports one run again, or compares several.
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
    let own_folder =
        if is_in_place && View::exists(&options.out)? { Some(Folder::lock(&options.out)?) } else { None };
    let views: Vec<View> = runs.iter().map(|run| View::open(run)).collect::<Result<_>>()?;
    if let Some(folder) = &own_folder {
        views[0].write(folder)?;
    }
    // A run folder may be anyone's, so no code is run on its word.
    for plugin in views.iter().flat_map(|view| &view.manifest.settings.plugins) {
        host.note(&format!("The run had the plugin {plugin}. Its metrics are reported only with --plugin."));
    }
    let mut study = Study::new(host, &views, own_folder.as_ref())?;
    require!(
        runs.len() == 1 || study.panels.iter().any(|panel| !panel.groups.is_empty()),
        "these runs have no prompt and seed in common"
    );
    if let Some(name) = &options.baseline {
        study.set_baseline(name).map_err(|error| error.within("--baseline"))?;
    }
    study.embed(host, &views, own_folder.as_ref())?;
    let reserved_names = [metric_names()?, ["n", "group", "finish"].map(String::from).into()].concat();
    for file in &options.extra {
        study.join(file, &reserved_names)?;
    }
    for (names, goal) in [(&options.higher_is_better, Goal::Higher), (&options.lower_is_better, Goal::Lower)]
    {
        for name in names {
            study.set_goal(name, goal)?;
        }
    }
    let folder = match own_folder {
        Some(folder) => folder,
        None => Folder::lock(&options.out)?,
    };
    publish(&Analysis::new(&study), &options.metrics, &folder)
}

/// Writes every file of the report. With no `metrics`, the main ones are the experiment's.
pub(crate) fn publish(analysis: &Analysis, metrics: &[String], folder: &Folder) -> Result<Summary> {
    let study = analysis.study;
    let mut notes = study.notes.clone();
    let chosen = chosen_metrics(analysis, metrics, &mut notes)?;
    let results: Vec<Results> =
        analysis.panels.iter().map(|findings| Results::new(findings, chosen.as_deref())).collect();
    if study.panels.iter().any(|panel| panel.arms.len() > 1 + MOST_PAIRED_ARMS) {
        notes.push(format!(
            "Only the baseline and the {MOST_PAIRED_ARMS} least repetitive arms are compared with each other, and the answer chooses among those."
        ));
    }

    folder.remove_report()?;
    folder.replace("summary.csv", |out| tables::write_csv(out, tables::summary(analysis)))?;
    folder.replace("comparisons.csv", |out| tables::write_csv(out, tables::comparisons(&results)))?;
    folder.replace("pairwise.csv", |out| tables::write_csv(out, tables::pairwise(&results)))?;
    folder.replace("metrics.parquet", |out| tables::write_metrics(out, analysis))?;
    if read_manifest(&folder.path)?.is_some_and(|manifest| manifest.settings.trace) {
        tables::write_trace(folder)?;
    }

    let summary = Summary::new(study, &results, notes);
    page::write(folder, &study.manifests, &results, &summary)?;
    Ok(summary)
}
