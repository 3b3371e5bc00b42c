//! Gathers what the page shows, and writes it with its plots, its Markdown and its LaTeX.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use unloop_core::Result;
use unloop_strategies::Entry;

use super::figures::{self, Heading, Table};
use super::look::Look;
use super::results::Results;
use super::viewer::Blocks;
use super::{Summary, documents, plots, tables, texts};
use crate::names::plain;
use crate::store::{Folder, Manifest};

#[derive(Serialize)]
struct Page<'a> {
    summary: &'a Summary,
    manifests: &'a [Manifest],
    /// Beside the summary's sections.
    models: Vec<ModelDetails<'a>>,
    glossary: IndexMap<&'a str, Heading>,
}

#[derive(Serialize)]
struct ModelDetails<'a> {
    ranking: Table,
    /// By arm: how the others differ from it.
    differences: IndexMap<&'a str, Table>,
    arms: IndexMap<&'a str, ArmDetails>,
    plots: Vec<Plot>,
    blocks: Blocks,
}

#[derive(Serialize)]
struct ArmDetails {
    marker: String,
    strategies: Vec<StrategyDetails>,
    column: Option<String>,
}

#[derive(Serialize)]
struct StrategyDetails {
    name: String,
    /// Those that are not at their defaults, such as `min_length=4`.
    settings: Vec<String>,
    /// Empty if this program does not have it.
    about: String,
}

#[derive(Serialize)]
struct Plot {
    file: String,
    title: String,
    caption: &'static str,
    svg: String,
}

fn strategy(settings: &Value) -> StrategyDetails {
    let name = plain(&settings["use"]);
    let entry = Entry::named(&name).ok();
    let keys = entry.as_ref().map(|entry| entry.keys()).unwrap_or_default();
    let is_set = |(name, value): &(&String, &Value)| {
        *name != "use"
            && !value.is_null()
            && !keys.iter().any(|key| key.name == **name && key.default == **value)
    };
    let set = settings.as_object().into_iter().flatten().filter(is_set);
    let help = entry.map(|entry| entry.help()).unwrap_or_default();
    StrategyDetails {
        name,
        settings: set.map(|(key, value)| format!("{key}={}", plain(value))).collect(),
        about: help.split("\n\n").next().unwrap_or_default().to_owned(),
    }
}

/// Writes an SVG and a CSV for each chart. `written` lists the files so far.
fn write_plots(
    folder: &Folder,
    results: &Results,
    prefix: &str,
    written: &mut Vec<String>,
) -> Result<Vec<Plot>> {
    let mut plots = Vec::new();
    for chart in plots::charts(results) {
        let file = format!("{prefix}{}", chart.name);
        written.extend(["svg", "csv"].map(|end| format!("{file}.{end}")));
        folder.list_plots(written)?;
        let svg = chart.svg();
        folder.write(&format!("plots/{file}.svg"), &svg)?;
        folder.replace(&format!("plots/{file}.csv"), |out| tables::write_csv(out, chart.table()))?;
        plots.push(Plot { file, svg, caption: chart.caption, title: chart.title });
    }
    Ok(plots)
}

fn model<'a>(results: &Results<'a>, plots: Vec<Plot>) -> ModelDetails<'a> {
    let panel = results.findings.panel;
    let mut arms = IndexMap::new();
    for column in panel.columns() {
        let strategies = column.facts.strategies.iter().map(strategy).collect();
        arms.insert(
            column.facts.name.as_str(),
            ArmDetails {
                marker: Look::of(panel, column).marker((0, 0), 1.0),
                strategies,
                column: column.facts.column.clone(),
            },
        );
    }
    let compared = [0].into_iter().chain(results.comparisons.paired.iter().copied());
    ModelDetails {
        ranking: figures::ranking(results),
        differences: compared.map(|arm| (results.name(arm), figures::differences(results, arm))).collect(),
        arms,
        plots,
        blocks: texts::texts(results),
    }
}

pub fn write(folder: &Folder, manifests: &[Manifest], all: &[Results], summary: &Summary) -> Result<()> {
    let mut page = Page { summary, manifests, models: Vec::new(), glossary: IndexMap::new() };
    let mut written = Vec::new();
    for (number, results) in (1..).zip(all) {
        let prefix = if all.len() > 1 { format!("model-{number}-") } else { String::new() };
        page.models.push(model(results, write_plots(folder, results, &prefix, &mut written)?));
        let metrics = results.choice.all().map(|metric| results.metric(metric));
        page.glossary.extend(metrics.map(|metric| (metric.name.as_str(), Heading::new(metric))));
    }
    let context = documents::context(&page);
    for name in ["report.html", "report.md", "table.tex"] {
        folder.replace(name, |out| documents::render(out, name, &context))?;
    }
    Ok(())
}
