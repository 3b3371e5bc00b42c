//! Logits that stay on the device that computed them, and the questions that can be asked about them.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::failure;
use crate::sampling::{Logits, Narrowing};
use crate::text::Token;

/// A row of logits, wherever it is.
#[derive(Clone)]
pub enum Row {
    /// Ready to read.
    Host(Logits),
    /// Reading it means waiting for the device, which may fail.
    Device(DeviceRow),
}

/// One row of a pass that ran on a device.
#[derive(Clone)]
pub struct DeviceRow {
    pass: Arc<dyn DeviceRows>,
    index: usize,
    /// Shared by every job that reads the row, so that it is fetched once.
    fetched: Arc<OnceLock<Logits>>,
}

/// The logits of one pass, on a device.
pub trait DeviceRows: Any + Send + Sync {
    /// Sends questions about rows of this pass, or of others of its model, without waiting.
    fn ask(&self, questions: &[Question]) -> Answers;
}

/// Waits for the device, and gives an answer to each question.
pub type Answers = Box<dyn FnOnce() -> Result<Vec<Answer>> + Send>;

/// What is wanted of one row.
pub struct Question {
    /// The pass that made it.
    pub rows: Arc<dyn DeviceRows>,
    /// Its index there.
    pub row: usize,
    /// `None` asks for the whole row.
    pub narrowing: Option<Narrowing>,
}

/// A device's answer to a [`Question`].
pub enum Answer {
    /// Every logit.
    Whole(Vec<f32>),
    /// What the narrowing left.
    Narrowed(Shortlist),
}

/// The best few tokens of a row.
pub struct Shortlist {
    /// With their edited logits, in any order. Removed tokens may be among them.
    pub best: Vec<(Token, f32)>,
    /// The best token before the edits, where NaN beats any number.
    pub favourite: (Token, f32),
}

impl DeviceRow {
    /// The row of `pass` at `index`.
    pub fn new(pass: Arc<dyn DeviceRows>, index: usize) -> Self {
        Self { pass, index, fetched: Arc::default() }
    }

    pub(crate) fn question(&self, narrowing: Option<Narrowing>) -> Question {
        Question { rows: self.pass.clone(), row: self.index, narrowing }
    }

    /// The whole row, if it has come back.
    pub(crate) fn fetched(&self) -> Option<&Logits> {
        self.fetched.get()
    }

    /// Keeps the answer to a question for the whole row.
    pub(crate) fn receive(&self, answer: Option<Answer>) -> Result<Logits> {
        match answer {
            Some(Answer::Whole(values)) => Ok(self.fetched.get_or_init(|| values.into()).clone()),
            _ => Err(failure!("the device did not answer what it was asked")),
        }
    }
}

impl Row {
    /// Waits for the device, once, for whichever of these rows of one model are still there.
    pub fn fetch_all(rows: &[Self]) -> Result<Vec<Logits>> {
        let question = |row: &Self| match row {
            Self::Host(_) => None,
            Self::Device(row) => Some(row.question(None)),
        };
        let questions: Vec<Question> = rows.iter().filter_map(question).collect();
        let mut answers = match questions.first() {
            Some(first) => first.rows.ask(&questions)()?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let fetched = |row: &Self| match row {
            Self::Host(logits) => Ok(logits.clone()),
            Self::Device(row) => row.receive(answers.next()),
        };
        rows.iter().map(fetched).collect()
    }
}
