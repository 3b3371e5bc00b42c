//! Where Python's Jinja, as transformers sets it up, differs from minijinja.

use minijinja::value::{Kwargs, Tuple, ValueKind, from_args};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Output, State, Value};
use regex::{Captures, Regex};

pub fn imitate(environment: &mut Environment) {
    environment.add_filter("tojson", to_json);
    environment.add_filter("indent", indent);
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| value.is_undefined() || value.len().is_some());
    environment
        .add_test("number", |value: &Value| matches!(value.kind(), ValueKind::Number | ValueKind::Bool));
    environment.set_formatter(write_as_markupsafe);
    environment.set_unknown_method_callback(|state, value, method, arguments| {
        match value.as_str().and_then(|text| string_method(text, method, arguments)) {
            Some(result) => Ok(result),
            None => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments),
        }
    });
}

/// A template's source, rewritten so that minijinja reads it as Jinja does.
pub fn translate(source: &str) -> String {
    let regex = |pattern| Regex::new(pattern).expect("a valid pattern");
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    // Transformers adds this tag, which only marks text for training.
    let source = regex(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").replace_all(&source, "${1}with$2");
    // In Python, text that is added to a `safe` string is escaped, even where nothing else is.
    let escaping = |output: &Captures| {
        let [before, after] = [1, 3].map(|side| if output[side].is_empty() { "+" } else { "-" });
        format!(
            "{{%{before} autoescape true %}}{{{{ ({}) | safe }}}}{{% endautoescape {after}%}}",
            &output[2]
        )
    };
    regex(r"\{\{(-?)([^{}]*?(?:\|\s*safe\s*\+|\+[^{}]*\|\s*safe\b)[^{}]*?)(-?)\}\}")
        .replace_all(&source, escaping)
        .into_owned()
}

fn write_as_markupsafe(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    let mut text = value.to_string();
    if !value.is_safe() && !matches!(state.auto_escape(), AutoEscape::None) {
        for (character, entity) in
            [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&#34;"), ('\'', "&#39;")]
        {
            text = text.replace(character, entity);
        }
    }
    Ok(out.write_str(&text)?)
}

/// Those that `pycompat` lacks.
fn string_method(text: &str, method: &str, arguments: &[Value]) -> Option<Value> {
    let (part, most): (&str, Option<usize>) = from_args(arguments).ok()?;
    let triple = |parts: [&str; 3]| Value::from(Tuple::from(Vec::from(parts.map(Value::from))));
    Some(match method {
        "removeprefix" => text.strip_prefix(part).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part).unwrap_or(text).into(),
        "partition" => {
            triple(text.split_once(part).map_or([text, "", ""], |(head, tail)| [head, part, tail]))
        }
        "rpartition" => {
            triple(text.rsplit_once(part).map_or(["", "", text], |(head, tail)| [head, part, tail]))
        }
        "rsplit" => {
            let backwards: Vec<&str> = text.rsplitn(most.map_or(usize::MAX, |most| most + 1), part).collect();
            backwards.into_iter().rev().collect()
        }
        _ => return None,
    })
}

/// Unlike minijinja's, it keeps a last line end.
fn indent(
    text: &Value,
    width: Option<Value>,
    first: Option<bool>,
    blank: Option<bool>,
    options: Kwargs,
) -> Result<String, Error> {
    let margin =
        options.get::<Option<Value>>("width")?.or(width).map_or(" ".repeat(4), |width| spaces(&width));
    let first = options.get::<Option<bool>>("first")?.or(first).unwrap_or(false);
    let blank = options.get::<Option<bool>>("blank")?.or(blank).unwrap_or(false);
    let indented = |(index, line): (usize, &str)| {
        let has_margin = if index == 0 { first } else { blank || !line.is_empty() };
        format!("{}{line}", if has_margin { &margin } else { "" })
    };
    Ok(format!("{text}\n").lines().enumerate().map(indented).collect::<Vec<_>>().join("\n"))
}

/// An indent is a count of spaces, or the text itself.
fn spaces(indent: &Value) -> String {
    indent.as_usize().map_or(indent.to_string(), |width| " ".repeat(width))
}

/// The options of Python's `json.dumps`.
struct Dumps {
    ensure_ascii: bool,
    indent: Option<String>,
    after_item: String,
    after_key: String,
    sort_keys: bool,
}

fn to_json(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let option = |name| options.get::<Option<Value>>(name);
    let indent = option("indent")?.as_ref().map(spaces);
    let [after_item, after_key] = match option("separators")? {
        Some(pair) => [0, 1].map(|index| pair.get_item_by_index(index).unwrap_or_default().to_string()),
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(str::to_owned),
    };
    let dumps = Dumps {
        ensure_ascii: option("ensure_ascii")?.or(ensure_ascii).is_some_and(|flag| flag.is_true()),
        sort_keys: option("sort_keys")?.is_some_and(|flag| flag.is_true()),
        indent,
        after_item,
        after_key,
    };
    options.assert_all_used()?;
    let json = serde_json::to_value(value)
        .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    Ok(dumps.write(&json, 0))
}

impl Dumps {
    fn write(&self, json: &serde_json::Value, depth: usize) -> String {
        match json {
            serde_json::Value::Array(items) => {
                format!(
                    "[{}]",
                    self.lay_out(items.iter().map(|item| self.write(item, depth + 1)).collect(), depth)
                )
            }
            serde_json::Value::Object(entries) => {
                let mut entries: Vec<_> = entries.iter().collect();
                if self.sort_keys {
                    entries.sort_by_key(|&(key, _)| key);
                }
                let entry = |(key, value): (&String, _)| {
                    format!(
                        "{}{}{}",
                        self.write(&key.as_str().into(), 0),
                        self.after_key,
                        self.write(value, depth + 1)
                    )
                };
                format!("{{{}}}", self.lay_out(entries.into_iter().map(entry).collect(), depth))
            }
            serde_json::Value::Number(number) if number.is_f64() => {
                // Both languages change to an exponent at the same sizes, but Python gives it a sign and two digits.
                let text = format!("{:?}", number.as_f64().unwrap_or_default());
                let Some((digits, exponent)) = text.split_once('e') else { return text };
                format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
            }
            scalar if self.ensure_ascii => {
                let escape = |unit: u16| match u8::try_from(unit) {
                    Ok(byte @ ..0x7f) => char::from(byte).to_string(),
                    _ => format!("\\u{unit:04x}"),
                };
                scalar.to_string().encode_utf16().map(escape).collect()
            }
            scalar => scalar.to_string(),
        }
    }

    /// What goes between a pair of brackets.
    fn lay_out(&self, items: Vec<String>, depth: usize) -> String {
        let Some(indent) = self.indent.as_ref().filter(|_| !items.is_empty()) else {
            return items.join(&self.after_item);
        };
        let [outer, inner] = [depth, depth + 1].map(|depth| format!("\n{}", indent.repeat(depth)));
        format!("{inner}{}{outer}", items.join(&format!("{}{inner}", self.after_item)))
    }
}
