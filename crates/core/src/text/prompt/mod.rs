//! What a text starts from.

mod spans;

use std::ops::Range;

use bstr::ByteSlice;
use serde_json::{Map, Value};

use crate::error::Result;
use crate::text::{Message, Token, Vocabulary};
use crate::{mistake, require};

/// The tokens that a text starts from, and where they came from.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Prompt {
    /// All its tokens, a chat template's included.
    pub tokens: Vec<Token>,
    /// In a chat, the positions that hold messages. The rest came from the chat template.
    messages: Option<Vec<Range<usize>>>,
    /// Those of the messages that the assistant wrote.
    replies: Vec<Range<usize>>,
    fields: Vec<(String, Range<usize>)>,
}

impl Prompt {
    /// The field that holds the model's own last output, in a chain of prompts.
    pub const PREVIOUS: &str = "previous";

    /// No tokens at all means the model's start token.
    pub fn from_tokens(vocabulary: &Vocabulary, mut tokens: Vec<Token>) -> Result<Self> {
        vocabulary.check(&tokens)?;
        if tokens.is_empty() {
            let start = vocabulary.start_token();
            tokens.push(
                start.ok_or_else(|| mistake!("the prompt is empty, and this model has no start token"))?,
            );
        }
        Ok(Self { tokens, ..Self::default() })
    }

    /// Plain text to continue.
    pub fn from_text(vocabulary: &Vocabulary, text: &str) -> Result<Self> {
        Self::from_tokens(vocabulary, vocabulary.tokenizer().encode_prompt(text)?)
    }

    /// A chat, rendered by the model's template with these variables.
    pub fn from_chat(
        vocabulary: &Vocabulary,
        messages: &[Message],
        arguments: &Map<String, Value>,
    ) -> Result<Self> {
        // The template writes its own start token, so the tokenizer must not add another.
        let tokenizer = vocabulary.tokenizer();
        let rendered = tokenizer.render_chat(messages, arguments)?;
        let prompt = Self::from_tokens(vocabulary, tokenizer.encode(&rendered)?)?;
        let starts = spans::token_starts(vocabulary, &prompt.tokens, &rendered);
        let bytes =
            spans::of_messages(&rendered, messages, |marked| tokenizer.render_chat(marked, arguments));
        let spans: Vec<_> = bytes.into_iter().map(|bytes| spans::positions(&starts, bytes)).collect();
        let replies = messages.iter().zip(&spans).filter(|(message, _)| message.role == "assistant");
        let replies = replies.map(|(_, span)| span.clone()).filter(|span| !span.is_empty()).collect();
        Ok(Self { messages: Some(spans), replies, ..prompt })
    }

    /// Names parts of the prompt, or of a chat's last message, for a strategy's `scope`. Give every part
    /// as `(name, text)`, in order, with an empty name for the text between fields.
    pub fn with_fields(self, vocabulary: &Vocabulary, parts: &[(&str, &str)]) -> Self {
        let last_message = self.messages.as_ref().and_then(|spans| spans.last());
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for &token in &self.tokens[..last_message.map_or(self.tokens.len(), |span| span.end)] {
            starts.push(bytes.len());
            bytes.extend(vocabulary.bytes(token));
        }
        // From the end, as other text may come first; and trimmed, as a chat template may trim.
        let (mut limit, mut fields) = (bytes.len(), Vec::new());
        for (name, text) in parts.iter().rev().map(|(name, text)| (name, text.trim())) {
            let found = bytes[..limit].rfind(text).map_or(limit..limit, |start| start..start + text.len());
            limit = found.start;
            if !name.is_empty() {
                fields.push((name.to_string(), spans::positions(&starts, found)));
            }
        }
        fields.reverse();
        Self { fields, ..self }
    }

    /// Refuses a prompt that is longer than the model's context.
    pub fn check_fits(&self, context: usize) -> Result<()> {
        let len = self.tokens.len();
        require!(
            len <= context,
            "the prompt has {len} tokens, but the model's context holds {context}; shorten it"
        );
        Ok(())
    }

    pub(crate) fn is_template(&self, position: usize) -> bool {
        let outside = |spans: &Vec<Range<usize>>| !spans.iter().any(|span| span.contains(&position));
        position < self.tokens.len() && self.messages.as_ref().is_some_and(outside)
    }

    pub(crate) fn is_reply(&self, position: usize) -> bool {
        let next = self.replies.partition_point(|span| span.end <= position);
        self.replies.get(next).is_some_and(|span| span.contains(&position))
    }

    pub(crate) fn is_chat(&self) -> bool {
        self.messages.is_some()
    }

    pub(crate) fn replies(&self) -> &[Range<usize>] {
        &self.replies
    }

    pub(crate) fn requests(&self) -> impl Iterator<Item = Range<usize>> {
        self.messages.iter().flatten().filter(|span| !span.is_empty() && !self.is_reply(span.start)).cloned()
    }

    pub(crate) fn field(&self, name: &str) -> Option<Range<usize>> {
        self.fields.iter().rfind(|field| field.0 == name).map(|field| field.1.clone())
    }
}
