//! Finds the phrases that end a text, by reading it backwards. The cost does not grow with their number.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use regex_automata::meta::Regex;
use regex_automata::{Input, util::syntax};
use regex_syntax::hir::{Hir, Look};

use crate::prelude::*;

/// A regex's match reaches back at most this many bytes.
const LONGEST_MATCH: usize = 4096;

#[derive(Default)]
pub struct Lexicon {
    /// A trie of the phrases spelt backwards. Node 0 is its root.
    children: HashMap<(u32, char), u32>,
    /// The nodes at which a whole phrase has been spelt.
    complete: HashSet<u32>,
    /// Each is anchored at the end of the text.
    patterns: Vec<Regex>,
}

/// The characters of `text` from last to first, each with its offset: case folded, with one kind of
/// apostrophe, and with one space for each run of white space.
fn folded_backwards(text: &[u8]) -> impl Iterator<Item = (usize, char)> {
    let mut after_space = false;
    let is_kept = move |&(_, _, character): &(usize, usize, char)| {
        let is_extra_space = after_space && character.is_whitespace();
        after_space = character.is_whitespace();
        !is_extra_space
    };
    text.char_indices().rev().filter(is_kept).flat_map(|(offset, _, character)| {
        let plain = match character {
            '’' => '\'',
            'İ' => 'i',
            space if space.is_whitespace() => ' ',
            other => other,
        };
        // By way of upper case, so that ß meets SS and ς meets σ.
        plain.to_uppercase().flat_map(char::to_lowercase).rev().map(move |folded| (offset, folded))
    })
}

fn compile(pattern: &str) -> Result<Regex> {
    let parsed =
        syntax::parse_with(pattern, &syntax::Config::new().case_insensitive(true)).map_err(|error| {
            let message = error.to_string();
            mistake!(
                "`regex` {pattern}: {}; correct it, and write \\: and \\, for : and ,",
                message.rsplit("error: ").next().unwrap_or("")
            )
        })?;
    require!(
        parsed.properties().minimum_len() != Some(0),
        "`regex` {pattern} matches empty text; make it need a character"
    );
    let anchored = Hir::concat(vec![parsed, Hir::look(Look::End)]);
    Regex::builder()
        .build_from_hir(&anchored)
        .map_err(|error| mistake!("`regex` {pattern}: {error}; make it smaller"))
}

impl Lexicon {
    pub fn new(phrases: &[&str], patterns: &[String]) -> Result<Self> {
        let patterns: Vec<Regex> = patterns.iter().map(|pattern| compile(pattern)).collect::<Result<_>>()?;
        let mut lexicon = Self { patterns, ..Self::default() };
        for phrase in phrases {
            let mut node = 0;
            for (_, character) in folded_backwards(phrase.trim().as_bytes()) {
                let new = lexicon.children.len() as u32 + 1;
                node = *lexicon.children.entry((node, character)).or_insert(new);
            }
            lexicon.complete.insert(node);
        }
        Ok(lexicon)
    }

    /// The offsets that pass `may_start` and start a phrase that ends `text`.
    pub fn starts(&self, text: &[u8], may_start: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut starts = Vec::new();
        let mut node = 0;
        for (offset, character) in folded_backwards(text) {
            let Some(&child) = self.children.get(&(node, character)) else { break };
            node = child;
            if self.complete.contains(&node) && may_start(offset) {
                starts.push(offset);
            }
        }
        for pattern in &self.patterns {
            let search = |from: usize| Some(pattern.find(Input::new(text).range(from..))?.start());
            let first = search(text.len().saturating_sub(LONGEST_MATCH));
            starts.extend(
                std::iter::successors(first, |&start| search(start + 1)).find(|&start| may_start(start)),
            );
        }
        starts
    }
}
