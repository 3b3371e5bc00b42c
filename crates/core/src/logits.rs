//! A row of logits, which may still be on the device that computed it.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::{Edit, Result, Token};

/// One logit for each token of the vocabulary. Minus infinity is impossible.
///
/// It reads as a slice. A row on a device is fetched the first time that something reads it.
#[derive(Clone)]
pub struct Logits(Arc<Row>);

struct Row {
    values: OnceLock<Vec<f32>>,
    home: Option<(Arc<dyn DeviceRows>, usize)>,
}

/// The logits of one pass, on a device.
pub trait DeviceRows: Any + Send + Sync {
    /// Sends questions about rows of this pass, or of others of its model, without waiting.
    fn ask(&self, questions: &[Question]) -> Answers;
}

/// Waits for the device, and gives an answer to each question.
pub type Answers = Box<dyn FnOnce() -> Result<Vec<Answer>> + Send>;

pub struct Question {
    pub rows: Arc<dyn DeviceRows>,
    pub row: usize,
    /// `None` asks for the whole row.
    pub narrowing: Option<Narrowing>,
}

/// Asks for the `count` best tokens once `edits` have been applied in order. Ties go to the lower id.
#[derive(Clone, Debug)]
pub struct Narrowing {
    pub edits: Vec<(Token, Edit)>,
    pub count: usize,
}

pub enum Answer {
    Whole(Vec<f32>),
    Narrowed(Shortlist),
}

pub struct Shortlist {
    /// With their edited logits, in any order. Removed tokens may be among them.
    pub best: Vec<(Token, f32)>,
    /// The best token before the edits, where NaN beats any number.
    pub favourite: (Token, f32),
}

impl Logits {
    pub fn on_device(rows: Arc<dyn DeviceRows>, row: usize) -> Self {
        Self(Arc::new(Row { values: OnceLock::new(), home: Some((rows, row)) }))
    }

    /// Whether it can be read without waiting for a device.
    pub(crate) fn is_here(&self) -> bool {
        self.0.values.get().is_some()
    }

    pub(crate) fn question(&self, narrowing: Option<Narrowing>) -> Question {
        let (rows, row) = self.0.home.clone().expect("only a row on a device is asked about");
        Question { rows, row, narrowing }
    }

    pub(crate) fn arrive(&self, values: Vec<f32>) {
        self.0.values.get_or_init(|| values);
    }

    fn fetch(&self) -> Vec<f32> {
        let question = [self.question(None)];
        match question[0].rows.ask(&question)().map(|mut answers| answers.pop()) {
            Ok(Some(Answer::Whole(values))) => values,
            Ok(_) => panic!("a device must answer what it was asked"),
            Err(error) => panic!("{error}"),
        }
    }
}

impl Deref for Logits {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.values.get_or_init(|| self.fetch())
    }
}

impl From<Vec<f32>> for Logits {
    fn from(values: Vec<f32>) -> Self {
        Self(Arc::new(Row { values: values.into(), home: None }))
    }
}

impl FromIterator<f32> for Logits {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}
