//! The findings in words and tables, for the terminal and every document.

use serde::Serialize;

use crate::analysis::{Analysis, Cell, Estimate, Findings, Verdict};

/// A report's findings, written out.
#[derive(Serialize)]
pub struct Summary {
    /// The experiment's name, or those of the runs compared.
    pub name: String,
    /// What a reader should know about what is missing.
    pub notes: Vec<String>,
    /// One for each model.
    pub sections: Vec<Section>,
}

/// One model's findings.
#[derive(Serialize)]
pub struct Section {
    /// The model's name.
    pub model: String,
    /// The arm that the others are compared with.
    pub baseline: String,
    /// How many texts there are and how they were compared, in words.
    pub design: String,
    /// Whether the dataset has references.
    pub has_human: bool,
    /// One for each arm but the baseline.
    pub verdicts: Vec<ArmVerdict>,
    /// The main metrics, with a row for each arm.
    pub table: Table,
    /// The others.
    pub rest: Table,
    /// The costliest text of each arm that rewinds.
    pub worst: Table,
}

/// How an arm compares with the baseline, in words.
#[derive(Serialize)]
pub struct ArmVerdict {
    /// The arm's name.
    pub arm: String,
    /// What follows the name, such as "is better on 2 measures".
    pub headline: String,
    /// Sentences that name the metrics behind the headline.
    pub details: Vec<String>,
}

/// Figures by arm.
#[derive(Serialize)]
pub struct Table {
    /// The headings, other than that of the arms' names.
    pub columns: Vec<String>,
    /// One for each arm that it shows.
    pub rows: Vec<TableRow>,
}

/// One arm's figures.
#[derive(Serialize)]
pub struct TableRow {
    /// The arm's name.
    pub arm: String,
    /// One for each column.
    pub figures: Vec<Figure>,
}

/// A number, written out. Whatever is not known is empty.
#[derive(Default, Serialize)]
pub struct Figure {
    /// The estimate.
    pub value: String,
    /// Its 95% interval, such as "0.12 to 0.18".
    pub interval: String,
    /// How it compares with the baseline's, if it differs.
    pub verdict: &'static str,
}

impl Figure {
    fn plain(value: impl ToString) -> Self {
        Self { value: value.to_string(), ..Self::default() }
    }
}

/// Writes one metric's numbers, all with the same decimals.
#[derive(Clone, Copy)]
struct Format(usize);

impl Format {
    fn of(findings: &Findings, metric: usize) -> Self {
        let largest = findings
            .cells()
            .filter_map(|cell| cell.estimates[metric].value)
            .fold(0.0, |largest, value| value.abs().max(largest));
        Self(match largest {
            ..=1.0 => 3,
            ..20.0 => 2,
            _ => 1,
        })
    }

    fn number(self, value: Option<f64>) -> String {
        let scale = 10f64.powi(self.0 as i32);
        // Adding zero turns -0 into 0.
        value.map_or(String::new(), |value| format!("{:.*}", self.0, (value * scale).round() / scale + 0.0))
    }

    fn interval(self, estimate: Estimate) -> String {
        estimate.interval.map_or(String::new(), |[low, high]| {
            format!("{} to {}", self.number(Some(low)), self.number(Some(high)))
        })
    }
}

