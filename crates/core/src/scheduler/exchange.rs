//! With logits on a device: one message out for a whole batch, and one back.

use futures_channel::oneshot;

use super::slot::Slot;
use crate::model::{Answer, Answers};
use crate::search::PendingQuestion;

/// Questions that a device is working on.
pub(super) struct Exchange {
    answers: Answers,
    replies: Vec<oneshot::Sender<Answer>>,
}

impl Exchange {
    /// Sends every job's questions, if there are any, without waiting.
    pub fn send<T>(slots: &mut [Slot<T>]) -> Option<Self> {
        let mut questions = Vec::new();
        let mut replies = Vec::new();
        for slot in slots {
            for PendingQuestion { text, question, reply } in slot.questions.drain(..) {
                slot.asked.push(text);
                questions.push(question);
                replies.push(reply);
            }
        }
        Some(Self { answers: questions.first()?.rows.ask(&questions), replies })
    }

    /// Waits for the answers, and hands them out.
    pub fn collect<T>(self, slots: &mut [Slot<T>]) {
        let error = match (self.answers)() {
            Ok(answers) => {
                for (reply, answer) in self.replies.into_iter().zip(answers) {
                    // A search may have dropped the branch that asked.
                    let _ = reply.send(answer);
                }
                None
            }
            Err(error) => Some(error),
        };
        for slot in slots.iter_mut().filter(|slot| !slot.asked.is_empty()) {
            slot.asked.clear();
            if let Some(error) = &error {
                slot.end(Err(error.clone()));
            }
        }
    }
}
