//! Task scoring: how a reply is read, to tell whether it is right.

mod choice;
mod command;
mod json;
mod number;
mod text;

use regex::Regex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use unloop_core::{Result, mistake, require, suggest};

pub use self::command::Command;
use crate::names::plain;

/// The checks that need no settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BuiltinCheck {
    /// The reply begins with the answer.
    Prefix,
    /// The reply's marked number, or else its last, is the answer.
    Number,
    /// The reply gives the answer's letter.
    Choice,
    /// The answer is somewhere in the reply, in any case.
    Contains,
    /// The reply holds valid JSON, which equals the answer if there is one.
    Json,
}

impl BuiltinCheck {
    /// The check with this name, in any case.
    pub fn named(name: &str) -> Result<Self> {
        let names = ["prefix", "number", "choice", "contains", "json"];
        serde_json::from_value(name.to_lowercase().into())
            .map_err(|_| mistake!("there is no check `{name}`; {}", suggest(name, names)))
    }

    /// For an experiment with no `check`. A worked solution that ends as GSM8K's do is no prefix.
    pub(crate) fn usual(answer: &Value) -> Self {
        if answer.as_str().is_some_and(number::has_marked_answer) { Self::Number } else { Self::Prefix }
    }

    /// Refuses an answer that no reply could match.
    pub fn validate(self, answer: &Value) -> Result<()> {
        let all = |is_valid: fn(&str) -> bool| alternatives(answer).iter().all(|answer| is_valid(answer));
        let (is_valid, wanted) = match self {
            Self::Prefix | Self::Contains => (all(|answer| !answer.is_empty()), "blank"),
            Self::Number => (all(|answer| number::expected(answer).is_some()), "not one number"),
            Self::Choice => (all(|answer| choice::expected(answer).is_some()), "not a letter from A to J"),
            Self::Json => (!json::expected(answer).is_empty(), "not JSON"),
        };
        require!(
            is_valid,
            "the answer {:.60} is {wanted}; mend it, or choose another `check`",
            answer.to_string()
        );
        Ok(())
    }

    /// `None` if it needs an answer and has none.
    pub(crate) fn passes(self, reply: &str, answer: Option<&Value>) -> Option<bool> {
        let any = |test: fn(&str, &str) -> bool| {
            Some(alternatives(answer?).iter().any(|answer| test(reply, answer)))
        };
        match self {
            Self::Prefix => any(text::begins_with),
            Self::Contains => any(text::contains),
            Self::Number => any(number::gives),
            Self::Choice => any(choice::gives),
            Self::Json => Some(json::gives(reply, answer)),
        }
    }
}

/// The experiment's `check`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Check {
    Builtin(BuiltinCheck),
    Regex {
        regex: String,
    },
    /// Each row names its own built-in check.
    Column {
        column: String,
    },
    Command(Command),
}

impl<'de> Deserialize<'de> for Check {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl Check {
    fn read(written: Value) -> Result<Self> {
        let only = |key: &str| written.as_object().filter(|table| table.len() == 1)?.get(key)?.as_str();
        if let Some(name) = written.as_str() {
            BuiltinCheck::named(name).map(Self::Builtin)
        } else if let Some(regex) = only("regex") {
            Regex::new(regex).map_err(|error| mistake!("`check`").because(error))?;
            Ok(Self::Regex { regex: regex.to_owned() })
        } else if let Some(column) = only("column") {
            Ok(Self::Column { column: column.to_owned() })
        } else if written.get("command").is_some() {
            Command::read(written).map(Self::Command)
        } else {
            Err(mistake!(
                "`check` takes a name such as \"number\", {{ regex = \"…\" }}, {{ column = \"…\" }} or {{ command = […] }}"
            ))
        }
    }
}

/// The last match must be the answer, if there is one. Its first group stands for it, if it has any.
pub fn matches_regex(regex: &Regex, reply: &str, answer: Option<&Value>) -> bool {
    let Some(groups) = regex.captures_iter(reply).last() else { return false };
    let found = groups.iter().skip(1).flatten().next().unwrap_or(groups.get_match()).as_str().trim();
    answer.is_none_or(|answer| alternatives(answer).iter().any(|answer| answer == found))
}

/// Each way to be right, as text.
fn alternatives(answer: &Value) -> Vec<String> {
    match answer {
        Value::Array(answers) => answers.iter().flat_map(alternatives).collect(),
        // A table with a blank in it turns 42 into 42.0.
        Value::Number(number) if number.is_f64() => {
            vec![number.as_f64().unwrap_or_default().to_string(), number.to_string()]
        }
        other => vec![plain(other).trim().to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_may_be_a_list_or_a_number() {
        let passes = |answer: Value| BuiltinCheck::Prefix.passes(" 42.", Some(&answer)).unwrap();
        assert!([json!(42), json!(42.0), json!(" 42 "), json!(["forty-two", 42])].map(passes) == [true; 4]);
        assert!([json!(4), json!(42.5), json!(["4", "420"])].map(passes) == [false; 3]);
    }

    #[test]
    fn a_regex_finds_the_answer_or_is_the_test_itself() {
        let test = |regex, answer: Option<Value>| {
            matches_regex(&Regex::new(regex).unwrap(), "It is red. No, it is blue.", answer.as_ref())
        };
        assert!(
            test(r"is (\w+)", Some(json!("blue")))
                && test("red|blue", Some(json!("blue")))
                && test("^It", None)
        );
        assert!(!test(r"is (\w+)", Some(json!("red"))) && !test("^No", None));
    }
}
