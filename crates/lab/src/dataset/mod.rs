//! From a file of rows to the prompts of an experiment.

mod conversation;
mod delimited;
mod parquet;
mod passages;
mod row;
mod table;
mod turns;
mod workbook;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unloop_core::{Result, mistake, require};

pub use self::conversation::PromptText;
pub(crate) use self::conversation::{Conversation, PREVIOUS, Turn};
use self::conversation::{Part, parse_template};
use self::passages::Cutter;
pub(crate) use self::row::Row;
pub(crate) use self::table::read_rows;
use self::turns::INPUTS;
use crate::check::{BuiltinCheck, Check};
use crate::hash::digest;
use crate::host::Host;
use crate::model_name::ModelName;
use crate::names::short_names;

/// The `[prompts]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prompts {
    #[serde(default)]
    pub file: String,
    pub limit: Option<usize>,
    pub sample: Option<usize>,
    #[serde(default)]
    pub skip: usize,
    pub prefix_tokens: Option<usize>,
    /// Whose tokens `prefix_tokens` counts, if not the first model's.
    pub tokenizer: Option<String>,
    pub documents: Option<String>,
    #[serde(default)]
    pub chat: bool,
    pub system: Option<String>,
    pub template: Option<String>,
    #[serde(default)]
    pub template_args: Map<String, Value>,
    /// The experiment's, which says what is needed of each row's answer.
    #[serde(skip)]
    pub check: Option<Check>,
    /// The columns that arms take their texts from.
    #[serde(skip)]
    pub arm_columns: Vec<String>,
    /// Where `file` is, unless it is on the Hub.
    #[serde(skip)]
    path: Option<PathBuf>,
    #[serde(skip)]
    parts: Option<Vec<Part>>,
    #[serde(skip)]
    tokenizer_model: Option<ModelName>,
}

/// Which of a dataset's rows to take.
#[derive(Clone, Copy)]
pub(crate) enum Selection {
    /// Those that the experiment asks for.
    Reported,
    /// At most this many of the others, from other groups.
    HeldOut(usize),
}

impl Prompts {
    /// Applies the command line's `file` and `limit`, and checks what can be checked without reading the file.
    pub fn settle(&mut self, folder: &Path, file: Option<&str>, limit: Option<usize>) -> Result<()> {
        self.tokenizer_model = self.tokenizer.as_deref().map(|name| ModelName::new(name, folder));
        if let Some(file) = file {
            self.file = file.to_owned();
        }
        require!(
            !self.file.is_empty(),
            "the prompts' `file` is missing; set it under [prompts], or give --prompts"
        );
        let folder = if file.is_some() { Path::new("") } else { folder };
        self.path = (!self.file.starts_with("hf://")).then(|| folder.join(&self.file));

        require!(
            self.limit.is_none() || self.sample.is_none(),
            "`limit` and `sample` both choose the prompts; keep one"
        );
        if let Some(limit) = limit {
            if self.sample.is_some() {
                self.sample = Some(limit);
            } else {
                self.limit = Some(limit);
            }
        }
        require!(self.limit.or(self.sample) != Some(0), "no prompts are chosen; take 1 or more");
        require!(
            self.documents.is_none() || self.prefix_tokens.is_some(),
            "`documents` needs `prefix_tokens`, the length of a prompt"
        );
        require!(
            self.documents.is_none() || self.arm_columns.is_empty(),
            "an arm's `column` has one text for a row, and `documents` makes other passages; drop one"
        );
        require!(
            self.tokenizer.is_none() || self.prefix_tokens.is_some(),
            "`tokenizer` only serves `prefix_tokens`; set that, or remove it"
        );
        self.parts = self.template.as_deref().map(parse_template).transpose()?;
        self.document_start().map(drop)
    }

    fn document_start(&self) -> Result<Option<Regex>> {
        self.documents
            .as_deref()
            .map(Regex::new)
            .transpose()
            .map_err(|error| mistake!("`documents`").because(error))
    }

    /// The table as a manifest shows it, with no absolute path.
    pub fn shown(&self) -> Value {
        let is_absolute = Path::new(&self.file).is_absolute();
        let file =
            if is_absolute { short_names(&[self.file.clone().into()]).remove(0) } else { self.file.clone() };
        let tokenizer = self.tokenizer_model.as_ref().map(|model| model.name.clone());
        serde_json::json!(Self { file, tokenizer, ..self.clone() })
    }

    /// The names that the template uses.
    pub fn fields(&self) -> Vec<&str> {
        let parts = self.parts.iter().flatten();
        parts
            .filter_map(|part| if let Part::Field { name, .. } = part { Some(name.as_str()) } else { None })
            .collect()
    }

    /// The columns that a prompt may be made from.
    fn input_columns(&self) -> Vec<&str> {
        [&INPUTS[..], &self.fields()].concat()
    }

