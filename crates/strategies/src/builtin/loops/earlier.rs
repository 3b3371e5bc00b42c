//! What came before the output that a loop may have begun in: the prompt, or the model's own earlier turns.

use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashSet;
use unloop_core::Prompt;

use crate::prelude::*;

/// In bytes. A shorter reply, such as a label or a figure, may well be right twice.
const SHORTEST_ECHO: usize = 80;
/// A run of this many tokens that the last output has too was copied from it.
const COPIED_RUN: usize = 6;

pub struct Earlier<'a> {
    path: &'a Path<'a>,
    is_ignored: bool,
    /// In a chain of prompts, the model's last output.
    previous: Range<usize>,
}

impl<'a> Earlier<'a> {
    pub fn new(path: &'a Path<'a>, scope: &Scope) -> Self {
        let previous = match scope {
            Scope::All => path.scope(&Scope::Field(Prompt::PREVIOUS.to_owned())),
            Scope::Output => 0..0,
            field => path.scope(field),
        };
        Self { path, is_ignored: *scope == Scope::Output, previous }
    }

    fn replies(&self) -> &'a [Range<usize>] {
        if self.is_ignored { &[] } else { self.path.earlier_replies() }
    }

    /// The text that the output follows on from: a plain prompt, or in a chat the last reply. The other
    /// replies are left out, since a file that each of them returns would look like a loop.
    pub fn lead_in(&self) -> &'a [u8] {
        self.path.text_of(self.lead_in_positions())
    }

    pub fn lead_in_positions(&self) -> Range<usize> {
        match self.replies().last() {
            Some(reply) => reply.clone(),
            None if self.is_ignored || self.path.is_chat() => 0..0,
            None => 0..self.path.prompt_len(),
        }
    }

    /// Whether the model wrote the token at `position`, in this turn or an earlier one.
    pub fn is_own(&self, position: usize) -> bool {
        let is_reply = !self.is_ignored && self.path.is_earlier_reply(position);
        position >= self.path.prompt_len() || is_reply || self.previous.contains(&position)
    }

    /// Whether the output is ending, and has only said an earlier one again: a loop whose laps are turns.
    pub fn is_echoed(&self) -> bool {
        let output = self.path.output_text().trim();
        if !self.path.is_ending() || output.len() < SHORTEST_ECHO {
            return false;
        }
        let is_same = |positions: &Range<usize>| self.path.text_of(positions.clone()).trim() == output;
        // A user may ask to hear a reply again, so in a chat it takes a third copy.
        let is_third_copy = self.replies().iter().filter(|reply| is_same(reply)).count() >= 2;
        // Code and lists are rightly returned with one line changed, but a paragraph is not.
        let is_paragraph = !self.path.text_of(self.previous.clone()).trim().contains(&b'\n');
        is_third_copy || is_same(&self.previous) || (is_paragraph && self.is_mostly_previous())
    }

    fn is_mostly_previous(&self) -> bool {
        let copied: HashSet<_> = self.path.tokens()[self.previous.clone()].windows(COPIED_RUN).collect();
        let runs = self.path.output().windows(COPIED_RUN);
        3 * runs.clone().filter(|run| copied.contains(run)).count() > runs.len()
    }
}
