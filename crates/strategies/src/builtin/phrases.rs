//! Phrase bans: a rewind whenever a banned word or phrase is complete.

mod lexicon;

use bstr::ByteSlice;
use unloop_core::words::{Class, is_apostrophe, is_boundary};
use unloop_core::{Finish, complete_text};

use self::lexicon::Lexicon;
use crate::prelude::*;

/// Bans whole words and phrases, however they are tokenised, cased or spaced.
///
/// When one is complete, the text goes back to its start. A banned phrase is never let through: if
/// the draws run out, the text stops before it. One that lies wholly in the prompt is ignored.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Phrases {
    /// Phrases to ban.
    #[schemars(inner(length(min = 1)))]
    ban: Vec<String>,
    /// A file with a phrase on each line. Lines that start with `# ` are comments.
    #[schemars(length(min = 1))]
    file: Option<String>,
    /// Patterns to ban, without regard to case. A match can be 4,096 bytes long.
    #[schemars(inner(length(min = 1)), extend("format" = "regex"))]
    regex: Vec<String>,
    /// Also ban the built-in list of chat models' stock phrases.
    stock: bool,
    #[serde(flatten)]
    rewinding: Rewinding,
    #[serde(skip)]
    lexicon: Lexicon,
}

impl Default for Phrases {
    fn default() -> Self {
        let rewinding = Rewinding { max_visits: None, ..Rewinding::default() };
        Self {
            ban: Vec::new(),
            file: None,
            regex: Vec::new(),
            stock: false,
            rewinding,
            lexicon: Lexicon::default(),
        }
    }
}

impl Strategy for Phrases {
    /// No phrase that ends at this offset of the text, or before it, is left to find.
    type State = usize;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn start(&self, path: &Path) -> usize {
        complete_text(path.text()).len()
    }

    fn accept(&self, searched: &mut usize, path: &Path, _: &Step) -> Option<Match> {
        let stop = path.stop_start().filter(|_| path.ending() == Some(Finish::Stop));
        let at_stop = stop.and_then(|stop| self.ending_at(path, stop));
        self.search(searched, path, path.is_ending()).or(at_stop)
    }

    fn may_end(&self, searched: &usize, path: &Path) -> bool {
        let before_stop = path.stop_start().and_then(|stop| self.ending_at(path, stop));
        before_stop.is_none() && self.search(&mut searched.clone(), path, true).is_none()
    }
}

impl Phrases {
    /// The earliest phrase that ends in the text not yet searched. Unless that `is_final`, its last word may go on.
    fn search(&self, searched: &mut usize, path: &Path, is_final: bool) -> Option<Match> {
        let text = complete_text(path.text());
        let from = *searched;
        let mut matches = Vec::new();
        for (_, character_end, last) in text[from..].char_indices() {
            let end = from + character_end;
            if !is_final && !self.can_judge(last, &text[end..]) {
                break;
            }
            *searched = end;
            matches.extend(self.phrase_before(path, text, end));
        }
        matches.into_iter().min_by_key(|found| found.span.start)
    }

    /// The phrase that the output would end in if it were cut off at the offset `end`.
    fn ending_at(&self, path: &Path, end: usize) -> Option<Match> {
        if end <= path.offset(path.prompt_len()) {
            return None;
        }
        self.phrase_before(path, &path.text()[..end], end)
    }

    fn phrase_before(&self, path: &Path, text: &[u8], end: usize) -> Option<Match> {
        let is_edge = |offset: usize| is_word_edge(path, text, offset);
        let starts = if is_edge(end) { self.lexicon.starts(&text[..end], is_edge) } else { Vec::new() };
        let found = |start| Match::forbidden(path.position(start)..path.position(end - 1) + 1);
        let matches = starts.into_iter().filter_map(|start| self.rewinding.disallowed(path, found(start)));
        matches.min_by_key(|found| found.span.start)
    }

    /// Whether enough has followed a character to tell if it ends a word, and if that word is allowed.
    fn can_judge(&self, last: char, following: &[u8]) -> bool {
        // The word may yet go on if nothing follows, or only an apostrophe, straight or curly.
        let is_open =
            Class::of(last) != Class::Separator && matches!(following, b"" | b"'" | b"\xe2\x80\x99");
        !is_open && self.rewinding.allow.iter().all(|allowed| following.len() >= allowed.len())
    }
}

/// An apostrophe joins a word only between letters. Anywhere else it is a quotation mark.
fn is_word_edge(path: &Path, text: &[u8], offset: usize) -> bool {
    let class = |near: Option<char>, far: Option<char>| match near {
        Some(near) if !is_apostrophe(near) || far.is_some_and(char::is_alphanumeric) => Class::of(near),
        _ => Class::Separator,
    };
    let (mut before, mut after) = (text[..offset].chars().rev(), text[offset..].chars());
    if is_boundary(class(before.next(), before.next()), class(after.next(), after.next())) {
        return true;
    }
    // End-of-sequence leaves no text, but it parts two words all the same.
    let position = path.position(offset);
    path.offset(position) == offset && path.vocabulary().is_end(path.tokens()[position - 1])
}

impl Settings for Phrases {
    fn prepare(&mut self, files: &mut Files) -> Result<()> {
        require!(
            self.ban.iter().all(|phrase| !phrase.trim().is_empty()),
            "`ban` has a blank phrase; remove it"
        );
        let file = self.file.as_ref().map(|path| files.read(path)).transpose()?;
        let mut phrases: Vec<&str> = self.ban.iter().map(String::as_str).collect();
        if let Some(list) = &file {
            phrases.extend(crate::phrase_list(list)?);
        }
        if self.stock {
            phrases.extend(crate::phrase_list(include_str!("phrases/stock.txt"))?);
        }
        require!(
            phrases.len() + self.regex.len() > 0,
            "there is nothing to ban; set `ban`, `file`, `regex` or `stock`"
        );
        self.lexicon = Lexicon::new(&phrases, &self.regex)?;
        Ok(())
    }
}

register!(phrases: Phrases, example "phrases:ban=the cat,dogs:stock", also "phrases/lexicon.rs", "phrases/stock.txt");
