//! Conversations and their turns, and the prompt that a turn becomes once the earlier outputs are known.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};
use unloop_core::{Message, Prompt, Result, Vocabulary, mistake};

use crate::check::BuiltinCheck;

/// The template field that stands for the arm's last output.
pub const PREVIOUS: &str = Prompt::PREVIOUS;

/// A stretch of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Part {
    Literal(String),
    Field { name: String, text: String },
}

/// Splits a template such as `So far: {previous}` into parts, with each field's text left empty.
pub fn parse_template(template: &str) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut rest = template;
    while let Some(at) = rest.find(['{', '}']) {
        let (literal, brace) = rest.split_at(at);
        parts.push(Part::Literal(literal.to_owned()));
        let field = brace.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let (part, after) = match field {
            _ if brace.starts_with("{{") || brace.starts_with("}}") => {
                (Part::Literal(brace[..1].to_owned()), &brace[2..])
            }
            Some((name, after)) if !name.trim().is_empty() && !name.contains('{') => {
                (Part::Field { name: name.trim().to_owned(), text: String::new() }, after)
            }
            _ => {
                return Err(mistake!(
                    "`template` has a brace that is not part of a {{column}}; double it to keep it"
                ));
            }
        };
        parts.push(part);
        rest = after;
    }
    parts.push(Part::Literal(rest.to_owned()));
    Ok(parts)
}

/// One prompt of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Turn {
    pub id: String,
    /// Where the dataset has it.
    #[serde(skip)]
    pub line: usize,
    /// In a chat of several turns, which reply it asks for, from 1. Otherwise 0.
    #[serde(rename = "turn")]
    pub number: usize,
    pub group: Option<String>,
    pub reference: Option<String>,
    /// The texts that arms take from the dataset, by column.
    #[serde(skip)]
    pub imported: IndexMap<String, String>,
    pub answer: Option<Value>,
    /// How the row asks to be checked, under `check = { column = … }`.
    pub check: Option<BuiltinCheck>,
    /// Whether it is a conversation's turn that the `check` passes over.
    pub is_unchecked: bool,
    /// The whole row, for a check command.
    #[serde(skip)]
    pub row: Option<Map<String, Value>>,
    pub parts: Vec<Part>,
    /// In a chat, the messages that come before it, other than the conversation's own turns.
    pub opening: Option<Vec<Message>>,
}

/// Prompts that an arm answers in order, because each depends on its answers to those before: a
/// chat of several turns, a chain, or most often just one prompt.
///
/// The serialised names of its fields and its turns' go into the manifest's `prompts_digest`, so they must stay.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Conversation {
    #[serde(rename = "steps")]
    pub turns: Vec<Turn>,
    /// How many times the same first prompt came before.
    pub occurrence: u64,
}

/// A turn with the arm's earlier outputs filled in.
#[derive(Clone, Default, Serialize)]
pub struct PromptText {
    /// The plain prompt, or in a chat the user's last message.
    pub text: String,
    /// In a chat, the messages before `text`.
    pub messages: Option<Vec<Message>>,
    /// What filled the template, by field.
    pub fields: IndexMap<String, String>,
    /// If it has fields, all of `text` in order: each field by its name, and what lies between by none.
    #[serde(skip)]
    pub parts: Vec<(String, String)>,
}

impl Conversation {
    /// The turn at `index`, given the outputs before it. Any that are missing are taken as empty.
    pub fn ask(&self, index: usize, outputs: &[String]) -> PromptText {
        let turn = &self.turns[index];
        let output = |index: usize| outputs.get(index).map_or("", String::as_str);
        let mut text = String::new();
        let mut fields = IndexMap::new();
        let mut parts = Vec::new();
        for part in &turn.parts {
            match part {
                Part::Literal(literal) => {
                    text.push_str(literal);
                    parts.push((String::new(), literal.clone()));
                }
                Part::Field { name, text: value } => {
                    let value = if name == PREVIOUS { output(index.wrapping_sub(1)) } else { value };
                    text.push_str(value);
                    fields.insert(name.clone(), value.to_owned());
                    parts.push((name.clone(), value.to_owned()));
                }
            }
        }
        let mut messages = turn.opening.clone();
        if let Some(messages) = messages.as_mut().filter(|_| turn.number > 1) {
            let previous = self.ask(index - 1, outputs);
            *messages = previous.messages.unwrap_or_default();
            messages
                .extend([Message::new("user", &previous.text), Message::new("assistant", output(index - 1))]);
        }
        if fields.is_empty() {
            parts.clear();
        }
        PromptText { text, messages, fields, parts }
    }
}

impl PromptText {
    /// The prompt in a model's tokens. A chat goes through its template, with `template_args` as variables.
    pub fn encode(&self, vocabulary: &Vocabulary, template_args: &Map<String, Value>) -> Result<Prompt> {
        let prompt = match &self.messages {
            Some(earlier) => Prompt::from_chat(
                vocabulary,
                &[earlier, &[Message::new("user", &self.text)][..]].concat(),
                template_args,
            )?,
            None => Prompt::from_text(vocabulary, &self.text)?,
        };
        let parts: Vec<_> = self.parts.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
        Ok(if parts.is_empty() { prompt } else { prompt.with_fields(vocabulary, &parts) })
    }
}
