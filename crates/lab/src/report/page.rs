//! Gathers what the page shows, and writes it with its plots, its Markdown and its LaTeX.

use serde::Serialize;
use unloop_core::Result;

use super::{Summary, chart, documents, plots, tables, texts};
use crate::analysis::Analysis;
use crate::store::{Folder, Manifest};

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
    let mut plots = Vec::new();
    let mut names = Vec::new();
    for (number, findings) in (1..).zip(&analysis.panels) {
        let prefix = if analysis.panels.len() > 1 { format!("model-{number}-") } else { String::new() };
        let charts = plots::charts(analysis, findings);
        names.extend(
            charts.iter().flat_map(|chart| ["svg", "csv"].map(|end| format!("{prefix}{}.{end}", chart.name))),
        );
        folder.list_plots(&names)?;
        let write = |chart: chart::Chart| {
            let file = format!("{prefix}{}", chart.name);
            let svg = chart.svg();
            folder.write(&format!("plots/{file}.svg"), &svg)?;
            folder.replace(&format!("plots/{file}.csv"), |out| tables::write_csv(out, chart.table()))?;
            Ok(Plot { file, svg, caption: chart.caption(), title: chart.title })
        };
        plots.push(charts.into_iter().map(write).collect::<Result<_>>()?);
    }
    Ok(plots)
}

pub fn write(folder: &Folder, analysis: &Analysis, summary: &Summary) -> Result<()> {
    let plots = write_plots(folder, analysis)?;
    let texts = analysis.study.panels.iter().map(texts::texts).collect();
    let context = documents::context(&Page { summary, manifests: &analysis.study.manifests, plots, texts });
    for template in documents::TEMPLATES {
        folder.replace(template.0, |out| documents::render(out, template, &context))?;
    }
    Ok(())
}
