//! Scores made elsewhere, joined to the texts that they are about.

use std::path::Path;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde_json::Value;
use unloop_core::{Result, mistake, require, suggest};
use unloop_metrics::Goal;

use super::align::Study;
use crate::dataset::{Row, read_rows};

/// The columns that say which generation a row of external scores is about. The first two are required.
const KEYS: [&str; 5] = ["arm", "prompt_id", "model", "seed", "turn"];

struct ScoreRow {
    values: Vec<f64>,
    line: usize,
    is_matched: bool,
}

impl Study {
    /// Joins a table of scores made elsewhere. Every column of numbers that is not a key is a score.
    pub fn join(&mut self, file: &Path, taken: &[String]) -> Result<()> {
        let rows = read_rows(file, &["prompt_id"])?;
        self.join_rows(&rows, taken).map_err(|error| error.within(file.display()))
    }

    /// Says which way is better for a score that has been joined.
    pub fn set_goal(&mut self, name: &str, goal: Goal) -> Result<()> {
        let Some(known) = self.extra.get_mut(name) else {
            let hint = suggest(name, self.extra.keys().map(String::as_str));
            return Err(mistake!("no --extra file has a score `{name}`; {hint}"));
        };
        require!([Goal::Neither, goal].contains(known), "`{name}` cannot be better both ways");
        *known = goal;
        Ok(())
    }

    fn join_rows(&mut self, rows: &[Row], taken: &[String]) -> Result<()> {
        let used = KEYS.map(|key| rows.iter().any(|row| row.label(key).is_some()));
        require!(used[0] && used[1], "it needs the columns `arm` and `prompt_id`");
        let columns: IndexSet<&String> = rows
            .iter()
            .flat_map(|row| row.cells.keys())
            .filter(|name| !KEYS.contains(&name.as_str()))
            .collect();
        let is_prose = |name: &&String| {
            let mut texts =
                rows.iter().filter_map(|row| row.get(name)).filter(|value| *value != "").peekable();
            texts.peek().is_some()
                && texts.all(|value| value.as_str().is_some_and(|text| !text.contains(char::is_numeric)))
        };
        let (prose, columns): (IndexSet<_>, IndexSet<_>) = columns.into_iter().partition(is_prose);
        self.notes.extend(
            prose.iter().map(|name| format!("The column `{name}` has no numbers, so it is left out.")),
        );
        require!(!columns.is_empty(), "it has no column of scores");
        if let Some(name) =
            columns.iter().find(|name| taken.contains(name) || self.extra.contains_key(**name))
        {
            return Err(mistake!("there is a `{name}` already; rename that column"));
        }

        let mut scores: HashMap<_, ScoreRow> = HashMap::default();
        for row in rows {
            let number = |column: &&String| match row.get(column) {
                Some(Value::Bool(flag)) => Ok(f64::from(*flag)),
                _ => row.label(column).map_or(Ok(f64::NAN), |text| {
                    text.parse().map_err(|_| {
                        mistake!(
                            "line {}: `{column}` is `{text}`; write a plain number, such as 0.5",
                            row.line
                        )
                    })
                }),
            };
            let values: Vec<f64> = columns.iter().map(number).collect::<Result<_>>()?;
            let key = KEYS.map(|key| row.label(key).unwrap_or_default());
            let earlier = scores.insert(key, ScoreRow { values, line: row.line, is_matched: false });
            require!(
                earlier.is_none(),
                "line {}: another row is about the same text; add `model`, `seed` or `turn`",
                row.line
            );
        }
        for column in self.panels.iter_mut().flat_map(|panel| panel.arms.iter_mut().chain(&mut panel.human)) {
            for sample in &mut column.samples {
                let record = &sample.record;
                let mut key = [
                    column.facts.name.clone(),
                    record.prompt_id.clone(),
                    record.model.clone(),
                    sample.seed.to_string(),
                    record.turn.to_string(),
                ];
                for (part, is_used) in key.iter_mut().zip(used) {
                    if !is_used {
                        part.clear();
                    }
                }
                match scores.get_mut(&key) {
                    Some(row) => {
                        sample.extra.extend(&row.values);
                        row.is_matched = true;
                    }
                    None => sample.extra.extend(columns.iter().map(|_| f64::NAN)),
                }
            }
        }
        let unmatched: Vec<usize> =
            scores.values().filter(|row| !row.is_matched).map(|row| row.line).collect();
        require!(unmatched.len() < rows.len(), "no row names an arm and a prompt of this run");
        if let Some(line) = unmatched.iter().min() {
            self.notes.push(format!(
                "{} rows of external scores match no text; the first is on line {line}.",
                unmatched.len()
            ));
        }
        self.extra.extend(columns.into_iter().map(|name| (name.clone(), Goal::Neither)));
        Ok(())
    }
}
