//! The findings in words and tables, for the terminal and every document.

use serde::Serialize;

use super::answer::{Sentence, answer};
use super::figures::{self, Table};
use super::format::count;
use super::results::Results;
use super::verdicts::{ArmVerdict, verdict};
use crate::analysis::Study;

/// A report's findings, written out.
#[derive(Serialize)]
pub struct Summary {
    /// The experiment's name, or those of the runs compared.
    pub name: String,
    /// With several models, the lost answers of them all, so that none hides behind the first.
    pub alarms: Vec<Sentence>,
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
    /// Which arms to use, what they break and cost, and what the run cannot tell.
    pub answer: Vec<Sentence>,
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
    pub worst: Vec<WorstCase>,
}

/// The text for which an arm drew most tokens.
#[derive(Serialize)]
pub struct WorstCase {
    /// The arm's name.
    pub arm: String,
    /// The prompt's id, with its turn and seed where those vary.
    pub prompt: String,
    /// Its draws, discarded ones too.
    pub drawn: usize,
    /// The tokens that it kept.
    pub tokens: usize,
    /// How many times it went back.
    pub rewinds: usize,
    /// Its tokens that completed a match which could not be rewound.
    pub let_through: usize,
}

impl Summary {
    pub(super) fn new(study: &Study, results: &[Results], notes: Vec<String>) -> Self {
        let max_tokens = study.manifests[0].settings.max_tokens;
        let sections: Vec<Section> =
            results.iter().map(|results| Section::new(results, max_tokens)).collect();
        let mut alarms = Vec::new();
        if sections.len() > 1 {
            for section in &sections {
                let own = section.answer.iter().filter(|sentence| sentence.is_alarm);
                alarms.extend(own.map(|sentence| sentence.after(format!("With {}, ", section.model))));
            }
        }
        Self { name: study.name.clone(), alarms, notes, sections }
    }
}

impl Section {
    fn new(results: &Results, max_tokens: usize) -> Self {
        let panel = results.findings.panel;
        let design = format!(
            "Each arm has {} of up to {max_tokens} tokens, from {} and {}. Intervals are 95%. Differences are paired by prompt and seed, and corrected for the number of arms and metrics.",
            count(panel.groups.len(), "text"),
            count(panel.group_count(), "independent prompt group"),
            count(panel.seed_count(), "seed"),
        );
        Self {
            model: panel.model.clone(),
            baseline: results.name(0).to_owned(),
            answer: answer(results),
            design,
            has_human: panel.human.is_some(),
            verdicts: (1..panel.arms.len()).map(|arm| verdict(results, arm)).collect(),
            table: figures::estimates(results, &results.choice.main),
            rest: figures::estimates(results, &results.choice.rest),
            worst: worst_cases(results),
        }
    }
}

fn worst_cases(results: &Results) -> Vec<WorstCase> {
    let panel = results.findings.panel;
    let labels = panel.labels();
    let mut cases = Vec::new();
    for column in &panel.arms {
        let texts = column.samples.iter().map(|sample| (sample.unit, &sample.record.generation));
        let troubled = texts.filter(|(_, generation)| generation.rewinds.len() + generation.let_through > 0);
        if let Some((unit, generation)) = troubled.max_by_key(|(_, generation)| generation.drawn) {
            cases.push(WorstCase {
                arm: column.facts.name.clone(),
                prompt: labels[unit].clone(),
                drawn: generation.drawn,
                tokens: generation.tokens.len(),
                rewinds: generation.rewinds.len(),
                let_through: generation.let_through,
            });
        }
    }
    cases
}
