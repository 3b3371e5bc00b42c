//! Runs an experiment's check command on its texts. It does so at every run, as nothing shows when a program has changed.

use foldhash::HashMap;
use indexmap::IndexMap;
use rayon::prelude::*;
use unloop_core::{Finish, Result};

use super::plan::Plan;
use crate::check::Check;
use crate::host::Host;
use crate::store::{Folder, Log, StoredCheckResult, View, check_key, read_check_results};

const AT_ONCE: usize = 32;

pub fn check_texts(host: &dyn Host, plan: &Plan, view: &View, folder: &Folder) -> Result<()> {
    let Some(Check::Command(command)) = &plan.experiment.check else { return Ok(()) };
    let turns = plan.conversations.iter().flat_map(|conversation| &conversation.turns);
    let rows: HashMap<_, _> = turns.filter_map(|turn| Some((&turn.id, turn.row.as_ref()?))).collect();
    let mut cases = IndexMap::new();
    view.generations(|record| {
        if record.generation.finish != Finish::Error && !record.is_unchecked {
            cases.insert(check_key(command, &record), (rows[&record.prompt_id], record.reply().to_owned()));
        }
        Ok(())
    })?;

    let known = read_check_results(&folder.path)?;
    let mut out = folder.appender(Log::Checks);
    let cases = Vec::from_iter(cases);
    let mut done = 0;
    let mut passed = 0;
    let mut last_complaint = String::new();
    for batch in cases.chunks(AT_ONCE) {
        let run = |(_, (row, reply)): &(_, (&_, String))| command.run(&plan.experiment.folder, row, reply);
        let results: Vec<_> = batch.par_iter().map(run).collect::<Result<_>>()?;
        // Ctrl-C reaches the commands too, and would pass for wrong answers.
        host.carry_on()?;
        for ((key, _), (correct, complaint)) in batch.iter().zip(results) {
            if known.get(key) != Some(&correct) {
                out.append(&StoredCheckResult { key: key.clone(), correct })?;
            }
            passed += usize::from(correct);
            last_complaint = complaint;
        }
        done += batch.len();
        host.progress("check", done as u64, cases.len() as u64);
    }
    // A script that crashes ends with the same status as a wrong answer.
    if passed == 0 && !last_complaint.is_empty() {
        host.note(&format!("The `check` command passed no text. Of the last, it said: {last_complaint}"));
    }
    Ok(())
}
