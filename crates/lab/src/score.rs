//! Metrics for text from anywhere.

use std::path::{Path, PathBuf};

use unloop_core::{Model, Precision, Result, read_text, require};
use unloop_metrics::{Corpus, Metric, Role, Setting, Text};
use unloop_strategies::{Files, phrase_list};

use crate::dataset::{Row, read_rows};
use crate::embedder::{self, Embedded, Wanted, note_on_size};
use crate::host::Host;
use crate::judge::{Judged, Passage, judge};

/// The settings of `unloop score`.
pub struct ScoreOptions {
    /// The column that holds the texts.
    pub column: String,
    /// The model whose tokens are counted. Without one, the metrics that count tokens are left out.
    pub tokenizer: Option<String>,
    /// A model to score the likelihood of the texts.
    pub judge: Option<String>,
    /// A model whose hidden states give `mauve` and `coherence`.
    pub embedder: Option<String>,
    /// Human texts for `mauve`, row for row and in the same column. Without it, a `reference` column has them.
    pub references: Option<PathBuf>,
    /// The arithmetic of the judge and the embedder.
    pub precision: Precision,
    /// A file with a phrase on each line, for `phrase_rate`.
    pub phrases: Option<PathBuf>,
}

/// The texts in `column`. A `prompt` column gives their prompts.
pub(crate) fn passages<'a>(rows: &'a [Row], column: &str) -> Result<Vec<Passage<'a>>> {
    let passage = |row: &'a Row| {
        let has_prompt = row.get("prompt").is_some() && !column.eq_ignore_ascii_case("prompt");
        let prompt = if has_prompt { row.text("prompt")? } else { "" };
        Ok(Passage { messages: None, prompt, text: row.text(column)? })
    };
    rows.iter().map(passage).collect()
}

/// Each metric that has a value for the file's texts.
pub fn score(host: &dyn Host, file: &Path, options: &ScoreOptions) -> Result<Vec<(String, f64)>> {
    let rows = read_rows(file, &[&options.column])?;
    let passages = passages(&rows, &options.column).map_err(|error| error.within(file.display()))?;
    let phrases =
        options.phrases.as_ref().map(|path| read_text(path, Files::LIMIT)).transpose()?.unwrap_or_default();
    let phrases = phrase_list(&phrases)?.into_iter().map(str::to_owned).collect();

    let mut tokens = vec![Vec::new(); passages.len()];
    match &options.tokenizer {
        Some(model) => {
            let (vocabulary, _) = host.outline(model)?;
            tokens = passages
                .iter()
                .map(|passage| vocabulary.tokenizer().encode(passage.text))
                .collect::<Result<_>>()?;
        }
        None => host.note("metrics that count tokens are left out; give --tokenizer for them"),
    }
    let mut judged = vec![Judged::default(); passages.len()];
    if let Some(model) = &options.judge {
        judge(&mut host.load(model, options.precision)?, &passages, &Default::default(), |index, scores| {
            judged[index] = scores;
            host.progress("judge", index as u64 + 1, passages.len() as u64);
            host.carry_on()
        })?;
    }

    let mut embedded = vec![Embedded::default(); passages.len()];
    if let Some(model) = &options.embedder {
        let references = references(&rows, options)?;
        embedded = embed(host, &mut embedder::load(host, model, options.precision)?, &passages, &references)?;
    }

    let text = |index: usize| {
        let Passage { prompt, text, .. } = passages[index];
        Text {
            text,
            prompt,
            tokens: &tokens[index],
            judged: &judged[index].nll,
            embeddings: embedded[index].vectors(),
            ..Text::default()
        }
    };
    let texts: Vec<Text> = (0..passages.len()).map(text).collect();
    let corpus = Corpus::new(&texts);
    let metrics = Metric::all(&Setting { phrases, ..Setting::default() });
    let known =
        metrics.into_iter().filter(|metric| options.tokenizer.is_some() || metric.role != Role::Length);
    Ok(known.filter_map(|metric| Some((metric.name.clone(), metric.of(&corpus)?))).collect())
}

/// One for each row. It is empty where there is none.
fn references(rows: &[Row], options: &ScoreOptions) -> Result<Vec<String>> {
    let Some(file) = &options.references else {
        return Ok(rows.iter().map(|row| row.text("reference").unwrap_or_default().to_owned()).collect());
    };
    let own_rows = read_rows(file, &[&options.column])?;
    require!(
        own_rows.len() == rows.len(),
        "{} has {} references for {} texts; give one for each, in the same order",
        file.display(),
        own_rows.len(),
        rows.len()
    );
    let texts: Result<_> = own_rows.iter().map(|row| row.text(&options.column).map(str::to_owned)).collect();
    texts.map_err(|error| error.within(file.display()))
}

fn embed(
    host: &dyn Host,
    model: &mut impl Model,
    passages: &[Passage],
    references: &[String],
) -> Result<Vec<Embedded>> {
    let vocabulary = model.vocabulary().clone();
    let mut wanted = Vec::new();
    for (passage, reference) in passages.iter().zip(references) {
        let tokens =
            [vocabulary.tokenizer().encode(passage.text)?, vocabulary.tokenizer().encode(reference)?];
        let shorter = tokens[0].len().min(tokens[1].len());
        let mut with_reference = [passage.text, reference];
        for (text, tokens) in with_reference.iter_mut().zip(&tokens) {
            let excess = vocabulary.decode(&tokens[shorter..]).len();
            *text = &text[..text.floor_char_boundary(text.len().saturating_sub(excess))];
        }
        wanted.push(Wanted { prompt: passage.prompt, text: passage.text, with_reference });
    }
    if let Some(note) = note_on_size(wanted.iter().filter(|wanted| wanted.is_pair()).count()) {
        host.note(&note);
    }
    let mut known = embedder::to_be_found(&wanted);
    embedder::fill(host, model, &mut known, |_, _| Ok(()))?;
    Ok(wanted.iter().map(|wanted| wanted.look_up(&known)).collect())
}
