//! Chat templates, rendered as transformers renders them.

mod python;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde_json::{Map, Value, json};
use unloop_core::{Message, Result, mistake};

use crate::checkpoint::{Checkpoint, read_file};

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
    source: String,
}

impl ChatTemplate {
    /// `None` if the model has none.
    pub fn read(checkpoint: &Checkpoint) -> Result<Option<Self>> {
        let config = checkpoint.optional_json("tokenizer_config.json")?.unwrap_or_default();
        let named = config["chat_template"]
            .as_array()
            .and_then(|all| all.iter().find(|one| one["name"] == "default"));
        let inline = named.map_or(&config["chat_template"], |default| &default["template"]).as_str();
        let file = if inline.is_some() {
            checkpoint.optional_if_reachable(TEMPLATE_FILE)?
        } else {
            checkpoint.optional(TEMPLATE_FILE)?
        };
        let source = file.map(|path| read_file(&path)).transpose()?;
        source.as_deref().or(inline).map(|source| Self::new(source, &config)).transpose()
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
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", |format: String| {
            DATE.iter().fold(format, |text, (code, value)| text.replace(code, value))
        });
        python::imitate(&mut environment);
        environment
            .add_template_owned("chat", python::translate(source))
            .map_err(|error| mistake!("its chat template").because(error))?;

        let entries = config.as_object().into_iter().flatten().filter(|(key, _)| key.ends_with("_token"));
        let text = |(key, token): (&String, &Value)| {
            Some((key.clone(), token.as_str().or(token["content"].as_str())?.into()))
        };
        Ok(Self {
            environment,
            special_tokens: entries.filter_map(text).collect(),
            source: source.to_owned(),
        })
    }

    /// All that decides how it renders.
    pub fn format(&self) -> String {
        json!([self.source, self.special_tokens]).to_string()
    }

    pub fn render(&self, messages: &[Message], arguments: &Map<String, Value>) -> Result<String> {
        let mut context = self.special_tokens.clone();
        context.insert("messages".to_owned(), json!(messages));
        context.insert("add_generation_prompt".to_owned(), Value::Bool(true));
        context.insert("tools".to_owned(), Value::Null);
        context.insert("documents".to_owned(), Value::Null);
        context.extend(arguments.clone());
        let rendered =
            self.environment.get_template("chat").and_then(|template| template.render(Serde(context)));
        rendered.map_err(|error| mistake!("the chat template refused the conversation").because(error))
    }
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
    fn values_behave_and_print_as_in_python() {
        let arguments = json!({"v": {"b": [1.0, null, true], "a": "é\"'", "c": {}}});
        let cases = [
            ("a\r\n{% generation %}\r\nb{%- endgeneration %}c", "a\nbc"),
            (
                "{{ tools is iterable }} {{ 'a' is sequence }} {{ v is sequence }} {{ true is number }}",
                "False True True True",
            ),
            (
                "{{ v }} {{ v.b | string }} {{ [\"it's\", 'a\\n'] }}",
                r#"{'b': [1.0, None, True], 'a': 'é"\'', 'c': {}} [1.0, None, True] ["it's", 'a\n']"#,
            ),
            ("  {{ '<'|safe + v.a }}\n{{ v.a }}", "  <é&#34;&#39;\né\"'"),
            ("{{ 'a\\n\\nb\\n' | indent(2, first=true) }}|{{ 0.00001 | tojson }}", "  a\n\n  b\n|1e-05"),
            (
                "{{ 'a.b.c'.rsplit('.', 1) }} {{ 'a.b'.partition('.') }} {{ 'ab'.removeprefix('a') }}",
                "['a.b', 'c'] ('a', '.', 'b') b",
            ),
            ("{{ v | tojson(ensure_ascii=false) }}", r#"{"b": [1.0, null, true], "a": "é\"'", "c": {}}"#),
            (
                "{{ v | tojson(true, sort_keys=true, separators=(',', ':')) }}",
                r#"{"a":"\u00e9\"'","b":[1.0,null,true],"c":{}}"#,
            ),
            ("{{ {'k': [1], 'e': []} | tojson(indent=1) }}", "{\n \"k\": [\n  1\n ],\n \"e\": []\n}"),
        ];
        for (source, expected) in cases {
            assert_eq!(render(source, arguments.clone()).unwrap(), expected);
        }
    }

    #[test]
    fn a_refusal_is_passed_on() {
        let error = render("{{ raise_exception('roles must alternate') }}", json!({})).unwrap_err();
        assert!(error.to_string().contains("roles must alternate"), "{error}");
    }
}
