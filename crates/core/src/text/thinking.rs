//! Where a reasoning model's thinking starts and ends, by the marks that it writes around it.

use bstr::ByteSlice;

/// What opens and closes the thinking: for most models, and then for Mistral's, Seed, Gemma and gpt-oss.
const MARKS: [[&str; 2]; 5] = [
    ["<think>", "</think>"],
    ["[THINK]", "[/THINK]"],
    ["<seed:think>", "</seed:think>"],
    ["<|channel>thought", "<channel|>"],
    ["<|channel|>analysis<|message|>", "<|channel|>final<|message|>"],
];
/// Thinking opens within this many bytes of a reply, after nothing but white space.
const OPENING_WITHIN: usize = 128;

/// A part of a reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// From an opening mark, such as `<think>`, to the closing one.
    Thinking,
    /// What follows that, or all of a reply that has no thinking.
    Answer,
}

impl Phase {
    /// As users write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Thinking => "thinking",
            Self::Answer => "answer",
        }
    }
}

/// The lengths at which a history's thinking opened and closed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Thinking {
    /// With the mark that will close it.
    opened: Option<(usize, &'static str)>,
    closed: Option<usize>,
}

impl Thinking {
    /// At the end of a prompt of `len` tokens.
    pub fn after_prompt(prompt: &[u8], len: usize) -> Self {
        let marks = MARKS.iter().find(|[opening, _]| prompt.trim_ascii_end().ends_with_str(opening));
        Self { opened: marks.map(|&[_, closing]| (len, closing)), closed: None }
    }

    /// Hears that the history has `len` tokens, of which the newest added `added` bytes to `output`.
    pub fn read(&mut self, output: &[u8], added: usize, len: usize) {
        match self.opened {
            None => {
                let start = output[..output.len().min(OPENING_WITHIN)].trim_ascii_start();
                let marks = MARKS.iter().find(|[opening, _]| start.starts_with_str(opening));
                self.opened = marks.map(|&[_, closing]| (len, closing));
            }
            Some((_, closing)) if self.closed.is_none() => {
                let newest = &output[output.len().saturating_sub(added + closing.len())..];
                self.closed = newest.contains_str(closing).then_some(len);
            }
            Some(_) => {}
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.opened.take_if(|(opened, _)| *opened > len);
        self.closed.take_if(|closed| *closed > len);
    }

    pub fn opened(&self) -> Option<usize> {
        self.opened.map(|(len, _)| len)
    }

    pub fn closed(&self) -> Option<usize> {
        self.closed
    }
}

pub(super) fn is_opening_mark(bytes: &[u8]) -> bool {
    MARKS.iter().any(|[opening, _]| opening.as_bytes() == bytes)
}

/// Whether a prompt ends by closing the model's thinking, as templates do to turn it off.
pub(super) fn closes_thinking(prompt: &[u8]) -> bool {
    MARKS.iter().any(|[_, closing]| prompt.trim_ascii_end().ends_with_str(closing))
}

/// Whether a prompt ends by opening the model's thinking.
pub fn opens_thinking(prompt: &[u8]) -> bool {
    Thinking::after_prompt(prompt, 0).opened.is_some()
}

/// What follows the thinking in a text. It is empty if the thinking never ended.
pub fn after_thinking(text: &str, is_opened_by_prompt: bool) -> &str {
    let is_opened = || MARKS.iter().any(|[opening, _]| text.trim_start().starts_with(opening));
    match MARKS.iter().find_map(|[_, closing]| text.rsplit_once(closing)) {
        Some((_, answer)) => answer,
        None if is_opened_by_prompt || is_opened() => "",
        None => text,
    }
}
