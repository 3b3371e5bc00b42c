//! The part of unloop that knows no particular model, strategy or file format.
//!
//! A [`Scheduler`] batches [`Job`]s through a [`Model`]. Each job has a controller, which shapes the
//! model's logits with a [`Chain`] of [`Strategy`]s, draws a token, and rewinds when one of them
//! reports a [`Match`].

mod any_model;
mod beam;
pub mod bias;
mod branch;
mod cache;
mod candidates;
mod chain;
mod controller;
mod cut;
mod decoder;
mod dice;
mod distribution;
mod error;
mod explain;
mod generation;
mod history;
mod interval;
mod job;
mod ledger;
mod logits;
mod message;
mod model;
mod occurrences;
mod path;
mod prompt;
mod repair;
mod rewinding;
mod scan;
mod scheduler;
mod source;
mod strategy;
mod table;
pub mod testkit;
mod text;
mod vocabulary;
pub mod words;

pub use any_model::AnyModel;
pub use cache::Cache;
pub use candidates::{Candidates, Edit};
pub use chain::{Chain, Link};
pub use decoder::Progress;
pub use distribution::Distribution;
pub use error::{Error, Result, suggest};
pub use explain::{Explanation, Stage, explain};
pub use generation::{Drawn, Finish, Generation, Rewind};
pub use history::History;
pub use interval::wilson_interval;
pub use job::{Job, Limits};
pub use logits::{Answer, Answers, DeviceRows, Logits, Narrowing, Question, Shortlist};
pub use message::Message;
pub use model::{Capacity, Extend, Extended, Model, Precision, Provenance, read_logits};
pub use occurrences::TailMatch;
pub use path::{Path, Scope};
pub use prompt::Prompt;
pub use rewinding::{Cut, Repair, Rewinding};
pub use scheduler::{Batching, Finished, Scheduler, generate};
#[doc(hidden)]
pub use source::{SOURCE, source_digest};
pub use strategy::{Draw, Match, Role, Step, Strategy};
pub use table::TableModel;
pub use text::{complete_text, decode_text, read_bytes, read_text, read_up_to};
pub use vocabulary::{Piece, Token, Tokenizer, Vocabulary, no_chat_template};
