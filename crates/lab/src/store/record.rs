//! One generation, as the run folder holds it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use unloop_core::{Generation, Message, Rewind, Token, Vocabulary, after_thinking, opens_thinking};

use super::carried::Carried;
use crate::check::BuiltinCheck;

/// The name of the row for the dataset's references.
pub const HUMAN: &str = "human";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A line of `generations.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The model's name in the experiment.
    pub model: String,
    /// The arm's name, or `human` for a reference.
    pub arm: String,
    /// The row's `id`, or else its number.
    pub prompt_id: String,
    /// The prompt's place in the experiment, from 0. A conversation or a chain has one place.
    #[serde(default)]
    pub prompt_index: usize,
    /// In a conversation, which reply this is, from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: usize,
    /// Prompts of one group are resampled together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The seed of its random draws.
    pub seed: u64,
    /// How many times the same prompt came before in the dataset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub occurrence: u64,
    /// The plain prompt, or in a chat the user's last message.
    pub prompt: String,
    /// In a chat, the messages before that one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Option<Vec<Message>>,
    /// What filled the prompt's template.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub fields: IndexMap<String, String>,
    /// The dataset's: text, a number or a list of alternatives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<serde_json::Value>,
    /// The row's own check, under `check = { column = … }`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<BuiltinCheck>,
    /// Whether it is a turn of a conversation whose answer belongs to another turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unchecked: bool,
    /// Whether the prompt ends by opening the model's thinking.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opens_thinking: bool,
    /// Whether the text came from a column of the dataset, so that its cost and its finish are not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_imported: bool,
    /// The whole prompt, as the model read it.
    pub prompt_tokens: Vec<Token>,
    /// In the file of a long conversation, this stands for `messages` and `prompt_tokens`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<Carried>,
    /// The text, its tokens, its rewinds and why it ended.
    #[serde(flatten)]
    pub generation: Generation,
    /// The bytes of text that each token stands for.
    pub token_bytes: Vec<u16>,
    /// Names the dataset's content for this prompt. Runs are paired by it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_key: String,
    /// Names everything that shaped this generation. It is reused while that stays the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// The arithmetic that made it, which must stay the same too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernels: String,
}

impl Record {
    /// A record with no place in an experiment yet.
    pub fn new(
        vocabulary: &Vocabulary,
        prompt: String,
        prompt_tokens: Vec<Token>,
        generation: Generation,
    ) -> Self {
        let token_bytes =
            generation.tokens.iter().map(|&token| vocabulary.bytes(token).len() as u16).collect();
        let prompt_end = vocabulary.decode(&prompt_tokens[prompt_tokens.len().saturating_sub(64)..]);
        Self {
            model: String::new(),
            arm: String::new(),
            prompt_id: String::new(),
            prompt_index: 0,
            turn: 0,
            group: None,
            seed: 0,
            occurrence: 0,
            prompt,
            messages: None,
            fields: IndexMap::new(),
            answer: None,
            check: None,
            is_unchecked: false,
            opens_thinking: opens_thinking(&prompt_end),
            is_imported: false,
            prompt_tokens,
            carried: None,
            generation,
            token_bytes,
            prompt_key: String::new(),
            key: String::new(),
            kernels: String::new(),
        }
    }

    /// The text after any thinking. It is empty if the thinking never ended.
    pub fn reply(&self) -> &str {
        after_thinking(&self.generation.text, self.opens_thinking)
    }

    /// Where in the text each token begins, and then where the text ends.
    pub(crate) fn offsets(&self) -> Vec<usize> {
        let text = &self.generation.text;
        let ends = self.token_bytes.iter().scan(0, |end, &bytes| {
            *end += usize::from(bytes);
            Some(text.floor_char_boundary(*end))
        });
        let mut offsets: Vec<usize> = [0].into_iter().chain(ends).collect();
        offsets[self.token_bytes.len()] = text.len();
        offsets
    }

    /// Each rewind, with the offset in the final text where its discarded text belongs.
    pub fn cuts(&self) -> Vec<(usize, &Rewind)> {
        // A later rewind that went further back took the earlier one's place with it.
        let mut earliest = self.generation.text.len();
        let mut cuts = Vec::new();
        for rewind in self.generation.rewinds.iter().rev() {
            earliest = self.generation.text.floor_char_boundary(earliest.min(rewind.offset));
            cuts.push((earliest, rewind));
        }
        cuts.reverse();
        cuts
    }
}
