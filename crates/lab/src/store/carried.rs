//! A long conversation's turn is written without what the turn before it has, so that files grow with the
//! conversation and not with its square.

use serde::{Deserialize, Serialize};
use unloop_core::{Generation, Message, Token};

use super::Record;
use crate::hash::{digest, hex};

/// With fewer tokens in common, a turn is written whole, which is simpler to read.
const LEAST_TOKENS: usize = 2048;

/// Stands for a record's `messages` and `prompt_tokens`, by those of the turn before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Carried {
    /// How many of its messages and tokens come first.
    messages: usize,
    tokens: usize,
    /// Of those.
    digest: String,
    new_messages: Vec<Message>,
    new_tokens: Vec<Token>,
}

fn shared_len<T: PartialEq>(ours: &[T], theirs: &[T]) -> usize {
    ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count()
}

impl Record {
    /// As it is written after `previous`, if that differs.
    pub(crate) fn carried_from(&self, previous: &Self) -> Option<Self> {
        let (ours, theirs) = (self.messages.as_ref()?, previous.messages.as_ref()?);
        let (messages, new_messages) = ours.split_at(shared_len(ours, theirs));
        let (tokens, new_tokens) =
            self.prompt_tokens.split_at(shared_len(&self.prompt_tokens, &previous.prompt_tokens));
        let carried = (tokens.len() >= LEAST_TOKENS).then(|| Carried {
            messages: messages.len(),
            tokens: tokens.len(),
            digest: hex(digest(&(messages, tokens))),
            new_messages: new_messages.to_vec(),
            new_tokens: new_tokens.to_vec(),
        })?;
        Some(Self { messages: None, prompt_tokens: Vec::new(), carried: Some(carried), ..self.clone() })
    }
}

/// Makes records whole again, as they come in the order of their turns.
#[derive(Default)]
pub struct Restorer {
    messages: Vec<Message>,
    tokens: Vec<Token>,
}

impl Restorer {
    /// A record that does not follow the turn that it was written after comes back as failed.
    pub fn restore(&mut self, mut record: Record) -> Record {
        if let Some(carried) = record.carried.take() {
            self.messages.truncate(carried.messages);
            self.tokens.truncate(carried.tokens);
            if hex(digest(&(&self.messages, &self.tokens))) != carried.digest {
                let cause =
                    "the turn before it is missing, or was made twice; make the arm again with --redo";
                return Record { generation: Generation::failed(cause), ..record };
            }
            record.messages = Some([&self.messages[..], &carried.new_messages].concat());
            record.prompt_tokens = [&self.tokens[..], &carried.new_tokens].concat();
        }
        if record.turn > 0 {
            self.messages = record.messages.clone().unwrap_or_default();
            self.tokens.clone_from(&record.prompt_tokens);
        }
        record
    }
}

#[test]
fn long_turns_are_written_short_and_come_back_whole_or_fail() {
    use unloop_core::{Model, testkit::ToyModel};

    let turn = |turn: usize| {
        let tokens = (0..1000 * turn as Token).map(|index| index % 7).collect();
        let record = Record::new(ToyModel::new(0).vocabulary(), String::new(), tokens, Generation::default());
        let messages = (0..2 * turn).map(|index| Message::new("user", &index.to_string())).collect();
        Record { turn, messages: Some(messages), ..record }
    };
    let written = |at: usize| turn(at).carried_from(&turn(at - 1)).unwrap_or_else(|| turn(at));
    let json = |record: Record| serde_json::to_string(&record).unwrap();
    assert!(written(3).carried.is_none());
    assert!(json(written(40)).len() < json(written(4)).len() + 10);

    let mut restorer = Restorer::default();
    for at in 1..8 {
        assert_eq!(json(restorer.restore(written(at))), json(turn(at)));
    }
    assert!(restorer.restore(written(9)).generation.error.is_some());
}
