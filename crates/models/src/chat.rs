//! Chat templates, rendered as transformers renders them.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind};
use serde_json::{Map, Value, json};
use unloop_core::{Message, Result, mistake, no_chat_template};

use crate::checkpoint::{Checkpoint, read_file, read_json};

const TEMPLATE_FILE: &str = "chat_template.jinja";

/// Templates that print today's date get 1 January 2025, so that a prompt is the same on any day.
const DATE: [(&str, &str); 12] = [
    ("%Y", "2025"),
    ("%y", "25"),
    ("%m", "01"),
    ("%d", "01"),
    ("%-d", "1"),
    ("%B", "January"),
    ("%b", "Jan"),
    ("%A", "Wednesday"),
    ("%a", "Wed"),
    ("%H", "00"),
    ("%M", "00"),
    ("%S", "00"),
];

pub struct ChatTemplate {
    environment: Environment<'static>,
    /// `bos_token` and the like.
    special_tokens: Map<String, Value>,
}

impl ChatTemplate {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let config: Option<Value> =
            checkpoint.optional("tokenizer_config.json")?.map(|path| read_json(&path)).transpose()?;
        let config = config.unwrap_or_default();
        let named = config["chat_template"]
            .as_array()
            .and_then(|all| all.iter().find(|one| one["name"] == "default"));
        let inline = named.map_or(&config["chat_template"], |default| &default["template"]).as_str();
        let source = match (checkpoint.local(TEMPLATE_FILE), inline) {
            (Some(path), _) => read_file(&path)?,
            (None, Some(inline)) => inline.to_owned(),
            (None, None) => match checkpoint.optional(TEMPLATE_FILE)? {
                Some(path) => read_file(&path)?,
                None => return Err(no_chat_template()),
            },
        };
        Self::new(&source, &config)
    }

    /// `config` has the special tokens, as `tokenizer_config.json` does.
    pub fn new(source: &str, config: &Value) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()
                .expect("the default delimiters"),
        );
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", |format: String| {
            DATE.iter().fold(format, |text, (code, value)| text.replace(code, value))
        });
        environment.add_filter("tojson", to_json);
        environment
            .add_template_owned("chat", source.to_owned())
            .map_err(|error| mistake!("its chat template: {error}"))?;

        let entries = config.as_object().into_iter().flatten().filter(|(key, _)| key.ends_with("_token"));
        let text = |(key, token): (&String, &Value)| {
            Some((key.clone(), token.as_str().or(token["content"].as_str())?.into()))
        };
        Ok(Self { environment, special_tokens: entries.filter_map(text).collect() })
    }

    pub fn render(&self, messages: &[Message], arguments: &Map<String, Value>) -> Result<String> {
        let mut context = self.special_tokens.clone();
        let given =
            json!({"messages": messages, "add_generation_prompt": true, "tools": null, "documents": null});
        context.extend(
            given
                .as_object()
                .into_iter()
                .flatten()
                .chain(arguments)
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        let rendered =
            self.environment.get_template("chat").and_then(|template| template.render(Serde(context)));
        rendered.map_err(|error| mistake!("the chat template refused the conversation: {error}"))
    }
}

/// As Python's `json.dumps`, with its spaces and without Jinja's escaping for HTML.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent: Option<usize> = options.get("indent")?;
    let pretty = serde_json::to_string_pretty(&value)
        .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    let lines = pretty.lines().map(|line| (line.len() - line.trim_start().len(), line.trim_start()));
    Ok(match indent {
        Some(indent) => {
            lines.map(|(depth, line)| " ".repeat(depth / 2 * indent) + line).collect::<Vec<_>>().join("\n")
        }
        None => lines.flat_map(|(_, line)| [line, if line.ends_with(',') { " " } else { "" }]).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str, arguments: Value) -> Result<String> {
        let template =
            ChatTemplate::new(source, &json!({"bos_token": {"content": "<s>"}, "eos_token": "</s>"}))?;
        template.render(&[Message::new("user", " a <b> {{ c }} ")], arguments.as_object().unwrap())
    }

    #[test]
    fn templates_render_as_in_transformers() {
        let source = "{{ bos_token }}\n  {% for m in messages %}\n{{ m.content.strip() + eos_token }}\n  {% endfor %}\n\
            {% if add_generation_prompt and not think %}{{ strftime_now('%d %b %Y') }}{% endif %}{{ messages | tojson }}\n";
        let expected =
            "<s>\na <b> {{ c }}</s>\n01 Jan 2025[{\"role\": \"user\", \"content\": \" a <b> {{ c }} \"}]";
        assert_eq!(render(source, json!({})).unwrap(), expected);
        assert_eq!(render(source, json!({"think": true})).unwrap(), expected.replace("01 Jan 2025", ""));
    }

    #[test]
    fn a_refusal_is_passed_on() {
        let error = render("{{ raise_exception('roles must alternate') }}", json!({})).unwrap_err();
        assert!(error.to_string().contains("roles must alternate"), "{error}");
    }
}
