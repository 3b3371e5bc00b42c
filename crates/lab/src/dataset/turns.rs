//! From one row to what is asked: a prompt, a chat so far or a conversation, in the layouts that public datasets have.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use unloop_core::{Message, Result, mistake, require};

use super::conversation::Part;
use super::{PREVIOUS, Prompts, Row, Turn};
use crate::check::{BuiltinCheck, Check};

/// The columns that can hold a prompt. The first four are ours, and the others count only in a row that has none of those.
pub const INPUTS: [&str; 8] =
    ["prompt", "text", "messages", "turns", "conversations", "conversation", "instruction", "question"];
const OWN_INPUTS: usize = 4;
const LONGEST_PROMPT: usize = 4 << 20;
const MOST_TURNS: usize = 1000;

/// What a row asks.
#[derive(Default)]
struct RowPrompts {
    /// In a chat, the messages before the first prompt.
    opening: Option<Vec<Message>>,
    prompts: Vec<Vec<Part>>,
    is_multi_turn: bool,
    /// A reference that the layout itself holds.
    reference: Option<String>,
}

fn literal(text: &str) -> Vec<Part> {
    vec![Part::Literal(text.to_owned())]
}

/// A cell that holds some text.
fn filled<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    row.get(column)?.as_str().filter(|text| !text.trim().is_empty())
}

impl RowPrompts {
    fn single(prompt: &str) -> Self {
        Self { prompts: vec![literal(prompt)], ..Self::default() }
    }

    fn read(row: &Row) -> Result<Self> {
        let present = |columns: &[&'static str]| {
            Vec::from_iter(columns.iter().copied().filter(|column| row.get(column).is_some()))
        };
        let own = present(&INPUTS[..OWN_INPUTS]);
        let given = if own.is_empty() { present(&INPUTS[OWN_INPUTS..]) } else { own };
        let line = row.line;
        match given[..] {
            [] => row.text("prompt").map(Self::single),
            [column @ ("messages" | "conversations" | "conversation")] => Self::chat(row, column),
            ["prompt"] if row.holds_chat("prompt") => Self::chat(row, "prompt"),
            // Some chat datasets repeat the first message in a column of its own.
            ["prompt", "messages"] if Self::opens_with_prompt(row) => Self::chat(row, "messages"),
            ["turns"] => {
                let prompts: Vec<_> =
                    list::<String>(row, "turns", "text")?.iter().map(|turn| literal(turn)).collect();
                require!(
                    (1..=MOST_TURNS).contains(&prompts.len()),
                    "line {line}: `turns` must have from 1 to {MOST_TURNS} items"
                );
                Ok(Self { opening: Some(Vec::new()), prompts, is_multi_turn: true, reference: None })
            }
            ["instruction"] => {
                let material = ["input", "context"].into_iter().filter_map(|column| filled(row, column));
                let prompt =
                    [row.text("instruction")?].into_iter().chain(material).collect::<Vec<_>>().join("\n\n");
                let reference = filled(row, "output").or(filled(row, "response")).map(str::to_owned);
                Ok(Self { reference, ..Self::single(&prompt) })
            }
            ["question"] => {
                if let Some(column) = ["context", "passage", "choices", "options"]
                    .into_iter()
                    .find(|column| row.value(column).is_some())
                {
                    return Err(mistake!(
                        "line {line}: `question` may need its `{column}`; say how with a template, such as \"{{question}}\\n{{{column}}}\""
                    ));
                }
                row.text("question").map(Self::single)
            }
            [column] => row.text(column).map(Self::single),
            [first, second, ..] => Err(mistake!(
                "line {line}: both `{first}` and `{second}` could be the prompt; drop one, or set template = \"{{{first}}}\""
            )),
        }
    }

    fn opens_with_prompt(row: &Row) -> bool {
        let messages = list::<Message>(row, "messages", "").unwrap_or_default();
        let first = messages.iter().find(|message| message.role == "user");
        first.is_some_and(|first| {
            filled(row, "prompt").is_some_and(|prompt| prompt.trim() == first.content.trim())
        })
    }

    /// A chat that ends with the reply has that as its reference.
    fn chat(row: &Row, column: &str) -> Result<Self> {
        let mut messages: Vec<Message> = list(row, column, "{\"role\": ..., \"content\": ...}")?;
        let reference = messages.pop_if(|last| last.role == "assistant").map(|reply| reply.content);
        let last = messages.pop_if(|last| last.role == "user");
        let last = last.ok_or_else(|| {
            mistake!("line {}: `{column}` must end with the user's message, or the reply to one", row.line)
        })?;
        Ok(Self { opening: Some(messages), reference, ..Self::single(&last.content) })
    }

