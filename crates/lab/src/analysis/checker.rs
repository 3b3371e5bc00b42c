//! Tells whether each of a run's replies is right.

use regex::Regex;

use crate::check::{BuiltinCheck, Check, matches_regex};
use crate::store::{CheckResults, Record, check_key};

/// A check, ready to score records.
pub struct Checker {
    check: Option<Check>,
    regex: Option<Regex>,
    results: CheckResults,
}

impl Checker {
    /// `results` are those that a command gave during the run. A report never starts one.
    pub fn new(check: Option<&Check>, results: CheckResults) -> Self {
        let regex = if let Some(Check::Regex { regex }) = check { Regex::new(regex).ok() } else { None };
        Self { check: check.cloned(), regex, results }
    }

    /// `None` if there is nothing to check the record against.
    pub fn is_correct(&self, record: &Record) -> Option<bool> {
        let reply = record.reply();
        let answer = record.answer.as_ref();
        match &self.check {
            None => BuiltinCheck::usual(answer?).passes(reply, answer),
            Some(_) if record.is_unchecked => None,
            Some(Check::Builtin(builtin)) => builtin.passes(reply, answer),
            Some(Check::Column { .. }) => record.check?.passes(reply, answer),
            Some(Check::Regex { .. }) => Some(matches_regex(self.regex.as_ref()?, reply, answer)),
            Some(Check::Command(command)) => self.results.get(&check_key(command, record)).copied(),
        }
    }
}
