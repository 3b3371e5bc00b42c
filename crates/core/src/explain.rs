use crate::branch::Branch;
use crate::path::Moment;
use crate::{Candidates, Distribution, Draw, Job, Model, Result, Role, Step, Token, read_logits, require};

/// What one strategy did.
pub struct Stage {
    pub name: String,
    /// The logits that it left, by token id. Minus infinity is removed.
    pub logits: Vec<f32>,
    /// The text of the match that it found at the last token of the output.
    pub matched: Option<String>,
}

/// What each strategy of a chain does to the next token.
pub struct Explanation {
    pub before: Vec<f32>,
    pub stages: Vec<Stage>,
}

impl Explanation {
    pub fn after(&self) -> &[f32] {
        self.stages.last().map_or(&self.before, |stage| &stage.logits)
    }
}

/// Takes `output` as already generated, without rewinding, and explains the next token.
pub fn explain<M: Model>(model: &mut M, job: &Job, output: &[Token]) -> Result<Explanation> {
    let vocabulary = model.vocabulary().clone();
    vocabulary.check(output)?;
    let tokens = [&job.prompt.tokens, output].concat();
    let context = model.capacity().context;
    require!(
        tokens.len() <= context,
        "the text has {} tokens, but the model's context holds {context}",
        tokens.len()
    );

    let (history, mut dice) = job.begin(&vocabulary);
    let mut branch = Branch::new(history, job, Moment::plain(&dice), 0);
    let (mut before, mut matches) = (Vec::new(), Vec::new());
    read_logits(model, &tokens, job.prompt.tokens.len(), |len, logits| {
        let Some(&token) = tokens.get(len) else { return before = logits.to_vec() };
        let mut next = Candidates::new(&*logits);
        branch.adjust(Moment::plain(&dice), &mut next);
        dice.count_draw();
        branch.history.push(token);
        let step = Step { token, model: &Distribution::new(&logits), chain: &next.distribution() };
        matches = branch.accept(Moment::plain(&dice), &step);
    })?;

    let mut next = Candidates::new(before.clone());
    if let Draw::Beams { .. } = job.chain.draw() {
        let normaliser = next.distribution().log_normaliser() as f32;
        next.map(|logit| logit - normaliser);
    }
    job.limits.apply_bans(&vocabulary, &mut next);
    let mut stages = Vec::new();
    for (index, link) in job.chain.links().iter().enumerate() {
        match link.role() {
            Role::Draws(Draw::Best) => next.keep_best(1),
            _ => branch.adjust_by(index, Moment::plain(&dice), &mut next),
        }
        let mut logits = vec![f32::NEG_INFINITY; before.len()];
        next.distribution().iter().for_each(|(token, logit)| logits[token as usize] = logit);
        let found = matches.iter().find(|(link, _)| *link == index);
        let matched = found
            .map(|(_, found)| String::from_utf8_lossy(branch.history.text_of(found.span.clone())).into());
        stages.push(Stage { name: link.name().to_owned(), logits, matched });
    }
    Ok(Explanation { before, stages })
}
