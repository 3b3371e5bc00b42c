//! Feeds one model's missing generations to the scheduler, and writes each down as it ends.

use std::sync::Arc;
use std::time::Instant;

use unloop_core::{AnyModel, Batching, Cache, Finish, Finished, Generation, Prompt, Result, Scheduler};

use super::plan::Plan;
use crate::dataset::PromptText;
use crate::host::Host;
use crate::store::{Appender, Index, Record, Task, Work};

/// A generation in flight.
struct Pending {
    task: Task,
    prompt_text: PromptText,
    prompt: Arc<Prompt>,
    /// The arm's outputs earlier in the conversation.
    outputs: Vec<String>,
    /// The turn before, if this process made it.
    previous: Option<Record>,
}

pub struct Generator<'a> {
    plan: &'a Plan<'a>,
    index: &'a Index,
    out: &'a mut Appender,
    scheduler: Scheduler<'a, Pending>,
    done: usize,
    pub failed: usize,
    pub first_error: Option<String>,
}

impl<'a> Generator<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        index: &'a Index,
        out: &'a mut Appender,
        model: &'a mut AnyModel,
        batching: Batching,
    ) -> Self {
        Self {
            plan,
            index,
            out,
            scheduler: Scheduler::new(model, batching),
            done: 0,
            failed: 0,
            first_error: None,
        }
    }

    /// Makes the model's `missing` generations.
    pub fn run(&mut self, host: &dyn Host, model: usize, missing: usize) -> Result<Work> {
        let plan = self.plan;
        let max_tokens = self.plan.experiment.limits.max_tokens;
        let started = Instant::now();
        let mut starts = plan.stored.starts(model, plan.shard);
        loop {
            while !self.scheduler.is_full()
                && let Some(start) = starts.next()
            {
                if !plan.stored.onward(start).all(|task| self.index.has(plan.stored.key(task))) {
                    self.proceed(start, Vec::new(), None, Cache::default())?;
                }
            }
            let in_flight: usize =
                self.scheduler.progress().map(|(_, progress)| progress.tokens.min(max_tokens - 1)).sum();
            host.progress(
                &plan.experiment.models[model].name,
                (self.done * max_tokens + in_flight) as u64,
                (missing * max_tokens) as u64,
            );
            if self.scheduler.is_idle() {
                let (passes, rows) = (self.scheduler.passes(), self.scheduler.rows());
                return Ok(Work { passes, rows, generate_seconds: started.elapsed().as_secs_f64() });
            }
            let finished = self.scheduler.step();
            let carry_on = host.carry_on();
            for Finished { tag, generation, cache } in finished {
                // An interruption is no fault of the texts that it caught.
                if carry_on.is_ok() || generation.finish != Finish::Error {
                    self.finish(tag, generation, cache)?;
                }
            }
            carry_on?;
        }
    }

    /// Submits the first task from `from` on that has no generation yet.
    fn proceed(
        &mut self,
        from: Task,
        mut outputs: Vec<String>,
        mut previous: Option<Record>,
        cache: Cache,
    ) -> Result<()> {
        for task in self.plan.stored.onward(from) {
            if self.index.has(self.plan.stored.key(task)) {
                outputs.push(self.index.read(&[self.plan.stored.key(task)])?.remove(0).generation.text);
                previous = None;
                continue;
            }
            let prompt_text = self.plan.conversations[task.conversation].ask(task.turn, &outputs);
            let job = self.plan.job(task, &prompt_text);
            let prompt = job.as_ref().map(|job| job.prompt.clone()).unwrap_or_default();
            let outgrown = prompt.tokens.len() > self.plan.models[task.model].context;
            let pending = Pending { task, prompt_text, prompt, outputs, previous };
            let generation = match (job, self.plan.imported(task)) {
                (Err(error), _) => return self.finish(pending, Generation::failed(error), cache),
                (_, Some(text)) => self.plan.tokenised(task, text.to_owned())?,
                // The arm's own replies have filled the context.
                _ if outgrown => Generation::of(String::new(), Vec::new(), Finish::Context),
                (Ok(job), None) => {
                    self.scheduler.submit(pending, job, cache);
                    break;
                }
            };
            let record = self.write(&pending, generation)?;
            outputs = pending.outputs;
            outputs.push(record.generation.text.clone());
            previous = Some(record);
        }
        Ok(())
    }

    fn finish(&mut self, mut pending: Pending, generation: Generation, cache: Cache) -> Result<()> {
        let text = generation.text.clone();
        let failed = generation.finish == Finish::Error;
        let next = Task { turn: pending.task.turn + 1, ..pending.task };
        let record = self.write(&pending, generation)?;
        if !failed {
            pending.outputs.push(text);
            return self.proceed(next, pending.outputs, Some(record), cache);
        }
        for task in self.plan.stored.onward(next) {
            let prompt_text = self.plan.conversations[task.conversation].ask(task.turn, &pending.outputs);
            let orphan =
                Pending { task, prompt_text, prompt: Arc::default(), outputs: Vec::new(), previous: None };
            self.write(&orphan, Generation::failed("an earlier turn of its conversation failed"))?;
        }
        Ok(())
    }

    fn write(&mut self, pending: &Pending, generation: Generation) -> Result<Record> {
        self.done += 1;
        self.first_error = self.first_error.take().or(generation.error.clone());
        self.failed += usize::from(generation.finish == Finish::Error);
        let tokens = pending.prompt.tokens.clone();
        let record = self.plan.record(pending.task, pending.prompt_text.clone(), tokens, generation);
        let carried = pending.previous.as_ref().and_then(|previous| record.carried_from(previous));
        self.out.append(carried.as_ref().unwrap_or(&record))?;
        Ok(record)
    }
}
