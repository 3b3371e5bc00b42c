//! `unloop strategies`: the help of every strategy, search, cut and repair.

use std::io::Write;
use std::sync::Arc;

use unloop_strategies::Entry;

use crate::Outcome;
use crate::output::table;

const WIDTH: usize = 100;

fn wrapped(text: &str, indent: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}

pub fn describe(out: &mut impl Write, name: Option<&str>) -> Outcome {
    let Some(name) = name else {
        let summary = |entry: Arc<Entry>| {
            vec![entry.name.clone(), entry.help().lines().next().unwrap_or("").to_owned()]
        };
        table(out, 2, Entry::all().into_iter().map(summary))?;
        return Ok(writeln!(
            out,
            "\n`unloop strategies NAME` shows the keys of one. Any strategy also takes `during=thinking` or `during=answer`."
        )?);
    };
    let entry = Entry::named(name)?;
    for paragraph in entry.help().split("\n\n") {
        writeln!(out, "{}\n", wrapped(paragraph, ""))?;
    }
    writeln!(out, "Example: -s '{}'", entry.example)?;
    for (index, key) in entry.keys().iter().enumerate() {
        let default =
            if key.default.is_null() { String::new() } else { format!("; default {}", key.default) };
        let main = if index == 0 && !entry.name.contains('=') { "; a bare first value sets it" } else { "" };
        writeln!(out, "\n{} ({}{default}{main})\n{}", key.name, key.takes(), wrapped(&key.help, "    "))?;
    }
    Ok(())
}
