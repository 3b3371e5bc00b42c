//! From run folders to tables, plots and a page.

pub(crate) mod analysis;
mod chart;
pub(crate) mod documents;
mod judged;
mod measure;
mod outside;
mod plots;
mod sample;
mod statistics;
mod study;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod texts;

use std::path::{Path, PathBuf};

use serde::Serialize;
use unloop_core::{Result, require};
use unloop_metrics::{Metric, Setting};

use self::analysis::Analysis;
pub(crate) use self::study::{Study, read_samples};
pub use self::summary::{Section, Summary, Table};
use crate::Host;
use crate::store::{Folder, Manifest, View, read_manifest};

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
    let mut study = Study::new(host, &views, own.as_ref())?;
    require!(
        runs.len() == 1 || study.panels.iter().any(|panel| !panel.groups.is_empty()),
        "these runs have no prompt and seed in common"
    );
    let taken = [metric_names()?, ["n", "group", "finish"].map(String::from).into()].concat();
    options.extra.iter().try_for_each(|file| study.join(file, &taken))?;
    study.publish(&own.map_or_else(|| Folder::lock(&options.out), Ok)?)
}

/// Fails if someone's new metric has the name of another, as no table could hold both.
pub(crate) fn metric_names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for Metric { name, .. } in Metric::all(&Setting::default()) {
        require!(!names.contains(&name), "two metrics are called `{name}`; rename yours");
        names.push(name);
    }
    Ok(names)
}

#[derive(Serialize)]
struct Plot {
    file: String,
    title: String,
    caption: &'static str,
    svg: String,
}

#[derive(Serialize)]
struct Page<'a> {
    summary: &'a Summary,
    manifests: &'a [Manifest],
    /// These two are by model.
    plots: Vec<Vec<Plot>>,
    texts: Vec<texts::Texts>,
}

/// Writes an SVG and a CSV for each chart, and returns them by model.
fn write_plots(folder: &Folder, analysis: &Analysis) -> Result<Vec<Vec<Plot>>> {
    let (mut plots, mut names) = (Vec::new(), Vec::new());
    for (number, findings) in (1..).zip(&analysis.panels) {
        let prefix = if analysis.panels.len() > 1 { format!("model-{number}-") } else { String::new() };
        let charts = plots::charts(analysis, findings);
        names.extend(
            charts.iter().flat_map(|chart| ["svg", "csv"].map(|end| format!("{prefix}{}.{end}", chart.name))),
        );
        folder.list_plots(&names)?;
        let write = |chart: chart::Chart| {
            let (file, svg) = (format!("{prefix}{}", chart.name), chart.svg());
            folder.write(&format!("plots/{file}.svg"), &svg)?;
            folder.replace(&format!("plots/{file}.csv"), |out| tables::write_csv(out, chart.table()))?;
            Ok(Plot { file, svg, caption: chart.caption(), title: chart.title })
        };
        plots.push(charts.into_iter().map(write).collect::<Result<_>>()?);
    }
    Ok(plots)
}

impl Study {
    /// Writes every file of the report.
    pub(crate) fn publish(&self, folder: &Folder) -> Result<Summary> {
        let analysis = Analysis::new(self);
        folder.remove_report()?;
        folder.replace("summary.csv", |out| tables::write_csv(out, tables::summary(&analysis)))?;
        folder.replace("comparisons.csv", |out| tables::write_csv(out, tables::comparisons(&analysis)))?;
        folder.replace("metrics.parquet", |out| tables::write_metrics(out, &analysis))?;
        if read_manifest(&folder.path)?.is_some_and(|manifest| manifest.settings.trace) {
            tables::write_trace(folder)?;
        }

        let plots = write_plots(folder, &analysis)?;
        let summary = Summary::new(&analysis);
        let texts = self.panels.iter().map(texts::texts).collect();
        let context =
            documents::context(&Page { summary: &summary, manifests: &self.manifests, plots, texts });
        for template in documents::TEMPLATES {
            folder.replace(template.0, |out| documents::render(out, template, &context))?;
        }
        Ok(summary)
    }
}