impl Summary {
    pub(super) fn new(analysis: &Analysis) -> Self {
        let sections = analysis.panels.iter().map(|findings| Section::new(analysis, findings)).collect();
        Self { name: analysis.study.name.clone(), notes: analysis.study.notes.clone(), sections }
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Section {
    fn new(analysis: &Analysis, findings: &Findings) -> Self {
        let headline = analysis.headline();
        let panel = findings.panel;
        let rest = analysis
            .metrics
            .iter()
            .filter_map(|metric| analysis.metric(&metric.name))
            .filter(|index| !headline.contains(index));
        let seeds =
            panel.arms[0].samples.iter().map(|sample| sample.seed).collect::<foldhash::HashSet<_>>().len();
        let texts = count(panel.groups.len(), "text");
        let groups = panel.groups.iter().max().map_or(0, |last| last + 1);
        let length = analysis.study.manifests[0].settings.max_tokens;
        let design = format!(
            "Each arm has {texts} of up to {length} tokens, from {} and {}. Intervals are 95%. Differences are paired by prompt and seed, and corrected for {}.",
            count(groups, "independent prompt group"),
            count(seeds, "seed"),
            count(panel.arms.len() - 1, "comparison"),
        );
        Self {
            model: panel.model.clone(),
            baseline: panel.arms[0].facts.name.clone(),
            design,
            has_human: panel.human.is_some(),
            verdicts: findings.arms[1..]
                .iter()
                .map(|cell| verdict(analysis, findings, cell, &headline))
                .collect(),
            rest: table(analysis, findings, &rest.collect::<Vec<_>>()),
            table: table(analysis, findings, &headline),
            worst: worst_cases(findings),
        }
    }
}

fn table(analysis: &Analysis, findings: &Findings, metrics: &[usize]) -> Table {
    let formats: Vec<Format> = metrics.iter().map(|&metric| Format::of(findings, metric)).collect();
    let row = |cell: &Cell| {
        let figure = |(&metric, format): (&usize, &Format)| {
            let verdict = cell
                .differences
                .get(metric)
                .map(|difference| difference.verdict)
                .filter(|&verdict| verdict != Verdict::NoDifference);
            let estimate = cell.estimates[metric];
            Figure {
                value: format.number(estimate.value),
                interval: format.interval(estimate),
                verdict: verdict.map_or("", Verdict::name),
            }
        };
        let figures = [Figure::plain(cell.column.samples.len())]
            .into_iter()
            .chain(metrics.iter().zip(&formats).map(figure));
        TableRow { arm: cell.column.facts.name.clone(), figures: figures.collect() }
    };
    let columns =
        ["n"].into_iter().chain(metrics.iter().map(|&metric| analysis.metrics[metric].name.as_str()));
    Table { columns: columns.map(str::to_owned).collect(), rows: findings.cells().map(row).collect() }
}

fn worst_cases(findings: &Findings) -> Table {
    let row = |cell: &Cell| {
        let generations = || cell.column.samples.iter().map(|sample| &sample.record.generation);
        let costliest =
            &cell.column.samples.iter().max_by_key(|sample| sample.record.generation.drawn)?.record;
        let most_rewinds = generations().map(|generation| generation.rewinds.len()).max()?;
        let most_let_through = generations().map(|generation| generation.let_through).max()?;
        let figures = [
            costliest.generation.drawn.to_string(),
            costliest.prompt_id.clone(),
            most_rewinds.to_string(),
            most_let_through.to_string(),
        ];
        (most_rewinds + most_let_through > 0).then(|| TableRow {
            arm: cell.column.facts.name.clone(),
            figures: figures.map(Figure::plain).into(),
        })
    };
    let columns = ["most draws", "on prompt", "most rewinds", "most let through"].map(str::to_owned).into();
    Table { columns, rows: findings.arms.iter().filter_map(row).collect() }
}

fn verdict(analysis: &Analysis, findings: &Findings, cell: &Cell, metrics: &[usize]) -> ArmVerdict {
    let with = |verdict: Verdict| {
        metrics.iter().copied().filter(move |&metric| cell.differences[metric].verdict == verdict)
    };
    let name = |metric: usize| analysis.metrics[metric].name.clone();
    let verdicts = [Verdict::Better, Verdict::Worse, Verdict::Higher, Verdict::Lower, Verdict::NoDifference];
    let change = |metric: usize| {
        let difference = &cell.differences[metric];
        let format = Format::of(findings, metric);
        let [arm, baseline] = difference.sides.map(|side| format.number(side));
        format!("{} {baseline} → {arm} (change {})", name(metric), format.interval(difference.estimate))
    };
    let losses: Vec<_> =
        with(Verdict::Worse).filter(|&metric| analysis.metrics[metric].is_vital).map(change).collect();
    let headline = match verdicts.map(|verdict| with(verdict).count()) {
        _ if cell.column.failed > 0 => {
            format!("gets no verdict, as it failed on {}", count(cell.column.failed, "text"))
        }
        _ if findings.arms[0].column.failed > 0 => {
            "gets no verdict, as the baseline failed on some texts".into()
        }
        _ if !losses.is_empty() => format!("loses right answers: {}", losses.join(", ")),
        [0, 0, 0, 0, 0] => "cannot be compared on so few prompts".into(),
        [0, 0, 0, 0, _] => "is no different".into(),
        [0, 0, ..] => "is neither better nor worse".into(),
        [better, 0, ..] => format!("is better on {}", count(better, "measure")),
        [0, worse, ..] => format!("is worse on {}", count(worse, "measure")),
        [better, worse, ..] => format!("is better on {} and worse on {worse}", count(better, "measure")),
    };

    let labels = [
        (Verdict::Better, "Better"),
        (Verdict::Worse, "Worse"),
        (Verdict::Higher, "Higher"),
        (Verdict::Lower, "Lower"),
    ];
    let mut lists: Vec<_> =
        labels.map(|(verdict, label)| (label, with(verdict).map(change).collect::<Vec<_>>())).into();
    lists.push(("No difference found", with(Verdict::NoDifference).map(name).collect()));
    let sentences = lists
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(label, items)| format!("{label}: {}.", items.join(", ")));
    let cut = cell
        .was_cut
        .then(|| "Lengths differ, so each pair of texts is compared at the shorter one's length.".to_owned());
    ArmVerdict { arm: cell.column.facts.name.clone(), headline, details: sentences.chain(cut).collect() }
}
