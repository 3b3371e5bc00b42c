//! How a branch gets rows from the models: from its cache, or else by waiting for the scheduler.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join;

use super::{Branch, PendingQuestion, PendingRead};
use crate::error::Error;
use crate::failure;
use crate::model::{Answer, HiddenStates, Question, Row};
use crate::sampling::{Distribution, Logits, all_valid};
use crate::strategy::Inputs;
use crate::text::Token;

/// The model that writes.
pub(crate) const FIRST_MODEL: usize = 0;

/// The most known tokens that are read ahead in one pass. Each gets a row, so this bounds the memory.
pub(crate) const MOST_AHEAD: usize = 31;

pub(super) fn invalid_logit() -> Error {
    failure!("the model gave a logit that is NaN or infinite")
}

impl Branch {
    /// The model's own logits for the next token, before any ban or strategy.
    pub async fn logits(&mut self) -> Logits {
        let row = self.next_row().await;
        self.whole_row(row).await
    }

    /// The logits that the model gave for the tokens at `positions`, which start from 1. They are computed again.
    pub async fn earlier_logits(&self, positions: Range<usize>) -> Vec<Logits> {
        assert!(positions.is_empty() || positions.start >= 1, "nothing predicts the token at position 0");
        // Reading from further back shortens a cache, so a clone does it.
        let mut reader = self.clone();
        let mut rows = Vec::new();
        for position in positions.clone() {
            let ahead = self.tokens()[position..positions.end - 1].iter().take(MOST_AHEAD).copied().collect();
            let row = reader.row(FIRST_MODEL, position, ahead).await;
            self.count_row();
            rows.push(self.whole_row(row).await);
        }
        rows
    }

    /// The hidden state of every token so far. The search's [`Needs`](crate::Needs) must ask for them.
    pub async fn hidden_states(&mut self) -> HiddenStates {
        assert!(
            self.chain().needs().hidden_states,
            "hidden states were read, but no part's `needs` ask for them"
        );
        self.next_row().await;
        self.caches[FIRST_MODEL].hidden_states(self.len())
    }

    /// A second model's logits for the next token. The search's [`Needs`](crate::Needs) must name it.
    pub async fn logits_of(&mut self, model: &str) -> Logits {
        let index = self.second_model(model);
        let row = self.row(index, self.len(), Vec::new()).await;
        self.count_row();
        self.whole_row(row).await
    }

    /// A second model's log-probability of the output, given the prompt. Each token is scored only once, so
    /// it can be asked after every step.
    pub async fn log_probability_under(&mut self, model: &str) -> f64 {
        let index = self.second_model(model);
        let scored = &self.second_totals[index - 1];
        let mut total = scored.back().copied().unwrap_or(0.0);
        for position in self.prompt_len() + scored.len()..self.len() {
            let ahead = self.tokens()[position..self.len() - 1].iter().take(MOST_AHEAD).copied().collect();
            let row = self.row(index, position, ahead).await;
            self.count_row();
            total += Distribution::new(&self.whole_row(row).await).log_probability(self.tokens()[position]);
            self.second_totals[index - 1].push_back(total);
        }
        total
    }

    fn second_model(&self, name: &str) -> usize {
        let index = self.chain().needs().second_models.iter().position(|known| known == name);
        1 + index.unwrap_or_else(|| panic!("the model `{name}` was read, but no part's `needs` name it"))
    }

    fn count_row(&self) {
        self.shared.rows.fetch_add(1, Relaxed);
    }

    /// The first model's row for the next token, and whatever else the strategies need to shape it.
    pub(crate) async fn read(&mut self) -> (Row, Inputs) {
        let chain = self.chain().clone();
        let needs = &chain.strategy_needs;
        let (row, mut inputs) = if needs.second_models.is_empty() {
            (self.next_row().await, Inputs::default())
        } else {
            // A clone reads the second models, so that all of them run in the same step.
            let mut reader = self.clone();
            let both = join(self.next_row(), reader.read_second_models()).await;
            self.caches[1..].swap_with_slice(&mut reader.caches[1..]);
            both
        };
        if needs.hidden_states {
            inputs.hidden_states = Some(self.caches[FIRST_MODEL].hidden_states(self.len()));
        }
        (row, inputs)
    }

    /// Reads the text and `following` in one pass, so that taking those tokens needs no other.
    pub(crate) async fn read_ahead(&mut self, following: &[Token]) {
        self.row(FIRST_MODEL, self.len(), following.iter().take(MOST_AHEAD).copied().collect()).await;
    }

    /// What the strategies need of second models to shape the next token.
    pub(super) async fn read_second_models(&mut self) -> Inputs {
        let mut inputs = Inputs::default();
        for name in &self.chain().clone().strategy_needs.second_models {
            inputs.second_logits.push((name.clone(), self.logits_of(name).await));
        }
        inputs
    }

    pub(super) fn count_next_row(&mut self) {
        if self.counted_row != Some(self.key()) {
            self.counted_row = Some(self.key());
            self.count_row();
        }
    }

    async fn next_row(&mut self) -> Row {
        self.count_next_row();
        let inserted = self.inserting.iter().rev().take(MOST_AHEAD).copied().collect();
        self.row(FIRST_MODEL, self.len(), inserted).await
    }

    /// A model's row after the first `len` tokens.
    async fn row(&mut self, model: usize, len: usize, ahead: Vec<Token>) -> Row {
        let prefix = self.prefix(len);
        if let Some(row) = self.caches[model].row(prefix) {
            return row.clone();
        }
        let history = self.history.clone();
        let cache = std::mem::take(&mut self.caches[model]);
        let asked = self.shared.mailbox.ask(|mail, reply| {
            mail.reads.push(PendingRead { model, history, len, ahead, cache, reply });
        });
        self.caches[model] = asked.await;
        self.caches[model].row(prefix).expect("the scheduler replies once the row is there").clone()
    }

    /// All of a row, which may mean waiting for a device.
    pub(crate) async fn whole_row(&self, row: Row) -> Logits {
        let mailbox = self.mailbox();
        let fetched = match row {
            Row::Host(logits) => Ok(logits),
            Row::Device(row) => match row.fetched() {
                Some(logits) => Ok(logits.clone()),
                None => {
                    let answer = self.ask_device(row.question(None)).await;
                    row.receive(Some(answer))
                }
            },
        };
        match fetched {
            Ok(logits) if all_valid(&logits) => self.fit_to_vocabulary(logits),
            Ok(_) => mailbox.fail(invalid_logit()).await,
            Err(error) => mailbox.fail(error).await,
        }
    }

    /// Waits for the device to answer a question about one of this text's rows.
    pub(super) async fn ask_device(&self, question: Question) -> Answer {
        let text = self.key();
        self.mailbox().ask(|mail, reply| mail.questions.push(PendingQuestion { text, question, reply })).await
    }

    /// Models of one family may pad their vocabulary to different sizes.
    fn fit_to_vocabulary(&self, logits: Logits) -> Logits {
        let size = self.vocabulary().size();
        if logits.len() == size {
            return logits;
        }
        logits.iter().copied().chain(std::iter::repeat(f32::NEG_INFINITY)).take(size).collect()
    }
}
