//! A check by the user's own program. It runs during `run`, and its results are kept for reports.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unloop_core::{Result, failure, mistake, require};
use wait_timeout::ChildExt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    command: Vec<String>,
    /// In seconds. A reply that takes longer is wrong.
    #[serde(default = "a_minute")]
    timeout: u32,
}

fn a_minute() -> u32 {
    60
}

impl Command {
    pub(super) fn read(written: Value) -> Result<Self> {
        let command: Self = serde_json::from_value(written).map_err(|error| {
            mistake!("`check`: {error}; write {{ command = [\"PROGRAM\", \"ARGUMENT\"] }}")
        })?;
        require!(!command.command.is_empty(), "`check`: `command` is empty; name a program");
        require!(command.timeout > 0, "`check`: `timeout` takes a number of seconds from 1");
        Ok(command)
    }

    /// Runs it in `folder`, with the reply as its input and the dataset's row in the file `$UNLOOP_ROW`.
    /// Returns whether the reply is right, and the last line of its standard error.
    pub fn run(&self, folder: &Path, row: &Map<String, Value>, reply: &str) -> Result<(bool, String)> {
        let program = &self.command[0];
        let outcome = self.spawn_and_wait(folder, row, reply);
        let (status, log) =
            outcome.map_err(|error| mistake!("`check`: cannot run {program}").because(error))?;
        let complaint = log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("").to_owned();
        let Some(status) = status else {
            return Ok((false, format!("it took over {} seconds", self.timeout)));
        };
        match status.code() {
            Some(0) => Ok((true, complaint)),
            Some(1) => Ok((false, complaint)),
            _ => Err(failure!(
                "`check`: {program} ended with {status}, where 0 is right and 1 is wrong: {complaint}"
            )),
        }
    }

    /// Everything goes through files, so no pipe can fill up or be held open by a child of the program.
    fn spawn_and_wait(
        &self,
        folder: &Path,
        row: &Map<String, Value>,
        reply: &str,
    ) -> io::Result<(Option<std::process::ExitStatus>, String)> {
        let scratch = tempfile::tempdir()?;
        let [row_file, reply_file, log] = ["row.json", "reply", "log"].map(|name| scratch.path().join(name));
        std::fs::write(&row_file, serde_json::to_vec(row)?)?;
        std::fs::write(&reply_file, reply)?;

        let folder = std::path::absolute(Path::new(".").join(folder))?;
        let program = Path::new(&self.command[0]);
        let program =
            if program.components().count() > 1 { folder.join(program) } else { program.to_owned() };
        let mut child = std::process::Command::new(program)
            .args(&self.command[1..])
            .current_dir(folder)
            .env("UNLOOP_ROW", row_file)
            .stdin(File::open(reply_file)?)
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            .spawn()?;
        let status = child.wait_timeout(Duration::from_secs(self.timeout.into()))?;
        if status.is_none() {
            child.kill()?;
            child.wait()?;
        }
        Ok((status, String::from_utf8_lossy(&std::fs::read(log)?).into_owned()))
    }
}
