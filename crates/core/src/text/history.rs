//! The prompt and the output so far, as tokens and as text.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::occurrences::Occurrences;
use super::suffixes::Suffixes;
use super::thinking::{Phase, Thinking, closes_thinking};
use super::words::{Class, is_boundary};
use super::{Prompt, TailMatch, Token, Vocabulary};

/// Names a sequence of tokens by a hash too wide to collide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Prefix(pub u128);

impl Prefix {
    pub fn then(self, token: Token) -> Self {
        Self(xxh3_128_with_seed(&self.0.to_le_bytes(), token.into()))
    }

    pub fn of(tokens: &[Token]) -> Self {
        tokens.iter().fold(Self::default(), |prefix, &token| prefix.then(token))
    }
}

/// How many tokens two sequences begin with in common, up to `most`. `agree(len)` compares their prefixes of `len`.
pub(crate) fn shared_len(most: usize, agree: impl Fn(usize) -> bool) -> usize {
    if most == 0 || agree(most) {
        return most;
    }
    let (mut agreed, mut differs) = (0, most);
    while differs - agreed > 1 {
        let middle = agreed.midpoint(differs);
        if agree(middle) {
            agreed = middle;
        } else {
            differs = middle;
        }
    }
    agreed
}

/// What is known at the gap before a token.
#[derive(Clone, Copy)]
struct Gap {
    prefix: Prefix,
    offset: usize,
    before: Class,
}

/// The prompt and the output kept so far. Positions count tokens from the start of the prompt.
#[derive(Clone)]
pub struct History {
    vocabulary: Arc<Vocabulary>,
    prompt: Arc<Prompt>,
    tokens: Vec<Token>,
    text: Vec<u8>,
    /// One more than there are tokens.
    gaps: Vec<Gap>,
    occurrences: Occurrences,
    suffixes: Suffixes,
    thinking: Thinking,
}

impl History {
    pub(crate) fn new(vocabulary: Arc<Vocabulary>, prompt: Arc<Prompt>) -> Self {
        let gaps = vec![Gap { prefix: Prefix::default(), offset: 0, before: Class::Separator }];
        let mut history = Self {
            vocabulary,
            prompt: prompt.clone(),
            tokens: Vec::new(),
            text: Vec::new(),
            gaps,
            occurrences: Occurrences::default(),
            suffixes: Suffixes::default(),
            thinking: Thinking::default(),
        };
        for &token in &prompt.tokens {
            history.push(token);
        }
        history.thinking = Thinking::after_prompt(&history.text, history.len());
        history
    }

    pub(crate) fn push(&mut self, token: Token) {
        if !self.vocabulary.is_end(token) {
            self.text.extend(self.vocabulary.bytes(token));
        }
        let before =
            if self.vocabulary.is_special(token) { Class::Separator } else { Class::at_end(&self.text) };
        self.gaps.push(Gap { prefix: self.key().then(token), offset: self.text.len(), before });
        self.tokens.push(token);
        self.occurrences.push(token);
        if self.len() > self.prompt_len() {
            let (start, newest) = (self.offset(self.prompt_len()), self.offset(self.len() - 1));
            self.thinking.read(&self.text[start..], self.text.len() - newest, self.tokens.len());
        }
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.text.truncate(self.offset(len));
        self.tokens.truncate(len);
        self.gaps.truncate(len + 1);
        self.occurrences.truncate(len);
        self.suffixes.truncate(len);
        self.thinking.truncate(len);
    }

    /// Names the first `len` tokens.
    pub(crate) fn prefix(&self, len: usize) -> Prefix {
        self.gaps[len].prefix
    }

    /// Names the whole history.
    pub(crate) fn key(&self) -> Prefix {
        self.prefix(self.len())
    }

    pub(crate) fn prompt(&self) -> &Prompt {
        &self.prompt
    }

    /// What the tokens mean.
    #[inline]
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// How many tokens there are, the prompt's included.
    #[expect(clippy::len_without_is_empty, reason = "a prompt has at least one token")]
    #[inline]
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// How many tokens the prompt has, and so the position of the output's first.
    #[inline]
    pub fn prompt_len(&self) -> usize {
        self.prompt.tokens.len()
    }

    /// The prompt's tokens, and then the output's.
    #[inline]
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// The tokens after the prompt.
    pub fn output(&self) -> &[Token] {
        &self.tokens[self.prompt_len()..]
    }

    /// The bytes of all the tokens, end-of-sequence aside. The last character may be unfinished.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The bytes of the tokens at these positions.
    pub fn text_of(&self, positions: Range<usize>) -> &[u8] {
        &self.text[self.offset(positions.start)..self.offset(positions.end)]
    }

    /// The bytes of the output alone.
    pub fn output_text(&self) -> &[u8] {
        self.text_of(self.prompt_len()..self.len())
    }

    /// Where in the text the token at `position` begins.
    pub fn offset(&self, position: usize) -> usize {
        self.gaps[position].offset
    }

    /// The position of the token that holds the text's byte at `offset`.
    pub fn position(&self, offset: usize) -> usize {
        self.gaps.partition_point(|gap| gap.offset <= offset) - 1
    }

