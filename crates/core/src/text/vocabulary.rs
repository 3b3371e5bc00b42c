//! A model's tokens, and the way from text to them.

use bstr::ByteSlice;
use serde_json::{Map, Value};

use super::Message;
use super::thinking::is_opening_mark;
use super::words::Class;
use crate::error::{Error, Result};
use crate::mistake;

/// A token's id: its index in a row of logits.
pub type Token = u32;

/// Turns text into tokens.
pub trait Tokenizer: Send + Sync {
    /// The tokens of `text` and nothing else.
    fn encode(&self, text: &str) -> Result<Vec<Token>>;

    /// The tokens of a plain prompt, with whatever the model expects around one.
    fn encode_prompt(&self, text: &str) -> Result<Vec<Token>> {
        self.encode(text)
    }

    /// A conversation in the model's chat format, up to where the next reply begins.
    fn render_chat(&self, _messages: &[Message], _arguments: &Map<String, Value>) -> Result<String> {
        Err(Error::NoChatTemplate)
    }

    /// A text that changes whenever the chat format does, so that a run notices. `None` if there is no format.
    fn chat_format(&self) -> Result<Option<String>> {
        let chat = ["user", "assistant", "user"].map(|role| Message::new(role, " <think>a</think> b "));
        match self.render_chat(&chat, &Map::new()) {
            Err(error) if matches!(error.kind(), Error::NoChatTemplate) => Ok(None),
            rendered => rendered.map(Some),
        }
    }
}

/// What a token stands for.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    /// What it adds to a text.
    pub bytes: Vec<u8>,
    /// A control token, such as the end of a turn, rather than text.
    pub special: bool,
}

/// A model's tokens, each classified once.
pub struct Vocabulary {
    pieces: Vec<Piece>,
    first_classes: Vec<Class>,
    end_tokens: Vec<Token>,
    start_token: Option<Token>,
    suppressed: Vec<Token>,
    thinking_token: Option<Token>,
    tokenizer: Box<dyn Tokenizer>,
}

impl Vocabulary {
    /// `pieces` has an entry for each of the model's logits.
    pub fn new(
        mut pieces: Vec<Piece>,
        end_tokens: Vec<Token>,
        start_token: Option<Token>,
        tokenizer: impl Tokenizer + 'static,
    ) -> Result<Self> {
        for &token in end_tokens.iter().chain(&start_token) {
            let piece = pieces.get_mut(token as usize);
            piece.ok_or_else(|| mistake!("special token {token} is not in the vocabulary"))?.special = true;
        }
        let first_class = |piece: &Piece| {
            if piece.special || piece.bytes.is_empty() {
                Class::Separator
            } else {
                Class::at_start(&piece.bytes)
            }
        };
        let first_classes = pieces.iter().map(first_class).collect();
        let opening_mark = pieces.iter().position(|piece| is_opening_mark(&piece.bytes));
        Ok(Self {
            pieces,
            first_classes,
            end_tokens,
            start_token,
            suppressed: Vec::new(),
            thinking_token: opening_mark.map(|index| index as Token),
            tokenizer: Box::new(tokenizer),
        })
    }

    /// Names tokens that the model's makers say must never be drawn.
    pub fn with_suppressed(self, suppressed: Vec<Token>) -> Result<Self> {
        self.check(&suppressed).map(|()| Self { suppressed, ..self })
    }

    /// The tokens that are never drawn.
    pub fn suppressed(&self) -> &[Token] {
        &self.suppressed
    }

    /// The token that opens the model's thinking, if one does that alone.
    pub(crate) fn thinking_token(&self) -> Option<Token> {
        self.thinking_token
    }

    /// How many tokens there are.
    pub fn size(&self) -> usize {
        self.pieces.len()
    }

    /// What turns text into tokens.
    pub fn tokenizer(&self) -> &dyn Tokenizer {
        &*self.tokenizer
    }

    /// What a token adds to a text. It may be part of a character.
    pub fn bytes(&self, token: Token) -> &[u8] {
        &self.pieces[token as usize].bytes
    }

    /// The bytes of each token, joined.
    pub fn decode(&self, tokens: &[Token]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| self.bytes(token)).copied().collect()
    }

    /// The end-of-sequence tokens.
    pub fn end_tokens(&self) -> &[Token] {
        &self.end_tokens
    }

    /// The token that an empty prompt stands for.
    pub fn start_token(&self) -> Option<Token> {
        self.start_token
    }

    /// Whether it is an end-of-sequence token.
    pub fn is_end(&self, token: Token) -> bool {
        self.end_tokens.contains(&token)
    }

    /// Whether it is a control token rather than text.
    pub fn is_special(&self, token: Token) -> bool {
        self.pieces[token as usize].special
    }

    /// Whether the token is made of spaces and punctuation alone.
    pub fn is_separator(&self, token: Token) -> bool {
        let separates = |text: &str| text.chars().all(|c| Class::of(c) == Class::Separator);
        self.is_special(token) || self.bytes(token).to_str().is_ok_and(separates)
    }

    /// Whether the token begins in the middle of a character.
    pub fn continues_character(&self, token: Token) -> bool {
        self.bytes(token).first().is_some_and(|byte| byte & 0xc0 == 0x80)
    }

    pub(crate) fn first_class(&self, token: Token) -> Class {
        self.first_classes[token as usize]
    }

    /// The tokens of `word` as it stands, and with a space before it.
    pub fn spellings(&self, word: &str) -> Result<Vec<Vec<Token>>> {
        match [word, &format!(" {}", word.trim_start_matches(' '))].map(|text| self.tokenizer.encode(text)) {
            [Err(error), Err(_)] => Err(error),
            spellings => Ok(spellings.into_iter().flatten().collect()),
        }
    }

    /// Refuses ids that came from a user and name no token.
    pub fn check(&self, tokens: &[Token]) -> Result<()> {
        match tokens.iter().find(|&&token| token as usize >= self.size()) {
            Some(token) => Err(mistake!("there is no token {token}: ids run from 0 to {}", self.size() - 1)),
            None => Ok(()),
        }
    }
}
