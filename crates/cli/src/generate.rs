use std::io::{IsTerminal, Write};
use std::sync::Arc;

use bstr::ByteSlice;
use unloop_core::{Finish, Job, Limits, Message, Model, Progress, Prompt, Result, Vocabulary};
use unloop_core::{mistake, read_text};
use unloop_lab::Record;
use unloop_lab::dataset::Asked;
use unloop_strategies::Recipe;

use crate::arguments::{Eos, Generate, Request};
use crate::live::Live;
use crate::output::tell;
use crate::{Halt, Outcome};

const PROMPT_LIMIT: u64 = 4 << 20;

/// A shell hands over `\n` as it was typed. `\t` before a letter is left for LaTeX's commands, such as `\text`.
fn unescape(stop: &str) -> String {
    let plain = |part: &str| {
        let part = part.replace("\\r\\n", "\r\n").replace("\\n", "\n");
        let mut pieces = part.split("\\t");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |text, piece| {
            text + if piece.starts_with(char::is_lowercase) { "\\t" } else { "\t" } + piece
        })
    };
    stop.split("\\\\").map(plain).collect::<Vec<_>>().join("\\")
}

/// A request, checked as far as it can be without its model.
pub struct Checked<'a> {
    request: &'a Request,
    recipe: Recipe,
    limits: Limits,
    asked: Asked,
    template_args: serde_json::Map<String, serde_json::Value>,
}

impl Request {
    pub fn check(&self) -> Result<Checked<'_>> {
        let mut limits = Limits {
            stop: self.stop.iter().map(|stop| unescape(stop)).collect(),
            ban_eos: self.eos == Eos::Ban,
            ..Limits::new(self.max_tokens)
        };
        limits.max_draws = self.max_draws.unwrap_or(limits.max_draws);
        limits.check()?;
        let file = self
            .source
            .prompt_file
            .as_ref()
            .map(|path| read_text(path, PROMPT_LIMIT).map(|text| text.replace("\r\n", "\n")));
        let messages = match (&self.messages, &self.system) {
            (Some(json), _) => {
                Some(serde_json::from_str(json).map_err(|error| mistake!("--messages: {error}"))?)
            }
            (None, Some(system)) => Some(vec![Message::new("system", system)]),
            (None, None) => self.chat.then(Vec::new),
        };
        Ok(Checked {
            request: self,
            recipe: Recipe::parse(&self.strategies)?,
            asked: Asked {
                text: file.transpose()?.or(self.source.prompt.clone()).unwrap_or_default(),
                messages,
                ..Asked::default()
            },
            template_args: serde_json::from_str(&self.template_args)
                .map_err(|error| mistake!("--template-args: {error}"))?,
            limits,
        })
    }
}

impl Checked<'_> {
    pub fn job(&self, vocabulary: &Arc<Vocabulary>) -> Result<Job> {
        let prompt = match &self.request.source.prompt_ids {
            Some(ids) => Prompt::from_tokens(vocabulary, ids.clone())?,
            None => self.asked.encode(vocabulary, &self.template_args)?,
        };
        let job = Job::new(prompt, self.recipe.build(vocabulary)?, self.limits.clone());
        Ok(Job { seed: self.request.seed, occurrence: self.request.occurrence, ..job })
    }
}

pub fn generate(
    out: &mut (impl Write + IsTerminal),
    host: &dyn unloop_lab::Host,
    Generate { request, engine }: Generate,
) -> Outcome {
    let checked = request.check()?;
    let mut model = host.load(&request.model, request.precision.into())?;
    let (vocabulary, batching) = (model.vocabulary().clone(), engine.batching());
    let job = checked.job(&vocabulary)?;
    let prompt_tokens = job.prompt.tokens.clone();

    if request.json {
        let generation = unloop_core::generate(&mut model, job, batching, |_| Ok::<_, Halt>(()))?;
        let Asked { text, messages, .. } = checked.asked;
        let prompt = if request.source.prompt_ids.is_some() {
            vocabulary.decode(&prompt_tokens).to_str_lossy().into()
        } else {
            text
        };
        let record = Record::new(&vocabulary, prompt, prompt_tokens, generation);
        let record = Record {
            model: request.model,
            arm: request.strategies.join(" "),
            seed: request.seed,
            occurrence: request.occurrence,
            messages,
            ..record
        };
        return Ok(writeln!(out, "{}", serde_json::to_string(&record).expect("it is plain data"))?);
    }

    let generation = if out.is_terminal() {
        let mut live = Live::new(console::Term::stdout().size());
        let generation = unloop_core::generate(&mut model, job, batching, |progress| {
            Ok::<_, Halt>(live.show(out, progress)?)
        })?;
        live.show(
            out,
            Progress {
                text: generation.text.as_bytes(),
                rewinds: &generation.rewinds,
                ..Progress::default()
            },
        )?;
        writeln!(out)?;
        generation
    } else {
        let (mut read, mut written) = (0, 0);
        let generation = unloop_core::generate(&mut model, job, batching, |progress| {
            let text = progress.text[std::mem::replace(&mut read, progress.settled)..read].to_str_lossy();
            written += text.len();
            Ok::<_, Halt>(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
        })?;
        out.write_all(&generation.text.as_bytes()[written..]).and_then(|()| out.flush())?;
        generation
    };
    match generation.finish {
        Finish::Context => tell("The text ends here because the model's context is full."),
        Finish::DeadEnd => tell("The text ends here because the strategies left no token to draw."),
        Finish::Budget => tell("The text ends here because the draws ran out; raise --max-draws."),
        _ => {}
    }
    Ok(())
}

#[test]
fn a_stop_string_is_read_as_it_was_meant() {
    let cases =
        [(r"\n\nuser:", "\n\nuser:"), (r"\t", "\t"), (r"\text{\end", r"\text{\end"), (r"\\nabla", r"\nabla")];
    for (typed, meant) in cases {
        assert_eq!(unescape(typed), meant);
    }
}
