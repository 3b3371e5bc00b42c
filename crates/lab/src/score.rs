//! Metrics for text from anywhere.

use std::path::{Path, PathBuf};

use unloop_core::{Precision, Result, read_text};
use unloop_metrics::{Corpus, Metric, Setting, Text};
use unloop_strategies::{Files, phrase_list};

use crate::dataset::{Row, read_rows};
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
    /// The judge's arithmetic.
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
            Ok(())
        })?;
    }

    let text = |index: usize| {
        let Passage { prompt, text, .. } = passages[index];
        Text { text, prompt, tokens: &tokens[index], judged: &judged[index].nll, ..Text::default() }
    };
    let texts: Vec<Text> = (0..passages.len()).map(text).collect();
    let corpus = Corpus::new(&texts);
    let metrics = Metric::all(&Setting { phrases, ..Setting::default() });
    let known = metrics.into_iter().filter(|metric| options.tokenizer.is_some() || metric.name != "length");
    Ok(known.filter_map(|metric| Some((metric.name.clone(), metric.of(&corpus)?))).collect())
}
