//! The part of unloop that knows no particular model, strategy or file format.
//!
//! A [`Scheduler`] batches [`Job`]s through a [`Model`]. Each job grows a [`Branch`]: a [`Chain`] of
//! [`Strategy`]s shapes the model's logits, and a token is drawn. When a strategy reports a [`Match`], a
//! [`Cut`] says where to go back to, and a [`Repair`] what changes there. A [`Search`] grows several
//! branches, and keeps one.

#![warn(missing_docs)]

mod backtrack;
mod error;
mod inspect;
mod model;
mod registry;
mod sampling;
mod scheduler;
mod search;
mod source;
mod strategy;
pub mod testkit;
mod text;

pub use backtrack::{Cut, Repair, Site};
pub use error::{Error, Result, suggest};
pub use inspect::{Explanation, Stage, bias, explain, likeliest, wilson_interval};
pub use model::{Abilities, Continuation, Seat, Served, Server, ServerModel, Sink};
pub use model::{Answer, Answers, DeviceRow, DeviceRows, Listed, Question, Row, Shortlist};
pub use model::{AnyModel, HiddenState, HiddenStates, Request, Response, SecondModel, TableModel};
pub use model::{Capacity, Extend, Extended, Model, Precision, Provenance, read_logits};
pub use registry::{Named, Registry};
pub use sampling::{Candidates, Distribution, Edit, Filter, Logits, Mask, Narrowing, Sampler, TopTokens};
pub use scheduler::{Batching, Finished, Scheduler, generate};
pub use search::{Branch, Cache, Chain, Drawn, Generation, Job, Link, Next, Progress, Rewind};
pub use search::{Completion, Score, Search, scores};
#[doc(hidden)]
pub use source::{SOURCE, source_digest};
pub use strategy::{Draw, Finish, Limits, Match, Measures, Needs, Path, Rewinding, Role, Scope};
pub use strategy::{Step, Strategy, TokenRecord};
pub use text::{History, Message, Piece, Prompt, TailMatch, Token, Tokenizer, Vocabulary, words};
pub use text::{Phase, after_thinking, opens_thinking};
pub use text::{complete_text, decode_text, read_bytes, read_text, read_up_to};

/// Awaits several branches at once, so that their rows go into one pass of the model.
pub use futures_util::future::join_all;
