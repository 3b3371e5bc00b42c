use crate::branch::Branch;
use crate::path::Moment;
use crate::{
    Candidates, Distribution, Draw, Job, Model, Result, Role, Step, Token, Vocabulary, read_logits, require,
};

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
    /// The logits that the token is drawn from. Minus infinity is removed.
    after: Vec<f32>,
    pub stages: Vec<Stage>,
}

impl Explanation {
    pub fn after(&self) -> &[f32] {
        &self.after
    }
}

fn by_id(next: &mut Candidates, size: usize) -> Vec<f32> {
    let mut logits = vec![f32::NEG_INFINITY; size];
    for (token, logit) in next.distribution().iter() {
        logits[token as usize] = logit;
    }
    logits
}

/// The candidates as the chain gets them. Beam search works on log-probabilities.
fn unshaped(job: &Job, vocabulary: &Vocabulary, logits: &[f32]) -> Candidates<'static> {
    let is_beams = matches!(job.chain.draw(), Draw::Beams { .. });
    let normaliser = if is_beams { Distribution::new(logits).log_normaliser() as f32 } else { 0.0 };
    let mut next = Candidates::new(logits.iter().map(|logit| logit - normaliser).collect::<Vec<_>>());
    job.limits.apply_bans(vocabulary, &mut next);
    next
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
        let mut next = unshaped(job, &vocabulary, &logits);
        branch.adjust(Moment::plain(&dice), &mut next);
        dice.count_draw();
        branch.history.push(token);
        let step = Step { token, model: &Distribution::new(&logits), chain: &next.distribution() };
        let ending = job.limits.ending(&branch.history, context);
        matches = branch.accept(Moment { ending, ..Moment::plain(&dice) }, &step);
    })?;

    let mut next = unshaped(job, &vocabulary, &before);
    // `greedy` chooses last, wherever it stands: a detector after it may still shape the candidates.
    let mut links: Vec<_> = job.chain.links().iter().enumerate().collect();
    links.sort_by_key(|(_, link)| matches!(link.role(), Role::Draws(_)));
    let mut stages = Vec::new();
    for (index, link) in links {
        match link.role() {
            Role::Draws(Draw::Best) => next.keep_best(1),
            _ => branch.adjust_by(index, Moment::plain(&dice), &mut next),
        }
        let logits = by_id(&mut next, before.len());
        let found = matches.iter().find(|(link, _)| *link == index);
        let matched = found
            .map(|(_, found)| String::from_utf8_lossy(branch.history.text_of(found.span.clone())).into());
        stages.push(Stage { name: link.name().to_owned(), logits, matched });
    }
    Ok(Explanation { after: by_id(&mut next, before.len()), before, stages })
}
