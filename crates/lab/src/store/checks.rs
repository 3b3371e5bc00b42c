//! What a check command said of each text, kept so that a report never has to start the command.

use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use unloop_core::Result;

use super::{Log, Record};
use crate::check::Command;
use crate::hash::{digest, hex};

/// Whether each text is right, by [`check_key`].
pub type CheckResults = HashMap<String, bool>;

#[derive(Serialize, Deserialize)]
pub struct StoredCheckResult {
    pub key: String,
    pub correct: bool,
}

/// Names a command's result on one text.
pub fn check_key(command: &Command, record: &Record) -> String {
    hex(digest(&(command, &record.prompt_key, &record.prompt_id, record.reply())))
}

/// The latest on each text.
pub fn read_check_results(run: &Path) -> Result<CheckResults> {
    let mut results = CheckResults::default();
    Log::Checks.read(run, |result: StoredCheckResult| {
        results.insert(result.key, result.correct);
    })?;
    Ok(results)
}
