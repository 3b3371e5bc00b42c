//! Finds loops in texts from anywhere, with no model.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;
use unloop_core::{Result, Vocabulary, mistake, require};
use unloop_loops::{Kind, Loop, Rule, Text};
use unloop_strategies::Spec;

use crate::dataset::read_rows;
use crate::host::Host;
use crate::judge::Passage;
use crate::score::passages;

mod page;

/// The settings of `unloop scan`.
pub struct ScanOptions {
    /// The column that holds the texts.
    pub column: String,
    /// A rule's name, and any keys of it, as the `loops` strategy takes them.
    pub rule: Option<String>,
    /// The model whose tokens are counted, for a rule that counts them.
    pub tokenizer: Option<String>,
    /// A folder for a page of the loops.
    pub out: Option<PathBuf>,
}

/// What the rule made of one text. Offsets count characters, and all is `None` without a loop.
#[derive(Serialize)]
pub struct Finding {
    /// The row's `id`, or else its number.
    pub id: Value,
    /// What kind of loop it is.
    pub kind: Option<Kind>,
    /// Where the repeating began.
    pub onset: Option<usize>,
    /// Where the rule fired, having seen nothing later.
    pub detected: Option<usize>,
    /// The text's length, with or without a loop.
    #[serde(skip)]
    pub len: usize,
}

/// A finding for each text of the file, in order.
pub fn scan(host: &dyn Host, file: &Path, options: &ScanOptions) -> Result<Vec<Finding>> {
    let name = options.rule.as_deref().unwrap_or("unloop");
    let rule = read_rule(name).map_err(|error| error.within("--rule"))?;
    require!(
        options.tokenizer.is_some() || !rule.counts_tokens(),
        "the rule `{name}` counts tokens; give --tokenizer, with the model that wrote the texts"
    );
    let rows = read_rows(file, &[&options.column])?;
    let passages = passages(&rows, &options.column).map_err(|error| error.within(file.display()))?;
    let model = options.tokenizer.as_deref().filter(|_| rule.counts_tokens());
    let vocabulary = model.map(|model| host.outline(model)).transpose()?.map(|(vocabulary, _)| vocabulary);

    let finding = |(index, passage): (usize, &Passage)| {
        let text = passage.text;
        let span = find_loop(&rule, vocabulary.as_deref(), passage)?;
        let characters = |bytes: usize| text[..bytes].chars().count();
        Ok(Finding {
            id: rows[index].value("id").unwrap_or((index + 1).to_string().into()),
            kind: span.map(|(onset, detected)| Kind::of_loop_in(text, onset..detected)),
            onset: span.map(|(onset, _)| characters(onset)),
            detected: span.map(|(_, detected)| characters(detected)),
            len: characters(text.len()),
        })
    };
    let findings: Vec<Finding> = passages.par_iter().enumerate().map(finding).collect::<Result<_>>()?;
    if let Some(folder) = &options.out {
        page::write(folder, file, name, &passages, &findings)?;
    }
    Ok(findings)
}

fn read_rule(written: &str) -> Result<Rule> {
    let settings = Spec::parse(&format!("loops:{written}"))?.resolved();
    let rule: Rule = serde_json::from_value(settings.clone()).map_err(|error| mistake!("{error}"))?;
    let own_keys = serde_json::json!(rule);
    let defaults = Spec::parse("loops")?.resolved();
    for (key, value) in settings.as_object().into_iter().flatten() {
        require!(
            own_keys.get(key).is_some() || defaults[key] == *value,
            "a scan rewinds nothing; remove `{key}`"
        );
    }
    rule.check()?;
    Ok(rule)
}

/// The offsets of the first loop's onset and of its detection, in bytes.
fn find_loop(
    rule: &Rule,
    vocabulary: Option<&Vocabulary>,
    passage: &Passage,
) -> Result<Option<(usize, usize)>> {
    let encode = |text| vocabulary.map_or(Ok(Vec::new()), |vocabulary| vocabulary.tokenizer().encode(text));
    let text = passage.text;
    let tokens = encode(text)?;
    let mut watcher = rule.watch(passage.prompt.as_bytes(), &encode(passage.prompt)?);
    let span = match (watcher.read(Text { bytes: text.as_bytes(), tokens: &tokens }), vocabulary) {
        (Some(Loop::Bytes(span)), _) => span,
        (Some(Loop::Tokens(span)), Some(vocabulary)) => {
            // From the end, as some tokenizers put a space before the text.
            let offset =
                |position: usize| text.len().saturating_sub(vocabulary.decode(&tokens[position..]).len());
            offset(span.start)..offset(span.end)
        }
        _ => return Ok(None),
    };
    Ok(Some((text.floor_char_boundary(span.start), text.ceil_char_boundary(span.end))))
}
