//! `unloop generate`, and the checks on a request that `explain` and `bias` share with it.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use bstr::ByteSlice;
use unloop_core::{Finish, Job, Limits, Message, Model, Progress, Prompt, Result, SecondModel, Vocabulary};
use unloop_core::{mistake, read_text};
use unloop_lab::dataset::PromptText;
use unloop_lab::{Host, Record};
use unloop_strategies::Recipe;

use crate::arguments::{Eos, Generate, GenerationRequest};
use crate::live::Live;
use crate::output::tell;
use crate::{Halt, Outcome};

const PROMPT_LIMIT: u64 = 4 << 20;

/// A shell hands over `\n` as it was typed. `\t` before a lower-case letter is left for LaTeX's commands, such as `\text`.
fn unescape(stop: &str) -> String {
    let plain = |part: &str| {
        let part = part.replace("\\r\\n", "\r\n").replace("\\n", "\n");
        let mut pieces = part.split("\\t");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            text.push_str(if piece.starts_with(char::is_lowercase) { "\\t" } else { "\t" });
            text.push_str(piece);
        }
        text
    };
    stop.split("\\\\").map(plain).collect::<Vec<_>>().join("\\")
}

/// A request, checked as far as it can be without its model.
pub struct CheckedRequest<'a> {
    request: &'a GenerationRequest,
    recipe: Recipe,
    limits: Limits,
    prompt_text: PromptText,
    template_args: serde_json::Map<String, serde_json::Value>,
}

impl GenerationRequest {
    pub fn check(&self) -> Result<CheckedRequest<'_>> {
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
                Some(serde_json::from_str(json).map_err(|error| mistake!("--messages").because(error))?)
            }
            (None, Some(system)) => Some(vec![Message::new("system", system)]),
            (None, None) => self.chat.then(Vec::new),
        };
        Ok(CheckedRequest {
            request: self,
            recipe: Recipe::parse(&self.strategies)?,
            prompt_text: PromptText {
                text: file.transpose()?.or(self.source.prompt.clone()).unwrap_or_default(),
                messages,
                ..PromptText::default()
            },
            template_args: serde_json::from_str(&self.template_args)
                .map_err(|error| mistake!("--template-args").because(error))?,
            limits,
        })
    }
}

impl CheckedRequest<'_> {
    pub fn job(&self, host: &dyn Host, vocabulary: &Arc<Vocabulary>) -> Result<Job> {
        let prompt = match &self.request.source.prompt_ids {
            Some(ids) => Prompt::from_tokens(vocabulary, ids.clone())?,
            None => self.prompt_text.encode(vocabulary, &self.template_args)?,
        };
        let load = |name: &str| host.load(name, self.request.precision.into()).map(SecondModel::new);
        let chain = self.recipe.build(vocabulary)?.with_second_models(load)?;
        let job = Job::new(prompt, chain, self.limits.clone());
        Ok(Job { seed: self.request.seed, occurrence: self.request.occurrence, ..job })
    }
}

pub fn generate(
    out: &mut (impl Write + IsTerminal),
    host: &dyn Host,
    Generate { request, engine }: Generate,
) -> Outcome {
    let checked = request.check()?;
    let mut model = host.load(&request.model, request.precision.into())?;
    let vocabulary = model.vocabulary().clone();
    let batching = engine.batching();
    let job = checked.job(host, &vocabulary)?;
    let prompt_tokens = job.prompt.tokens.clone();

    if request.json {
        let generation = unloop_core::generate(&mut model, job, batching, |_| Ok::<_, Halt>(()))?;
        let PromptText { text, messages, .. } = checked.prompt_text;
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
        // The two differ once a byte that is not UTF-8 has been replaced.
        let (mut read, mut written) = (0, 0);
        let generation = unloop_core::generate(&mut model, job, batching, |progress| {
            let text = progress.text[read..progress.settled].to_str_lossy();
            read = progress.settled;
            written += text.len();
            Ok::<_, Halt>(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
        })?;
        out.write_all(&generation.text.as_bytes()[written..]).and_then(|()| out.flush())?;
        generation
    };
    match generation.finish {
        Finish::Context => tell("The text ends here because the model's context is full."),
        Finish::DeadEnd => tell("The text ends here because the strategies left no token to draw."),
        Finish::Cut => tell("The text ends here because a repair stopped it."),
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