    /// Whether the token at `position` came from a chat template rather than from a message.
    pub fn is_template(&self, position: usize) -> bool {
        self.prompt.is_template(position)
    }

    /// Whether the token at `position` is in one of the assistant's earlier messages.
    pub fn is_earlier_reply(&self, position: usize) -> bool {
        self.prompt.is_reply(position)
    }

    /// Whether the prompt came from a chat template.
    pub fn is_chat(&self) -> bool {
        self.prompt.is_chat()
    }

    /// In a chat, the positions of the assistant's earlier messages, oldest first.
    pub fn earlier_replies(&self) -> &[Range<usize>] {
        self.prompt.replies()
    }

    /// In a chat, the positions of all the other messages.
    pub fn requests(&self) -> impl Iterator<Item = Range<usize>> {
        self.prompt.requests()
    }

    /// The part of the reply that the next token belongs to.
    pub fn phase(&self) -> Phase {
        match (self.thinking.opened(), self.thinking.closed()) {
            (Some(_), None) => Phase::Thinking,
            _ => Phase::Answer,
        }
    }

    /// The token with which the model could open its thinking now, at the start of its reply.
    pub(crate) fn opening_token(&self) -> Option<Token> {
        let may_open =
            self.output().is_empty() && self.thinking.opened().is_none() && !closes_thinking(&self.text);
        self.vocabulary.thinking_token().filter(|_| may_open)
    }

    pub(crate) fn thinking(&self) -> &Thinking {
        &self.thinking
    }

    /// Where the thinking or the answer starts, whichever holds `position`. No cut goes back beyond that.
    pub(crate) fn phase_start(&self, position: usize) -> usize {
        let starts = [self.thinking.closed(), self.thinking.opened()];
        starts.into_iter().flatten().find(|&start| start <= position).unwrap_or(self.prompt_len())
    }

    /// Whether the token at `position` starts at a word boundary.
    pub fn is_boundary(&self, position: usize) -> bool {
        is_boundary(self.gaps[position].before, self.vocabulary.first_class(self.tokens[position]))
    }

    /// Whether the token at `position` begins in the middle of a character.
    pub fn splits_character(&self, position: usize) -> bool {
        self.vocabulary.continues_character(self.tokens[position])
    }

    /// The position where the character at `position` begins, but not before `earliest`.
    pub(crate) fn character_start(&self, position: usize, earliest: usize) -> usize {
        (earliest..=position).rfind(|&at| !self.splits_character(at)).unwrap_or(earliest)
    }

    /// Whether the token at `position` has more than spaces and punctuation.
    pub fn holds_word(&self, position: usize) -> bool {
        !self.vocabulary.is_separator(self.tokens[position])
    }

    /// Whether `token`, if it came next, would start inside a word.
    pub fn is_mid_word(&self, token: Token) -> bool {
        !is_boundary(self.gaps[self.len()].before, self.vocabulary.first_class(token))
    }

    /// `scale` if `token` would start inside a word, or else 1.
    #[inline]
    pub fn scale_if_mid_word(&self, token: Token, scale: f32) -> f32 {
        if scale != 1.0 && self.is_mid_word(token) { scale } else { 1.0 }
    }

    /// Where the window of the newest `last_n` tokens starts. A negative `last_n` is everything.
    pub fn window_start(&self, last_n: i64) -> usize {
        usize::try_from(last_n).map_or(0, |last_n| self.len().saturating_sub(last_n))
    }

    /// Each token at these positions, with its count there.
    pub fn counts(&self, positions: Range<usize>) -> Vec<(Token, u32)> {
        if positions.end == self.len() {
            return self.occurrences.counts(positions.start);
        }
        let mut tokens = self.tokens[positions].to_vec();
        tokens.sort_unstable();
        tokens.chunk_by(Token::eq).map(|run| (run[0], run.len() as u32)).collect()
    }

    /// The positions that hold `token`, newest first.
    pub fn positions(&self, token: Token) -> impl Iterator<Item = usize> {
        self.occurrences.positions(token)
    }

    /// Every earlier occurrence in `window` of the window's tail, newest first, at its full length.
    /// The time grows with their number, which on a loop grows with the window.
    pub fn tail_matches(&self, window: Range<usize>) -> Vec<TailMatch> {
        self.occurrences.tail_matches(&self.tokens, window)
    }

    /// The longest of those, and of several the oldest. For the whole history, the time does not grow with it.
    pub fn longest_tail_match(&self, window: Range<usize>) -> Option<TailMatch> {
        if window == (0..self.len()) {
            return self.suffixes.of(&self.tokens).longest_tail_match();
        }
        self.tail_matches(window).into_iter().max_by_key(|found| found.len)
    }

    /// Each token that would extend such an occurrence of `min_len` or more, with the longest one's length.
    /// For the whole history, the time grows only with the answer.
    pub fn extensions(&self, window: Range<usize>, min_len: usize) -> HashMap<Token, usize> {
        if window == (0..self.len()) {
            return self.suffixes.of(&self.tokens).extensions(min_len);
        }
        let mut longest = HashMap::default();
        for found in self.tail_matches(window).into_iter().filter(|found| found.len >= min_len) {
            let len = longest.entry(self.tokens[found.end + 1]).or_default();
            *len = found.len.max(*len);
        }
        longest
    }
}
