//! The text of an experiment file and of those that it extends, and the way from a value back to its line.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};
use unloop_core::{Error, Result, mistake, read_text, require};

pub const FILE_LIMIT: u64 = 4 << 20;
const MOST_FILES: usize = 8;
const EXTENDS: &str = "extends";

/// Each text is indented by the length of the one before, so that a span belongs to one file alone.
pub struct Source {
    files: Vec<(PathBuf, String)>,
    is_typed: bool,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(path, read_text(path, FILE_LIMIT)?, true)
    }

    pub fn of_table(path: &Path, table: &toml::Table) -> Result<Self> {
        Self::new(path, table.to_string(), false)
    }

    /// Whether the first file is one that the user wrote, so that its lines and quotes mean something to them.
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    fn new(path: &Path, text: String, is_typed: bool) -> Result<Self> {
        let mut source = Self { files: vec![(path.to_owned(), text)], is_typed };
        loop {
            let (_, last) = source.files.last().expect("there is a first file");
            let table = source.parse(last)?;
            let Some(name) = table.get_ref().get(EXTENDS) else { break };
            let base = source.base(name.get_ref().as_str());
            let (path, text) = base.map_err(|error| error.within(source.place(name.span())))?;
            source.files.push((path, " ".repeat(last.len() + 1) + &text));
        }
        Ok(source)
    }

    /// A file in another folder would leave it unclear where its paths start from.
    fn base(&self, name: Option<&str>) -> Result<(PathBuf, String)> {
        let name = name.filter(|name| Path::new(name).file_name() == Some(name.as_ref()));
        let name = name.ok_or_else(|| mistake!("`extends` takes the name of a file in the same folder"))?;
        let path = self.files[0].0.with_file_name(name);
        require!(self.files.iter().all(|(seen, _)| *seen != path), "{name} would extend itself");
        require!(self.files.len() < MOST_FILES, "at most {MOST_FILES} files can extend one another");
        read_text(&path, FILE_LIMIT).map(|text| (path, text))
    }

    /// The experiment's own file.
    pub fn text(&self) -> &str {
        &self.files[0].1
    }

    fn file_of(&self, span: &Range<usize>) -> &(PathBuf, String) {
        self.files.iter().find(|(_, text)| span.start <= text.len()).unwrap_or(&self.files[0])
    }

    /// A value as it was typed.
    pub fn written(&self, span: Range<usize>) -> &str {
        self.file_of(&span).1.get(span).unwrap_or_default()
    }

    /// As `file:line`.
    pub fn place(&self, span: Range<usize>) -> String {
        let (path, text) = self.file_of(&span);
        if !self.is_typed && *path == self.files[0].0 {
            return "the experiment".to_owned();
        }
        let before = text.bytes().take(span.start);
        format!("{}:{}", path.display(), 1 + before.filter(|&byte| byte == b'\n').count())
    }

    fn blame(&self, error: toml::de::Error) -> Error {
        mistake!("{}: {}", self.place(error.span().unwrap_or(0..0)), error.message())
    }

    fn parse<'a>(&self, text: &'a str) -> Result<Spanned<DeTable<'a>>> {
        DeTable::parse(text).map_err(|error| self.blame(error))
    }

    /// Each top-level key comes whole from the first file that has it. `false` drops one that is inherited.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        let mut merged = DeTable::new();
        let mut dropped = Vec::new();
        for (_, text) in &self.files {
            for (key, value) in self.parse(text)?.into_inner() {
                let Some(own) = merged.get(&key) else {
                    merged.insert(key, value);
                    continue;
                };
                if own.get_ref().as_bool() == Some(false) {
                    dropped.push(key);
                }
            }
        }
        merged.remove(EXTENDS);
        for key in &dropped {
            merged.remove(key);
        }
        T::deserialize(Deserializer::from(Spanned::new(0..0, merged))).map_err(|error| self.blame(error))
    }
}
