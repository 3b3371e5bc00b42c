//! With logits on a device: one message out for a whole batch, and one back.

use rayon::prelude::*;

use super::Scheduler;
use super::slot::{Slot, contained};
use crate::{Answer, Answers, Logits, Model, Question};

/// Questions that a device is working on.
pub struct Exchange {
    answers: Answers,
    /// For each waiting job, in order: the rows that it asked about.
    rows: Vec<Vec<Logits>>,
}

impl<S: Clone, T> Slot<S, T> {
    /// The questions follow from the history as it stands, so no ban is ever a step late.
    fn questions(&mut self) -> Option<(Vec<Logits>, Vec<Question>)> {
        let mut rows = self.rows().filter(|_| self.shortlist.is_none())?;
        rows.retain(|row| !row.is_here());
        rows.first()?;
        // A strategy that cannot bear a dry run gets whole rows.
        let narrowing = contained(|| self.decoder.narrowing()).unwrap_or(None);
        let questions = rows.iter().map(|row| row.question(narrowing.clone())).collect();
        self.is_waiting = true;
        Some((rows, questions))
    }
}

impl<M: Model, T: Send> Scheduler<'_, M, T> {
    pub(super) fn ask(&mut self) -> Option<Exchange> {
        let (rows, questions): (_, Vec<_>) = self.running.par_iter_mut().filter_map(Slot::questions).unzip();
        let questions: Vec<Question> = questions.into_iter().flatten().collect();
        Some(Exchange { answers: questions.first()?.rows.ask(&questions), rows })
    }

    /// Waits for the answers, and hands them out.
    pub(super) fn collect(&mut self, Exchange { answers, rows }: Exchange) {
        let mut answers = answers().map(Vec::into_iter);
        for (slot, rows) in self.running.iter_mut().filter(|slot| slot.is_waiting).zip(rows) {
            slot.is_waiting = false;
            match &mut answers {
                Ok(answers) => rows.iter().zip(answers).for_each(|(row, answer)| match answer {
                    Answer::Whole(values) => row.arrive(values),
                    Answer::Narrowed(shortlist) => slot.shortlist = Some(shortlist),
                }),
                Err(error) => slot.error = Some(error.clone()),
            }
        }
    }
}
