use std::ops::Range;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Result, Token, Vocabulary, mistake, require};

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: String,
    pub content: String,
}

impl Message {
    pub fn new(role: &str, content: &str) -> Self {
        Self { role: role.to_owned(), content: content.to_owned() }
    }
}

/// The tokens that a text starts from, and where they came from.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Prompt {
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

    pub fn from_text(vocabulary: &Vocabulary, text: &str) -> Result<Self> {
        Self::from_tokens(vocabulary, vocabulary.tokenizer().encode_prompt(text)?)
    }

    pub fn from_chat(
        vocabulary: &Vocabulary,
        messages: &[Message],
        arguments: &Map<String, Value>,
    ) -> Result<Self> {
        // The template writes its own start token, so the tokenizer must not add another.
        let tokenizer = vocabulary.tokenizer();
        let tokens = tokenizer.encode(&tokenizer.render_chat(messages, arguments)?)?;
        let prompt = Self::from_tokens(vocabulary, tokens)?;
        let spans = prompt.locate(vocabulary, messages.iter().map(|message| message.content.as_str()));
        let replies = messages.iter().zip(&spans).filter(|(message, _)| message.role == "assistant");
        let replies = replies.map(|(_, span)| span.clone()).filter(|span| !span.is_empty()).collect();
        Ok(Self { messages: Some(spans), replies, ..prompt })
    }

    /// Names parts of the prompt, as `(name, text)` in order of appearance, for a strategy's `scope`.
    pub fn with_fields(self, vocabulary: &Vocabulary, fields: &[(&str, &str)]) -> Self {
        let spans = self.locate(vocabulary, fields.iter().map(|field| field.1));
        Self { fields: fields.iter().map(|field| field.0.to_owned()).zip(spans).collect(), ..self }
    }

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

    /// The positions of texts that the prompt holds in this order.
    fn locate<'a>(
        &self,
        vocabulary: &Vocabulary,
        texts: impl DoubleEndedIterator<Item = &'a str>,
    ) -> Vec<Range<usize>> {
        let mut bytes = Vec::new();
        let mut starts = Vec::new();
        for &token in &self.tokens {
            starts.push(bytes.len());
            bytes.extend(vocabulary.bytes(token));
        }
        // From the end, since a template may open with text of its own; and trimmed, as it may trim.
        let mut limit = bytes.len();
        let span = |text: &str| match bytes[..limit].rfind(text) {
            Some(at) if !text.is_empty() => {
                limit = at;
                starts.partition_point(|&start| start <= at) - 1
                    ..starts.partition_point(|&start| start < at + text.len())
            }
            _ => 0..0,
        };
        let mut spans: Vec<_> = texts.rev().map(str::trim).map(span).collect();
        spans.reverse();
        spans
    }
}
