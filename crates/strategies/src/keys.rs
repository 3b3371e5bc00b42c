//! A part's keys, read from its JSON schema, and the checking of values against them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde_json::Value;
use unloop_core::{Result, require};

use crate::syntax::{split, unescape, unquoted};

pub(crate) struct Description {
    pub help: String,
    pub keys: Vec<Key>,
}

/// One setting of a part.
pub struct Key {
    /// As users write it.
    pub name: String,
    /// What it means.
    pub help: String,
    /// `null` when it is unset by default.
    pub default: Value,
    pub(crate) kind: Kind,
    /// What its text stands for: `json`; a `regex`, in which brackets have a meaning; or a kind of part.
    pub(crate) format: Option<String>,
}

impl Key {
    /// What the key takes, such as "a number from 0 to 1".
    pub fn takes(&self) -> String {
        self.kind.to_string()
    }

    pub(crate) fn is_json(&self) -> bool {
        self.format.as_deref() == Some("json")
    }

    fn is_regex(&self) -> bool {
        self.format.as_deref() == Some("regex")
    }

    /// The value that a spec's text stands for. People put lists in brackets and texts in quotation marks, so that is understood.
    pub(crate) fn read(&self, text: &str) -> Result<Value> {
        // JSON has escapes of its own.
        if self.is_json() && text.starts_with('{') {
            require!(
                text.parse::<Value>().is_ok(),
                "`{}` is not JSON; check its braces and commas, and put names in double quotes",
                self.name
            );
            return Ok(text.into());
        }
        if matches!(self.kind, Kind::List(_)) {
            return self.read_list(text);
        }
        require!(
            unquoted(text).is_none() || !self.is_regex(),
            "`{0}` is {text}, whose quotation marks may or may not be part of it; leave them out, or write {0}=({text})",
            self.name
        );
        Ok(self.kind.read(unquoted(text).unwrap_or(text)))
    }

    /// As a TOML array if that fits the key, and otherwise as bare items between commas.
    fn read_list(&self, text: &str) -> Result<Value> {
        let list = text.trim();
        let is_bracketed = list.starts_with('[') && list.ends_with(']');
        let bracketed = if is_bracketed { list.to_owned() } else { format!("[{list}]") };
        let toml = bracketed.replace("\\:", ":");
        let as_toml = toml.parse::<toml::Value>().ok().and_then(|list| serde_json::to_value(list).ok());
        let is_white_space = list.is_empty() && !text.is_empty();
        if let Some(value) = as_toml.filter(|value| !is_white_space && self.kind.accepts(value)) {
            return Ok(value);
        }
        let has_quotes =
            split(list.trim_matches(['[', ']']), ',').any(|item| unquoted(item.trim()).is_some());
        let has_brackets = is_bracketed || list.starts_with("[\"") || list.starts_with("['");
        require!(
            !has_quotes && (self.is_regex() || !has_brackets),
            "`{0}` is {list}, whose marks may or may not be part of its items; write {0}=a,b or {0}=[\"a\", \"b\"]",
            self.name
        );
        Ok(self.kind.read(text))
    }
}

pub(crate) enum Kind {
    Flag,
    Number { whole: bool, min: Option<f64>, max: Option<f64> },
    Text { required: bool },
    Choice(Vec<String>),
    List(Box<Kind>),
}

/// The JSON schema of a type's keys, in which each has its default.
pub fn schema_of<S: Default + Serialize + JsonSchema>() -> Value {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = generator.into_root_schema_for::<S>().to_value();
    // Through text, so that an f32 of 0.8 stays 0.8.
    let defaults = serde_json::to_string(&S::default())
        .and_then(|text| text.parse::<Value>())
        .expect("settings are JSON");
    for (name, key) in schema["properties"].as_object_mut().into_iter().flatten() {
        if let Some(key) = key.as_object_mut() {
            key.insert("default".to_owned(), defaults[name].clone());
        }
    }
    schema
}

pub(crate) fn describe(schema: &Value) -> Description {
    let key = |(name, schema): (&String, &Value)| Key {
        name: name.clone(),
        help: help(schema),
        default: schema["default"].clone(),
        kind: Kind::of(schema),
        format: schema["format"].as_str().map(str::to_owned),
    };
    Description {
        help: help(schema),
        keys: schema["properties"].as_object().into_iter().flatten().map(key).collect(),
    }
}

/// A doc comment, with each paragraph on one line.
fn help(schema: &Value) -> String {
    let paragraphs = schema["description"].as_str().unwrap_or("").split("\n\n");
    paragraphs.map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n")
}

impl Kind {
    fn of(schema: &Value) -> Self {
        // An optional key lists its own type first, and an enum with doc comments lists each variant apart.
        let variants = schema["oneOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
        let names = variants
            .iter()
            .flat_map(|one| one["enum"].as_array().into_iter().flatten().chain([&one["const"]]));
        let names: Vec<String> = names.filter_map(|name| name.as_str().map(str::to_owned)).collect();
        let (min, max) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            _ if !names.is_empty() => Self::Choice(names),
            Some("boolean") => Self::Flag,
            Some(kind @ ("integer" | "number")) => Self::Number { whole: kind == "integer", min, max },
            Some("array") => Self::List(Box::new(Self::of(&schema["items"]))),
            _ => Self::Text { required: schema["minLength"].as_u64().is_some() },
        }
    }

    /// The value that a spec's text stands for. Text that does not fit stays text, for `accepts` to refuse.
    fn read(&self, text: &str) -> Value {
        let integer = || text.trim().parse::<i64>().ok().map(Value::from);
        let real = || text.trim().parse().ok().and_then(serde_json::Number::from_f64).map(Value::from);
        let value = match self {
            Self::Flag => text.parse::<bool>().ok().map(Value::from),
            Self::Number { .. } => integer().or_else(real),
            Self::Text { .. } | Self::Choice(_) => None,
            Self::List(item) => Some(match &**item {
                Self::List(inner) => split(text, ',')
                    .map(|part| Value::from_iter(part.split_whitespace().map(|x| inner.read(x))))
                    .collect(),
                item => split(text, ',').map(|part| item.read(part)).collect(),
            }),
        };
        value.unwrap_or_else(|| unescape(text).into())
    }

    pub fn accepts(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Flag, Value::Bool(_)) => true,
            (Self::Number { whole, min, max }, Value::Number(number)) => {
                let widest = if *whole { i32::MAX.into() } else { f64::from(f32::MAX) };
                let range = min.unwrap_or(-widest)..=max.unwrap_or(widest);
                !(*whole && number.is_f64()) && number.as_f64().is_some_and(|number| range.contains(&number))
            }
            (Self::Text { required }, Value::String(text)) => !(*required && text.is_empty()),
            (Self::Choice(names), Value::String(name)) => names.contains(name),
            (Self::List(item), Value::Array(items)) => items.iter().all(|value| item.accepts(value)),
            _ => false,
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Flag => write!(out, "true or false"),
            Self::Number { whole, min, max } => {
                write!(out, "{}", if *whole { "a whole number" } else { "a number" })?;
                match (min, max) {
                    (Some(min), Some(max)) => write!(out, " from {min} to {max}"),
                    (Some(min), None) => write!(out, " of {min} or more"),
                    (None, Some(max)) => write!(out, " up to {max}"),
                    (None, None) => Ok(()),
                }
            }
            Self::Text { required } => {
                write!(out, "text{}", if *required { " that is not empty" } else { "" })
            }
            Self::Choice(names) => write!(out, "one of {}", names.join(", ")),
            Self::List(item) => write!(out, "a list [...], each item {item}"),
        }
    }
}
