//! What a check command said of each text, kept so that a report never has to start the command.

use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use unloop_core::Result;

use super::{Log, Record};
use crate::check::Command;
use crate::hash::{digest, hex};

/// Whether each text is right, by [`verdict_key`].
pub type Verdicts = HashMap<String, bool>;

/// A verdict, as it is kept in the run folder.
#[derive(Serialize, Deserialize)]
pub struct StoredVerdict {
    pub key: String,
    pub correct: bool,
}

/// Names a command's verdict on one text.
pub fn verdict_key(command: &Command, record: &Record) -> String {
    hex(digest(&(command, &record.prompt_key, &record.prompt_id, record.reply())))
}

/// The latest on each text.
pub fn read_verdicts(run: &Path) -> Result<Verdicts> {
    let mut verdicts = Verdicts::default();
    Log::Checks.read(run, |verdict: StoredVerdict| {
        verdicts.insert(verdict.key, verdict.correct);
    })?;
    Ok(verdicts)
}
