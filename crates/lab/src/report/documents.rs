//! The page, the Markdown and the LaTeX. Each template escapes every value in its own way, so
//! users' text stays text.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::Serialize;

use super::viewer::pack;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/report/templates");
/// The pages' scripts and styles.
static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/report/page");

fn escape_markdown(text: &str) -> String {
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

fn escape_latex(text: &str) -> String {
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

/// Passes every value that is not marked `safe` through `escape`.
fn escape_with(environment: &mut Environment<'_>, escape: fn(&str) -> String) {
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(move |out, _, value| {
        let text = if value.is_safe() { value.to_string() } else { escape(&value.to_string()) };
        Ok(out.write_str(&text)?)
    });
}

/// Breaks a heading at the space nearest its middle.
fn two_lines(heading: &str) -> Vec<String> {
    let spaces = heading.match_indices(' ').map(|(at, _)| at);
    match spaces.min_by_key(|at| at.abs_diff(heading.len() / 2)) {
        Some(at) => vec![heading[..at].to_owned(), heading[at + 1..].to_owned()],
        None => vec![heading.to_owned()],
    }
}

pub fn context(data: &impl Serialize) -> minijinja::Value {
    Serde(data).into()
}

/// Lets the scripts import each other, though the page is one file.
fn import_map() -> String {
    let scripts = PAGE.files().filter(|file| file.path().extension().is_some_and(|end| end == "js"));
    let entry = |file: &include_dir::File| {
        let address = format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(file.contents()));
        (format!("page/{}", file.path().display()), address.into())
    };
    serde_json::json!({ "imports": scripts.map(entry).collect::<serde_json::Map<_, _>>() }).to_string()
}

pub fn render(out: &mut impl Write, name: &str, context: &minijinja::Value) -> io::Result<()> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build()
            .expect("the default delimiters"),
    );
    // minijinja escapes HTML itself.
    if name.ends_with(".md") {
        escape_with(&mut environment, escape_markdown);
    } else if name.ends_with(".tex") {
        escape_with(&mut environment, escape_latex);
    }
    let source = |folder: &Dir, name: &str| Some(folder.get_file(name)?.contents_utf8()?.to_owned());
    environment.set_loader(move |name| Ok(source(&TEMPLATES, name)));
    environment.add_function("styles", move |name: &str| source(&PAGE, name));
    environment.add_function("import_map", import_map);
    environment.add_filter("two_lines", two_lines);
    environment.add_filter("pack", |html: &str| pack(&html));
    let rendered = environment.get_template(name).and_then(|template| template.render(context.clone()));
    out.write_all(rendered.map_err(io::Error::other)?.as_bytes())
}
