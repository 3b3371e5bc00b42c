//! From a file of rows to the prompts of an experiment.

mod delimited;
mod passages;
mod table;
mod thread;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unloop_core::{Message, Result, mistake, require};

use self::passages::Cutter;
pub(crate) use self::table::{Row, read_rows};
pub use self::thread::Asked;
pub(crate) use self::thread::{PREVIOUS, Step, Thread};
use self::thread::{Part, parse_template};
use crate::check::{Check, Reading};
use crate::{Host, Overrides};

/// The columns that can hold a prompt.
const INPUTS: [&str; 5] = ["prompt", "text", "messages", "turns", "question"];
const LONGEST_PROMPT: usize = 4 << 20;
const MOST_TURNS: usize = 1000;

/// The `[prompts]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// Where `file` is, unless it is on the Hub.
    #[serde(skip)]
    path: Option<PathBuf>,
    #[serde(skip)]
    parts: Option<Vec<Part>>,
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
    /// Applies the command line's settings, and checks what can be checked without the file.
    pub fn settle(&mut self, folder: &Path, overrides: &Overrides) -> Result<()> {
        self.file = overrides.prompts.clone().unwrap_or(self.file.clone());
        require!(!self.file.is_empty(), "`file` is missing; set it, or give --prompts");
        let folder = if overrides.prompts.is_some() { Path::new("") } else { folder };
        self.path = (!self.file.starts_with("hf://")).then(|| folder.join(&self.file));

        require!(
            self.limit.is_none() || self.sample.is_none(),
            "`limit` and `sample` both choose the prompts; keep one"
        );
        if let Some(limit) = overrides.limit {
            *(if self.sample.is_some() { &mut self.sample } else { &mut self.limit }) = Some(limit);
        }
        require!(self.limit.or(self.sample) != Some(0), "no prompts are chosen; take 1 or more");
        require!(
            self.documents.is_none() || self.prefix_tokens.is_some(),
            "`documents` needs `prefix_tokens`, the length of a prompt"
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
            .map_err(|error| mistake!("`documents`: {error}"))
    }

    /// The names that the template uses.
    pub fn fields(&self) -> Vec<&str> {
        let parts = self.parts.iter().flatten();
        parts
            .filter_map(|part| if let Part::Field { name, .. } = part { Some(name.as_str()) } else { None })
            .collect()
    }

    /// `model` lends its tokenizer to `prefix_tokens`, and references are cut to `max_tokens`.
    pub fn load(
        &self,
        host: &dyn Host,
        model: &str,
        max_tokens: usize,
        selection: Selection,
    ) -> Result<Vec<Thread>> {
        let path = self.path.clone().map_or_else(|| host.fetch(&self.file), Ok)?;
        let mut rows = read_rows(&path, &[&INPUTS[..], &self.fields()].concat())?;
        let in_file = |error: unloop_core::Error| error.within(&self.file);
        if let Some(prompt_tokens) = self.prefix_tokens {
            let (vocabulary, _) = host.outline(self.tokenizer.as_deref().unwrap_or(model))?;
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

        let mut lines = HashMap::default();
        for (number, row) in (1..).zip(&mut rows) {
            let id = row.label("id").unwrap_or(number.to_string());
            if let Some(first) = lines.insert(id.clone(), row.line) {
                return Err(in_file(mistake!(
                    "line {}: the id `{id}` is on line {first} too; change one",
                    row.line
                )));
            }
            row.cells.insert("id".to_owned(), id.into());
        }
        let rows = self.select(rows, selection).map_err(in_file)?;
        if let (Selection::Reported, Some(wanted)) =
            (selection, self.limit.or(self.sample).filter(|&wanted| wanted > rows.len()))
        {
            host.note(&format!(
                "{}: {wanted} prompts were asked for, but there are only {}",
                self.file,
                rows.len()
            ));
        }
        let needs_answer = matches!(self.check, Some(Check::Reading(reading)) if reading != Reading::Json);
        require!(
            !needs_answer || rows.iter().any(|row| row.value("answer").is_some()),
            "{}: no row has an `answer` for `check` to compare with; add that column, or remove `check`",
            self.file
        );
        self.threads(&rows).map_err(in_file)
    }

    fn select(&self, rows: Vec<Row>, selection: Selection) -> Result<Vec<Row>> {
        // Each row draws a number, so a larger sample holds a smaller one.
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let lots: Vec<u64> = rows.iter().map(|_| rng.next_u64()).collect();
        let take = |mut indices: Vec<usize>, count: usize, at_random: bool| -> HashSet<usize> {
            indices.sort_by_key(|&index| if at_random { lots[index] } else { 0 });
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
            let marks = |row: &Row| {
                let group = row.label("group").map(|group| crate::digest(&group));
                group.into_iter().chain([crate::digest(
                    &[&INPUTS[..], &self.fields()]
                        .concat()
                        .iter()
                        .map(|name| row.get(name))
                        .collect::<Vec<_>>(),
                )])
            };
            let reported: HashSet<u128> = chosen.iter().flat_map(|&index| marks(&rows[index])).collect();
            chosen = take(
                (0..rows.len())
                    .filter(|&index| !marks(&rows[index]).any(|mark| reported.contains(&mark)))
                    .collect(),
                count,
                true,
            );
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

    fn threads(&self, rows: &[Row]) -> Result<Vec<Thread>> {
        let is_chain = self.fields().contains(&PREVIOUS);
        let mut threads: IndexMap<Option<String>, Vec<Step>> = IndexMap::new();
        for row in rows {
            threads
                .entry(row.label(if is_chain { "group" } else { "id" }))
                .or_default()
                .extend(self.steps(row, is_chain)?);
        }
        let mut seen: HashMap<u128, u64> = HashMap::default();
        let thread = |steps: Vec<Step>| {
            let count = seen.entry(crate::digest(&(&steps[0].parts, &steps[0].opening))).or_default();
            Thread { steps, occurrence: std::mem::replace(count, *count + 1) }
        };
        Ok(threads.into_values().map(thread).collect())
    }

    fn steps(&self, row: &Row, is_chain: bool) -> Result<Vec<Step>> {
        let line = row.line;
        let system = self.system.iter().map(|system| Message::new("system", system));
        let mut opening = (self.chat || self.system.is_some()).then(|| system.clone().collect::<Vec<_>>());
        let literal = |text: &str| vec![Part::Literal(text.to_owned())];
        let mut given: Vec<&str> = INPUTS.into_iter().filter(|column| row.get(column).is_some()).collect();
        if given.len() > 1 {
            given.retain(|&column| column != "question");
        }
        let prompts = match (&self.parts, &given[..]) {
            (Some(parts), _) => vec![parts.iter().map(|part| fill(part, row)).collect::<Result<_>>()?],
            (None, []) => vec![literal(row.text("prompt")?)],
            (None, ["messages"]) => {
                let mut messages: Vec<Message> = list(row, "messages", "{\"role\": ..., \"content\": ...}")?;
                let last = messages
                    .pop_if(|last| last.role == "user")
                    .ok_or_else(|| mistake!("line {line}: `messages` must end with the user's"))?;
                let has_system = messages.first().is_some_and(|first| first.role == "system");
                opening = Some(system.filter(|_| !has_system).chain(messages).collect());
                vec![literal(&last.content)]
            }
            (None, ["turns"]) => {
                opening = Some(system.collect());
                list::<String>(row, "turns", "text")?.iter().map(|turn| literal(turn)).collect()
            }
            (None, [column]) => vec![literal(row.text(column)?)],
            (None, [first, second, ..]) => {
                return Err(mistake!(
                    "line {line}: both `{first}` and `{second}` could be the prompt; drop one, or set template = \"{{{first}}}\""
                ));
            }
        };
        require!(
            (1..=MOST_TURNS).contains(&prompts.len()),
            "line {line}: `turns` must have from 1 to {MOST_TURNS} items"
        );

        let is_conversation = self.parts.is_none() && given == ["turns"];
        let reference =
            row.get("reference").map(|_| row.text("reference")).transpose()?.filter(|text| !text.is_empty());
        // The steps of a chain depend on each other, so the statistics must keep them together.
        let group = row.label("group").or(is_chain.then(String::new));
        let last = prompts.len();
        let (answer, check) = self.answer(row).map_err(|error| error.within(format!("line {line}")))?;
        let has_command = matches!(self.check, Some(Check::Command(_)));
        let step = |(number, parts): (usize, Vec<Part>)| {
            let bytes: usize =
                parts.iter().map(|(Part::Literal(text) | Part::Field { text, .. })| text.len()).sum();
            require!(
                bytes <= LONGEST_PROMPT,
                "line {line}: the prompt is over the limit of {} MB",
                LONGEST_PROMPT >> 20
            );
            Ok(Step {
                id: row.label("id").unwrap_or_default(),
                line,
                turn: if is_conversation { number } else { 0 },
                group: group.clone(),
                reference: reference.filter(|_| number == last).map(str::to_owned),
                answer: answer.clone().filter(|_| number == last),
                check: check.filter(|_| number == last),
                is_unchecked: number < last,
                row: (has_command && number == last).then(|| row.cells.clone()),
                opening: opening.clone(),
                parts,
            })
        };
        (1..).zip(prompts).map(step).collect()
    }

    /// The row's answer, and its own check if rows have them.
    fn answer(&self, row: &Row) -> Result<(Option<Value>, Option<Reading>)> {
        let answer = row.value("answer");
        let own = match &self.check {
            Some(Check::Column { column }) if row.cells.contains_key(&column.to_lowercase()) => {
                row.label(column).map(|name| Reading::named(&name)).transpose()?
            }
            Some(Check::Column { column }) => {
                return Err(mistake!("there is no `{column}` to name the check"));
            }
            _ => None,
        };
        let reading = if let Some(Check::Reading(reading)) = self.check { Some(reading) } else { own };
        if let (Some(reading), Some(answer)) = (reading, &answer) {
            reading.validate(answer)?;
        }
        Ok((answer, own))
    }
}

fn fill(part: &Part, row: &Row) -> Result<Part> {
    match part {
        Part::Field { name, .. } if name != PREVIOUS => {
            let number = row.get(name).filter(|value| value.is_number()).map(Value::to_string);
            Ok(Part::Field {
                name: name.clone(),
                text: number.map_or_else(|| row.text(name).map(str::to_owned), Ok)?,
            })
        }
        other => Ok(other.clone()),
    }
}

/// A cell that holds a list, which a spreadsheet has as JSON text.
fn list<T: DeserializeOwned>(row: &Row, column: &str, item: &str) -> Result<Vec<T>> {
    let parsed = match &row.cells[column] {
        Value::String(json) => serde_json::from_str(json),
        value => Vec::deserialize(value),
    };
    parsed
        .map_err(|error| mistake!("line {}: `{column}` must be a list, each item {item} ({error})", row.line))
}
