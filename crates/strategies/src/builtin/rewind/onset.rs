//! Where the trouble began in a stuck text. That is where it began to repeat, unless the prompt called for some of that.

use bstr::ByteSlice;
use foldhash::HashSet;
use unicode_segmentation::UnicodeSegmentation;
use unloop_loops::{Evidence, Kind};

use crate::prelude::*;

/// With fewer bytes of a pattern than this, the prompt does not show whether it advances.
const SHORTEST_PATTERN: usize = 48;
/// A pattern that the prompt sets may go on for as long again, up to this many bytes.
const LONGEST_PATTERN: usize = 200;
/// The bytes that it takes to finish a record or a sentence.
const REST_OF_ITEM: usize = 80;

/// A position in the output, or `None` if the text so far should all stay.
pub fn find(path: &Path, evidence: &Evidence, excess_start: Option<usize>) -> Option<usize> {
    let (output_start, onset) = (path.offset(path.prompt_len()), evidence.onset()?);
    let repeating = path.text()[onset..].to_str_lossy();

    let mut wanted_until = output_start;
    if path.is_chat() {
        let request = Request::new(path);
        // The fault may only be that the model did not stop, and nobody can tell how many copies were wanted.
        if request.has_all_words_of(&repeating[repeating.floor_char_boundary(repeating.len() / 2)..]) {
            return excess_start;
        }
        wanted_until += request.answered_until(&path.output_text().to_str_lossy());
    } else {
        let pattern = path.text()[output_start - evidence.lead_in_pattern()..output_start].to_str_lossy();
        let advances = |text: &str| Kind::of(text) != Kind::Exact;
        // The output alone can mislead: it may be too short to show a change, or have stalled since.
        if advances(&repeating) || (pattern.len() >= SHORTEST_PATTERN && advances(&pattern)) {
            wanted_until += pattern.len().min(LONGEST_PATTERN);
        }
    }
    let offset = onset.max(wanted_until);
    (offset < path.text().len()).then(|| path.position(offset))
}

/// The words of all that a chat has asked, in lower case.
struct Request(HashSet<String>);

impl Request {
    fn new(path: &Path) -> Self {
        let mut words = HashSet::default();
        for message in path.requests() {
            words.extend(path.text_of(message).to_str_lossy().unicode_words().map(str::to_lowercase));
        }
        Self(words)
    }

    /// Any number may have been asked for, as in a times table. Marks alone have not.
    fn has_all_words_of(&self, text: &str) -> bool {
        // The first and the last may be cut short.
        let words: Vec<&str> = text.unicode_words().collect();
        let whole_words = if words.len() > 2 { &words[1..words.len() - 1] } else { &words };
        let is_asked =
            |word: &&str| !word.contains(char::is_alphabetic) || self.0.contains(&word.to_lowercase());
        !words.is_empty() && whole_words.iter().all(is_asked)
    }

    /// How many bytes of `reply` were still bringing in words of the request, as a list of records does.
    fn answered_until(mut self, reply: &str) -> usize {
        let first_uses = reply.unicode_word_indices().filter(|(_, word)| self.0.remove(&word.to_lowercase()));
        first_uses.last().map_or(0, |(start, word)| start + word.len() + REST_OF_ITEM)
    }
}