    /// `model` lends its tokenizer to `prefix_tokens`, and references are cut to `max_tokens`.
    pub fn load(
        &self,
        host: &dyn Host,
        model: &str,
        max_tokens: usize,
        selection: Selection,
    ) -> Result<Vec<Conversation>> {
        let path = self.path.clone().map_or_else(|| host.fetch(&self.file), Ok)?;
        let mut rows = read_rows(&path, &self.input_columns())?;
        let in_file = |error: unloop_core::Error| error.within(&self.file);
        if let Some(prompt_tokens) = self.prefix_tokens {
            let (vocabulary, _) =
                host.outline(self.tokenizer_model.as_ref().map_or(model, |model| &model.location))?;
            let column = if rows[0].get("text").is_none() && rows[0].get("prompt").is_some() {
                "prompt"
            } else {
                "text"
            };
            let cutter = Cutter { vocabulary: &vocabulary, prompt_tokens, reference_tokens: max_tokens };
            let too_short;
            (rows, too_short) = cutter.cut(rows, column, self.document_start()?.as_ref()).map_err(in_file)?;
            let unit = if self.documents.is_some() { "documents" } else { "rows" };
            host.note(&format!("{}: {} passages; {too_short} {unit} were too short for {prompt_tokens} + {max_tokens} tokens", self.file, rows.len()));
        }

        assign_ids(&mut rows).map_err(in_file)?;
        let rows = self.select(rows, selection).map_err(in_file)?;
        if matches!(selection, Selection::Reported)
            && let Some(wanted) = self.limit.or(self.sample)
            && wanted > rows.len()
        {
            host.note(&format!(
                "{}: {wanted} prompts were asked for, but there are only {}",
                self.file,
                rows.len()
            ));
        }
        let needs_answer =
            matches!(self.check, Some(Check::Builtin(builtin)) if builtin != BuiltinCheck::Json);
        require!(
            !needs_answer || rows.iter().any(|row| row.value("answer").is_some()),
            "{}: no row has an `answer` for `check` to compare with; add that column, or remove `check`",
            self.file
        );
        self.conversations(&rows).map_err(in_file)
    }

    fn select(&self, rows: Vec<Row>, selection: Selection) -> Result<Vec<Row>> {
        // Each row draws a number, so a larger sample holds a smaller one.
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let ranks: Vec<u64> = rows.iter().map(|_| rng.next_u64()).collect();
        let take = |mut indices: Vec<usize>, count: usize, at_random: bool| -> HashSet<usize> {
            if at_random {
                indices.sort_by_key(|&index| ranks[index]);
            }
            indices.into_iter().take(count).collect()
        };
        let mut chosen = take(
            (self.skip..rows.len()).collect(),
            self.limit.or(self.sample).unwrap_or(usize::MAX),
            self.sample.is_some(),
        );
        require!(
            !chosen.is_empty(),
            "no prompts are left: it has {}, and `skip` is {}",
            rows.len(),
            self.skip
        );
        if let Selection::HeldOut(count) = selection {
            let columns = self.input_columns();
            // Rows are related if they share a prompt or a group.
            let keys_of = |row: &Row| {
                let prompt: Vec<_> = columns.iter().map(|name| row.get(name)).collect();
                let mut keys = vec![digest(&prompt)];
                if let Some(group) = row.label("group") {
                    keys.push(digest(&group));
                }
                keys
            };
            let reported: HashSet<u128> = chosen.iter().flat_map(|&index| keys_of(&rows[index])).collect();
            let unrelated = (0..rows.len())
                .filter(|&index| keys_of(&rows[index]).iter().all(|key| !reported.contains(key)));
            chosen = take(unrelated.collect(), count, true);
            require!(
                !chosen.is_empty(),
                "every prompt or its group is reported, so none is left to tune on; set a `limit` or a `skip`"
            );
        }
        Ok(rows
            .into_iter()
            .enumerate()
            .filter(|(index, _)| chosen.contains(index))
            .map(|(_, row)| row)
            .collect())
    }

    fn conversations(&self, rows: &[Row]) -> Result<Vec<Conversation>> {
        let is_chain = self.fields().contains(&PREVIOUS);
        let mut conversations: IndexMap<Option<String>, Vec<Turn>> = IndexMap::new();
        for row in rows {
            conversations
                .entry(row.label(if is_chain { "group" } else { "id" }))
                .or_default()
                .extend(self.turns(row, is_chain)?);
        }
        let mut seen: HashMap<u128, u64> = HashMap::default();
        let conversation = |turns: Vec<Turn>| {
            let count = seen.entry(digest(&(&turns[0].parts, &turns[0].opening))).or_default();
            let occurrence = *count;
            *count += 1;
            Conversation { turns, occurrence }
        };
        Ok(conversations.into_values().map(conversation).collect())
    }
}

/// A row with no `id` gets its number. No two may have the same.
fn assign_ids(rows: &mut [Row]) -> Result<()> {
    let mut lines = HashMap::default();
    for (number, row) in (1..).zip(rows) {
        let id = row.label("id").unwrap_or(number.to_string());
        if let Some(first) = lines.insert(id.clone(), row.line) {
            return Err(mistake!("line {}: the id `{id}` is on line {first} too; change one", row.line));
        }
        row.cells.insert("id".to_owned(), id.into());
    }
    Ok(())
}
