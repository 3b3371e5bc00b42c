//! Cuts a corpus into prompts, each with the human text that followed it.

use regex::Regex;
use unloop_core::{Result, Vocabulary};

use super::Row;

pub struct Cutter<'a> {
    pub vocabulary: &'a Vocabulary,
    pub prompt_tokens: usize,
    pub reference_tokens: usize,
}

impl Cutter<'_> {
    /// The passages of `text`, one after another, as `(prompt, reference)`. No cut splits a character.
    fn passages(&self, text: &str, most: usize) -> Result<Vec<(String, String)>> {
        let tokens = self.vocabulary.tokenizer().encode(text)?;
        let next_boundary = |from: usize| {
            (from..=tokens.len())
                .find(|&at| tokens.get(at).is_none_or(|&token| !self.vocabulary.continues_character(token)))
        };
        let decode = |from: usize, to: usize| {
            String::from_utf8_lossy(&self.vocabulary.decode(&tokens[from..to])).into_owned()
        };
        let mut passages = Vec::new();
        let mut start = 0usize;
        while passages.len() < most
            && let Some(middle) = next_boundary(start.saturating_add(self.prompt_tokens))
            && let Some(end) = next_boundary(middle.saturating_add(self.reference_tokens))
        {
            let prompt = decode(start, middle);
            // Some tokenizers put a space before the text.
            let has_added_space = start == 0 && prompt.starts_with(' ') && !text.starts_with(' ');
            let prompt = if has_added_space { prompt[1..].to_owned() } else { prompt };
            passages.push((prompt, decode(middle, end)));
            start = end;
        }
        Ok(passages)
    }

    /// A passage from each row, or with `documents` as many as each document holds. Also returns how
    /// many rows or documents were too short for one.
    pub fn cut(&self, rows: Vec<Row>, column: &str, documents: Option<&Regex>) -> Result<(Vec<Row>, usize)> {
        let mut texts: Vec<(Row, String)> = Vec::new();
        for row in rows {
            let text = row.text(column)?.to_owned();
            match (documents, texts.last_mut()) {
                (Some(start), Some((_, document))) if !start.is_match(&text) => {
                    if !text.is_empty() && !document.ends_with('\n') && !document.is_empty() {
                        document.push('\n');
                    }
                    document.push_str(&text);
                }
                _ => texts.push((row, text)),
            }
        }
        texts.retain(|(_, text)| documents.is_none() || !text.is_empty());

        let mut cut = Vec::new();
        let mut too_short = 0;
        for (number, (row, text)) in (1..).zip(texts) {
            let passages = self.passages(&text, if documents.is_some() { usize::MAX } else { 1 })?;
            too_short += usize::from(passages.is_empty());
            for (part, (prompt, reference)) in (1..).zip(passages) {
                let mut cells = row.cells.clone();
                cells.insert(column.to_owned(), prompt.into());
                cells.insert("reference".to_owned(), reference.into());
                let mut id = row.label("id").unwrap_or(number.to_string());
                if documents.is_some() {
                    cells.insert("group".to_owned(), row.label("group").unwrap_or(id.clone()).into());
                    id = format!("{id}.{part}");
                }
                cells.insert("id".to_owned(), id.into());
                cut.push(Row { cells, ..row });
            }
        }
        Ok((cut, too_short))
    }
}
