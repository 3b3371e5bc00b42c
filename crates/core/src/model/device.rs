//! Logits that stay on the device that computed them, and the questions that can be asked about them.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::failure;
use crate::sampling::{Distribution, Edit, Logits, Narrowing};
use crate::text::Token;

/// A device copies the rows that it is asked about, so this bounds its memory.
const SCORED_AT_ONCE: usize = 64;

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
    /// In any order. Removed tokens may be among them.
    pub best: Vec<Listed>,
    /// The best token before the edits, where NaN beats any number.
    pub favourite: (Token, f32),
    /// The logit of the best other token then, or minus infinity.
    pub runner_up: f32,
    /// If the narrowing asked for it.
    pub log_normaliser: Option<f64>,
}

/// A token of a [`Shortlist`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listed {
    /// Its id.
    pub token: Token,
    /// After the edits.
    pub logit: f32,
    /// Before them.
    pub unedited: f32,
}

impl Shortlist {
    /// How far each token's logit was above that of the best other token, before the edits.
    pub(crate) fn leads(&self) -> Vec<(Token, f32)> {
        let best_other = |token| if token == self.favourite.0 { self.runner_up } else { self.favourite.1 };
        let lead = |listed: &Listed| (listed.token, listed.unedited.max(f32::MIN) - best_other(listed.token));
        self.best.iter().map(lead).collect()
    }
}

impl DeviceRow {
    /// The row of `pass` at `index`.
    pub fn new(pass: Arc<dyn DeviceRows>, index: usize) -> Self {
        Self { pass, index, fetched: Arc::default() }
    }

    pub(crate) fn question(&self, narrowing: Option<Narrowing>) -> Question {
        Question { rows: self.pass.clone(), row: self.index, narrowing }
    }

    /// One for the token's logit, with which it comes back once it is raised above all others, and one for
    /// the normaliser.
    fn questions_on(&self, token: Token) -> [Question; 2] {
        let raised = Narrowing { edits: vec![(token, Edit::Add(f32::MAX))], count: 1, normaliser_at: None };
        let summed = Narrowing { edits: Vec::new(), count: 1, normaliser_at: Some(1.0) };
        [raised, summed].map(|narrowing| self.question(Some(narrowing)))
    }

    /// The whole row, if it has come back.
    pub(crate) fn fetched(&self) -> Option<&Logits> {
        self.fetched.get()
    }

    /// Keeps the answer to a question for the whole row.
    pub(crate) fn receive(&self, answer: Option<Answer>) -> Result<Logits> {
        match answer {
            Some(Answer::Whole(values)) => Ok(self.fetched.get_or_init(|| values.into()).clone()),
            _ => Err(unanswered()),
        }
    }
}

impl Row {
    /// The log-probability of each token under its row. Rows on a device stay there.
    pub fn log_probabilities(targets: &[(Self, Token)]) -> Result<Vec<f64>> {
        let on_host = |(row, token): &(Self, Token)| match row {
            Self::Host(logits) => Distribution::new(logits).log_probability(*token),
            Self::Device(_) => f64::NAN,
        };
        let mut all: Vec<f64> = targets.par_iter().map(on_host).collect();
        let mut on_device = Vec::new();
        for (index, (row, token)) in targets.iter().enumerate() {
            if let Self::Device(row) = row {
                on_device.push((index, row, *token));
            }
        }
        for chunk in on_device.chunks(SCORED_AT_ONCE) {
            let questions: Vec<Question> =
                chunk.iter().flat_map(|&(_, row, token)| row.questions_on(token)).collect();
            let mut answers = answers(&questions)?.into_iter();
            for &(index, _, token) in chunk {
                let (Some(Answer::Narrowed(raised)), Some(Answer::Narrowed(summed))) =
                    (answers.next(), answers.next())
                else {
                    return Err(unanswered());
                };
                let found = raised.best.iter().find(|listed| listed.token == token);
                let logit = found.map_or(f32::NEG_INFINITY, |listed| listed.unedited);
                all[index] = f64::from(logit) - summed.log_normaliser.ok_or_else(unanswered)?;
            }
        }
        Ok(all)
    }

    /// Waits for the device, once, for whichever of these rows of one model are still there.
    pub fn fetch_all(rows: &[Self]) -> Result<Vec<Logits>> {
        let question = |row: &Self| match row {
            Self::Host(_) => None,
            Self::Device(row) => Some(row.question(None)),
        };
        let questions: Vec<Question> = rows.iter().filter_map(question).collect();
        let mut answers = answers(&questions)?.into_iter();
        let fetched = |row: &Self| match row {
            Self::Host(logits) => Ok(logits.clone()),
            Self::Device(row) => row.receive(answers.next()),
        };
        rows.iter().map(fetched).collect()
    }
}

/// Asks, and waits.
fn answers(questions: &[Question]) -> Result<Vec<Answer>> {
    questions.first().map_or(Ok(Vec::new()), |first| first.rows.ask(questions)())
}

pub(crate) fn unanswered() -> Error {
    failure!("the device did not answer what it was asked")
}
