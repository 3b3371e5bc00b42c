//! Runs an experiment's check command on its texts. It does so at every run, as nothing shows when a program has changed.

use foldhash::HashMap;
use rayon::prelude::*;
use unloop_core::{Finish, Result};

use super::plan::Plan;
use crate::check::Check;
use crate::check::command::Line;
use crate::folder::{CHECKED, Folder, GENERATIONS, read_lines, write_line};
use crate::{Host, Record};

const AT_ONCE: usize = 32;

pub fn check_texts(host: &dyn Host, plan: &Plan, folder: &Folder) -> Result<()> {
    let Some(Check::Command(command)) = &plan.experiment.check else { return Ok(()) };
    let steps = plan.threads.iter().flat_map(|thread| &thread.steps);
    let rows: HashMap<_, _> =
        steps.filter_map(|step| Some(((step.id.clone(), step.turn), step.row.as_ref()?))).collect();
    let mut cases = indexmap::IndexMap::new();
    read_lines(&folder.path.join(GENERATIONS), |_, _, record: Option<Record>| {
        if let Some(record) = record.filter(|record| record.generation.finish != Finish::Error)
            && let Some(&row) = rows.get(&(record.prompt_id.clone(), record.turn))
        {
            cases.insert(command.key(&record), (row, record.reply().to_owned()));
        }
        Ok(())
    })?;

    let (cases, mut lines, mut complaint) = (Vec::from_iter(cases), Vec::new(), String::new());
    for batch in cases.chunks(AT_ONCE) {
        let run = |(_, (row, reply)): &(_, (_, String))| command.run(&plan.experiment.folder, *row, reply);
        let verdicts: Vec<_> = batch.par_iter().map(run).collect::<Result<_>>()?;
        for ((key, _), (correct, said)) in batch.iter().zip(verdicts) {
            lines.push(Line { key: key.clone(), correct });
            complaint = said;
        }
        host.progress("check", lines.len() as u64, cases.len() as u64);
    }
    // A script that crashes ends with the same status as a wrong answer.
    if !complaint.is_empty() && lines.iter().all(|line| !line.correct) {
        host.note(&format!("The `check` command passed no text. Of the last, it said: {complaint}"));
    }
    folder.replace(CHECKED, |out| lines.iter().try_for_each(|line| write_line(out, line)))
}
