//! Runs an experiment's check command on its texts. It does so at every run, as nothing shows when a program has changed.

use foldhash::HashMap;
use indexmap::IndexMap;
use rayon::prelude::*;
use unloop_core::{Finish, Result};

use super::plan::Plan;
use crate::Host;
use crate::check::Check;
use crate::check::command::{Line, read_verdicts};
use crate::store::{Folder, Log, View};

const AT_ONCE: usize = 32;

pub fn check_texts(host: &dyn Host, plan: &Plan, view: &View, folder: &Folder) -> Result<()> {
    let Some(Check::Command(command)) = &plan.experiment.check else { return Ok(()) };
    let steps = plan.threads.iter().flat_map(|thread| &thread.steps);
    let rows: HashMap<_, _> = steps.filter_map(|step| Some((&step.id, step.row.as_ref()?))).collect();
    let mut cases = IndexMap::new();
    view.generations(|record| {
        if record.generation.finish != Finish::Error && !record.is_unchecked {
            cases.insert(command.key(&record), (rows[&record.prompt_id], record.reply().to_owned()));
        }
        Ok(())
    })?;

    let (known, mut out) = (read_verdicts(&folder.path)?, folder.appender(Log::Checks));
    let (cases, mut done, mut passed, mut complaint) = (Vec::from_iter(cases), 0, 0, String::new());
    for batch in cases.chunks(AT_ONCE) {
        let run = |(_, (row, reply)): &(_, (&_, String))| command.run(&plan.experiment.folder, row, reply);
        let verdicts: Vec<_> = batch.par_iter().map(run).collect::<Result<_>>()?;
        for ((key, _), (correct, said)) in batch.iter().zip(verdicts) {
            if known.get(key) != Some(&correct) {
                out.append(&Line { key: key.clone(), correct })?;
            }
            passed += usize::from(correct);
            complaint = said;
        }
        done += batch.len();
        host.progress("check", done as u64, cases.len() as u64);
    }
    // A script that crashes ends with the same status as a wrong answer.
    if passed == 0 && !complaint.is_empty() {
        host.note(&format!("The `check` command passed no text. Of the last, it said: {complaint}"));
    }
    Ok(())
}
