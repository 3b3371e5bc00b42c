//! A detector for paragraphs that repeat.

use bstr::ByteSlice;
use unloop_core::complete_text;
use unloop_core::words::{Class, ends_paragraph, is_apostrophe, is_boundary};

use crate::cuts::PARAGRAPH_DEPTH;
use crate::prelude::*;

/// A paragraph is known by its first words, so that a long repeat is caught long before its end.
const OPENING_WORDS: usize = 24;

/// Rewinds a paragraph that repeats an earlier one, word for word or nearly.
///
/// Words are compared in order, without case or punctuation. It acts as soon as the paragraph being
/// written shares `threshold` of an earlier one's words, or of its first 24. The prompt counts, but
/// a chat template's own text does not.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Paragraph {
    /// The text between paragraphs. Unset, it is a blank line. Either line end is taken for `\n`.
    #[schemars(length(min = 1))]
    separator: Option<String>,
    /// The share of words that both paragraphs must have in common. 1 is word for word.
    #[schemars(range(min = 0.1, max = 1))]
    threshold: f64,
    /// Shorter paragraphs, such as a speaker's label, are left alone.
    #[schemars(range(min = 1, max = 1000))]
    min_words: usize,
    /// How many of the newest paragraphs are compared with. -1 is all, whose time grows with the text.
    #[schemars(range(min = -1))]
    last_n: i64,
    /// Which earlier text counts: `all`, `output`, or a field of the prompt's template.
    scope: Scope,
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Default for Paragraph {
    fn default() -> Self {
        // A model has several favourite openings, and tries them all before it writes something new.
        let rewinding = Rewinding { max_visits: Some(8), ..Rewinding::default() };
        Self { separator: None, threshold: 0.8, min_words: 6, last_n: 256, scope: Scope::All, rewinding }
    }
}

/// A paragraph's first words, hashed.
#[derive(Clone, Debug, Default, PartialEq)]
struct Opening {
    words: Vec<u32>,
    /// A Bloom filter of the words, with one bit for each, which rules out most comparisons.
    bits: u128,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Reader {
    /// Oldest first.
    earlier: imbl::Vector<Opening>,
    current: Opening,
    /// The position of the current paragraph's first token.
    start: Option<usize>,
    /// The hash of the word being read, and the class of its last character.
    word: Option<(u32, Class)>,
    /// The bytes of text that have been read.
    offset: usize,
}

impl Strategy for Paragraph {
    type State = Reader;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn start(&self, path: &Path) -> Reader {
        let mut reader = Reader::default();
        self.read(&mut reader, path);
        reader
    }

    fn accept(&self, reader: &mut Reader, path: &Path, _: &Step) -> Option<Match> {
        let start = self.read(reader, path)?;
        Some(Match::unwanted(start..path.len()).with_min_len(self.min_words))
    }
}

impl Paragraph {
    /// Reads the new text. Returns the start of a paragraph that has now proved to be a repeat.
    fn read(&self, reader: &mut Reader, path: &Path) -> Option<usize> {
        let (text, from) = (complete_text(path.text()), reader.offset);
        let field_start = matches!(self.scope, Scope::Field(_)).then(|| path.scope(&self.scope).start);
        let mut repeat = None;
        for (start, end, character) in text[from..].char_indices() {
            let position = path.position(from + start);
            // A field may begin in the middle of the template's own paragraph.
            if field_start == Some(position) && reader.start.is_some_and(|start| start < position) {
                self.end_paragraph(reader, path);
            }
            let is_markup =
                path.is_template(position) || path.vocabulary().is_special(path.tokens()[position]);
            let class = if is_markup { Class::Separator } else { Class::of(character) };
            if reader.word.is_some_and(|(_, before)| is_boundary(before, class)) {
                repeat = repeat.or(self.end_word(reader, path));
            }
            if !character.is_whitespace() {
                reader.start.get_or_insert(position);
            }
            if class != Class::Separator && !is_apostrophe(character) {
                let hash = reader.word.map_or(0, |(hash, _)| hash);
                reader.word = Some((extend_hash(hash, character), class));
            }
            if is_markup || self.ends_with_separator(&text[..from + end]) {
                self.end_paragraph(reader, path);
            }
        }
        reader.offset = text.len();
        if path.is_ending() {
            repeat = repeat.or(self.end_word(reader, path));
        }
        repeat
    }

    fn ends_with_separator(&self, text: &[u8]) -> bool {
        let Some(separator) = &self.separator else { return ends_paragraph(text) };
        let mut newest = text.iter().rev().filter(|&&byte| byte != b'\r');
        !text.ends_with(b"\r")
            && separator.bytes().rev().filter(|&byte| byte != b'\r').all(|byte| newest.next() == Some(&byte))
    }

    fn opening_len(&self) -> usize {
        OPENING_WORDS.max(self.min_words)
    }

    /// Adds the word being read to its paragraph. Returns that paragraph's start if it is now a repeat.
    fn end_word(&self, reader: &mut Reader, path: &Path) -> Option<usize> {
        let (word, _) = reader.word.take()?;
        let current = &mut reader.current;
        // Past this length, too few of its words could be shared with any opening.
        if current.words.len() as f64 * self.threshold >= self.opening_len() as f64 {
            return None;
        }
        current.words.push(word);
        current.bits |= 1 << (word >> 25);
        let is_judged = current.words.len() >= self.min_words && !path.output().is_empty();
        let is_repeat = is_judged && reader.earlier.iter().any(|earlier| self.repeats(current, earlier));
        if is_repeat { reader.start } else { None }
    }

    fn end_paragraph(&self, reader: &mut Reader, path: &Path) {
        let (opening, start) = (std::mem::take(&mut reader.current), reader.start.take());
        reader.word = None;
        if opening.words.len() >= self.min_words
            && start.is_some_and(|start| path.scope(&self.scope).contains(&start))
        {
            reader.earlier.push_back(opening);
            if usize::try_from(self.last_n).is_ok_and(|last_n| reader.earlier.len() > last_n) {
                reader.earlier.pop_front();
            }
        }
    }

    fn repeats(&self, current: &Opening, earlier: &Opening) -> bool {
        let longer = current.words.len().max(earlier.words.len().min(self.opening_len()));
        // The slack keeps rounding from asking for one word more.
        let needed = self.threshold * longer as f64 - 1e-9;
        let surely_unshared = (current.bits & !earlier.bits).count_ones() as usize;
        let at_most = (current.words.len() - surely_unshared).min(earlier.words.len());
        at_most as f64 >= needed && words_in_common(&current.words, &earlier.words) as f64 >= needed
    }
}

/// A word's hash once `character` is added to it, without regard to case.
fn extend_hash(mut hash: u32, character: char) -> u32 {
    for letter in character.to_lowercase() {
        hash = (hash.rotate_left(5) ^ u32::from(letter)).wrapping_mul(0x9e37_79b1);
    }
    hash
}

/// The length of the longest common subsequence.
fn words_in_common(ours: &[u32], theirs: &[u32]) -> usize {
    let mut row = vec![0; theirs.len() + 1];
    for word in ours {
        let mut diagonal = 0;
        for (index, other) in theirs.iter().enumerate() {
            let longest = if word == other { diagonal + 1 } else { row[index].max(row[index + 1]) };
            diagonal = row[index + 1];
            row[index + 1] = longest;
        }
    }
    row[theirs.len()]
}

impl Settings for Paragraph {
    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        self.rewinding.default_depth = PARAGRAPH_DEPTH;
        Ok(())
    }
}

register!(paragraph: Paragraph, example "paragraph:threshold=0.7:min_words=4", also "../cuts/paragraph.rs");
