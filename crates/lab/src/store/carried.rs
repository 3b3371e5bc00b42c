//! A long conversation's turn is written without what the turn before it has, so that files grow with the
//! conversation and not with its square.

use serde::{Deserialize, Serialize};
use unloop_core::{Generation, Message, Token};

use super::Record;

/// With fewer tokens in common, a turn is written whole, which is simpler to read.
const LEAST_TOKENS: usize = 2048;

/// Stands for a record's `messages` and `prompt_tokens`, by those of the turn before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Carried {
    /// How many of its messages and tokens come first.
    messages: usize,
    tokens: usize,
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
        let (messages, tokens) =
            (shared_len(ours, theirs), shared_len(&self.prompt_tokens, &previous.prompt_tokens));
        if self.turn < 2 || tokens < LEAST_TOKENS {
            return None;
        }
        let (new_messages, new_tokens) = (ours[messages..].to_vec(), self.prompt_tokens[tokens..].to_vec());
        let carried = Carried { messages, tokens, new_messages, new_tokens };
        Some(Self { messages: None, prompt_tokens: Vec::new(), carried: Some(carried), ..self.clone() })
    }
}

/// Gives records their messages and tokens back, as they come in the order of their turns.
#[derive(Default)]
pub struct Restorer {
    /// The model, arm, prompt, seed and turn of the last record.
    last: (String, String, usize, u64, usize),
    messages: Vec<Message>,
    tokens: Vec<Token>,
}

impl Restorer {
    /// A record that lacks the turn before it comes back as failed.
    pub fn restore(&mut self, mut record: Record) -> Record {
        if record.turn == 0 {
            return record;
        }
        let place = |turn| (record.model.clone(), record.arm.clone(), record.prompt_index, record.seed, turn);
        let (before, own) = (place(record.turn - 1), place(record.turn));
        if let Some(carried) = record.carried.take() {
            let earlier = self.messages.get(..carried.messages).zip(self.tokens.get(..carried.tokens));
            let Some((messages, tokens)) = earlier.filter(|_| self.last == before) else {
                let generation = Generation::failed("an earlier turn of its conversation is missing");
                return Record { generation, ..record };
            };
            record.messages = Some([messages, &carried.new_messages].concat());
            record.prompt_tokens = [tokens, &carried.new_tokens].concat();
        }
        self.last = own;
        self.messages = record.messages.clone().unwrap_or_default();
        self.tokens.clone_from(&record.prompt_tokens);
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
    assert!(Record { turn: 0, ..turn(5) }.carried_from(&turn(4)).is_none(), "a chain's step is no turn");
    assert!(json(written(40)).len() < json(written(4)).len() + 10);

    let mut restorer = Restorer::default();
    for at in 1..8 {
        assert_eq!(json(restorer.restore(written(at))), json(turn(at)));
    }
    assert!(restorer.restore(written(9)).generation.error.is_some());
}