    /// One for each prompt. A conversation's reference belongs to its last turn, unless it is a list.
    fn references(&self, row: &Row) -> Result<Vec<Option<String>>> {
        let turns = self.prompts.len();
        let mut references = vec![None; turns];
        match row.value("reference") {
            Some(Value::Array(items)) if self.is_multi_turn && items.len() <= turns => {
                references.splice(..items.len(), list::<Option<String>>(row, "reference", "text")?);
            }
            Some(_) => references[turns - 1] = Some(row.text("reference")?.to_owned()),
            None => references[turns - 1].clone_from(&self.reference),
        }
        Ok(references.into_iter().map(|reference| reference.filter(|text| !text.is_empty())).collect())
    }
}

impl Prompts {
    pub(super) fn turns(&self, row: &Row, is_chain: bool) -> Result<Vec<Turn>> {
        let line = row.line;
        let request = match &self.parts {
            Some(parts) => RowPrompts {
                prompts: vec![parts.iter().map(|part| fill(part, row)).collect::<Result<_>>()?],
                ..RowPrompts::default()
            },
            None => RowPrompts::read(row)?,
        };
        let mut opening = request.opening.clone().or((self.chat || self.system.is_some()).then(Vec::new));
        if let (Some(opening), Some(system)) = (&mut opening, &self.system)
            && opening.first().is_none_or(|first| first.role != "system")
        {
            opening.insert(0, Message::new("system", system));
        }
        // The turns of a chain depend on each other, so the statistics must keep them together.
        let group = row.label("group").or(is_chain.then(String::new));
        let (answer, check) = self.answer(row).map_err(|error| error.within(format!("line {line}")))?;
        let has_command = matches!(self.check, Some(Check::Command(_)));

        let mut imported = IndexMap::new();
        for column in &self.arm_columns {
            require!(
                request.prompts.len() == 1,
                "line {line}: `{column}` cannot answer several `turns`; give each a row, as `messages`"
            );
            imported.insert(column.clone(), row.text(column)?.to_owned());
        }

        let mut turns = Vec::new();
        for (number, (parts, reference)) in (1..).zip(request.prompts.iter().zip(request.references(row)?)) {
            let bytes: usize =
                parts.iter().map(|(Part::Literal(text) | Part::Field { text, .. })| text.len()).sum();
            require!(
                bytes <= LONGEST_PROMPT,
                "line {line}: the prompt is over the limit of {} MB",
                LONGEST_PROMPT >> 20
            );
            let is_last = number == request.prompts.len();
            turns.push(Turn {
                id: row.label("id").unwrap_or_default(),
                line,
                number: if request.is_multi_turn { number } else { 0 },
                group: group.clone(),
                reference,
                imported: imported.clone(),
                answer: answer.clone().filter(|_| is_last),
                check: check.filter(|_| is_last),
                is_unchecked: !is_last,
                row: (has_command && is_last).then(|| row.cells.clone()),
                opening: opening.clone(),
                parts: parts.clone(),
            });
        }
        Ok(turns)
    }

    /// The row's answer, and its own check if rows have them.
    fn answer(&self, row: &Row) -> Result<(Option<Value>, Option<BuiltinCheck>)> {
        let answer = row.value("answer");
        let own = match &self.check {
            Some(Check::Column { column }) if row.cells.contains_key(&column.to_lowercase()) => {
                row.label(column).map(|name| BuiltinCheck::named(&name)).transpose()?
            }
            Some(Check::Column { column }) => {
                return Err(mistake!("there is no `{column}` to name the check"));
            }
            _ => None,
        };
        let builtin = if let Some(Check::Builtin(builtin)) = self.check { Some(builtin) } else { own };
        if let (Some(builtin), Some(answer)) = (builtin, &answer) {
            builtin.validate(answer)?;
        }
        Ok((answer, own))
    }
}

/// A number or a list goes into the prompt as JSON.
fn fill(part: &Part, row: &Row) -> Result<Part> {
    match part {
        Part::Field { name, .. } if name != PREVIOUS => {
            let text = match row.get(name) {
                Some(value) if value.is_number() || value.is_array() => value.to_string(),
                _ => row.text(name)?.to_owned(),
            };
            Ok(Part::Field { name: name.clone(), text })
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
