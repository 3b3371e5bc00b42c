//! The page, the Markdown and the LaTeX. Each template escapes every value in its own way, so
//! users' text stays text.

use std::io::{self, Write};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::Serialize;

pub const TEMPLATES: [(&str, &str); 3] = [
    ("report.html", include_str!("templates/report.html")),
    ("report.md", include_str!("templates/report.md")),
    ("table.tex", include_str!("templates/table.tex")),
];

fn markdown(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let is_in_word = |at: usize| {
        [at.wrapping_sub(1), at + 1].iter().all(|&at| characters.get(at).is_some_and(|c| c.is_alphanumeric()))
    };
    let escape = |(at, &character): (usize, &char)| match character {
        '_' if is_in_word(at) => "_".to_owned(),
        '<' => "&lt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '>' | '!' => format!("\\{character}"),
        control if control.is_control() => " ".to_owned(),
        other => other.to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}

fn latex(text: &str) -> String {
    let escape = |character: char| match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => r"\textbackslash{}".to_owned(),
        '~' => r"\textasciitilde{}".to_owned(),
        '^' => r"\textasciicircum{}".to_owned(),
        '<' => r"\textless{}".to_owned(),
        '>' => r"\textgreater{}".to_owned(),
        '|' => r"\textbar{}".to_owned(),
        // After a row's end, these would be read as its options.
        '[' | '*' => format!("{{{character}}}"),
        control if control.is_control() => " ".to_owned(),
        other => other.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn context(data: &impl Serialize) -> minijinja::Value {
    Serde(data).into()
}

pub fn render(
    out: &mut impl Write,
    (name, source): (&str, &str),
    context: &minijinja::Value,
) -> io::Result<()> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build()
            .expect("the default delimiters"),
    );
    if let Some(escape) = [(".md", markdown as fn(&str) -> String), (".tex", latex)]
        .into_iter()
        .find_map(|(end, escape)| name.ends_with(end).then_some(escape))
    {
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_formatter(move |out, _, value| {
            Ok(out.write_str(&if value.is_safe() {
                value.to_string()
            } else {
                escape(&value.to_string())
            })?)
        });
    }
    let rendered = environment
        .template_from_named_str(name, source)
        .and_then(|template| template.render(context.clone()));
    out.write_all(rendered.map_err(io::Error::other)?.as_bytes())
}
