//! Tokens and the text that they spell: vocabularies, prompts and histories.

mod bytes;
mod history;
mod message;
mod occurrences;
mod prompt;
mod shared_history;
mod suffixes;
mod thinking;
mod vocabulary;
pub mod words;

pub(crate) use bytes::partial_match_len;
pub use bytes::{complete_text, decode_text, read_bytes, read_text, read_up_to};
pub use history::History;
pub(crate) use history::{Prefix, shared_len};
pub use message::Message;
pub use occurrences::TailMatch;
pub use prompt::Prompt;
pub(crate) use shared_history::SharedHistory;
pub use thinking::{Phase, after_thinking, opens_thinking};
pub use vocabulary::{Piece, Token, Tokenizer, Vocabulary};
