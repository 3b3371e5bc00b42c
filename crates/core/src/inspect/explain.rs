//! What each strategy of a chain does to one token.

use crate::error::Result;
use crate::model::Model;
use crate::require;
use crate::sampling::Candidates;
use crate::scheduler::drive;
use crate::search::{Branch, Job};
use crate::strategy::{Draw, Role};
use crate::text::Token;

/// What one strategy did.
pub struct Stage {
    /// The strategy's name.
    pub name: String,
    /// The logits that it left, by token id. Minus infinity is removed.
    pub logits: Vec<f32>,
    /// The text of the match that it found at the last token of the output.
    pub matched: Option<String>,
}

/// What each strategy of a chain does to the next token.
pub struct Explanation {
    /// The model's logits.
    pub before: Vec<f32>,
    after: Vec<f32>,
    /// In the order that they act.
    pub stages: Vec<Stage>,
}

impl Explanation {
    /// The logits that the token is drawn from. Minus infinity is removed.
    pub fn after(&self) -> &[f32] {
        &self.after
    }
}

/// Takes `output` as already generated, without rewinding, and explains the next token.
pub fn explain<M: Model>(model: &mut M, job: &Job, output: &[Token]) -> Result<Explanation> {
    model.vocabulary().check(output)?;
    let len = job.prompt.tokens.len() + output.len();
    let context = model.capacity().context;
    require!(len <= context, "the text has {len} tokens, but the model's context holds {context}");
    drive(model, job.clone(), |branch| explain_after(branch, output))
}

async fn explain_after(mut text: Branch, output: &[Token]) -> Explanation {
    for (index, &token) in output.iter().enumerate() {
        text.reopen();
        text.read_ahead(&output[index..]).await;
        let mut next = text.next().await;
        text.push(&mut next, token);
    }

    let (row, inputs) = text.read().await;
    let logits = text.whole_row(row).await;
    let links = text.chain().links();
    let stage = |index: usize, next: &mut Candidates| {
        let found = text.matches().iter().find(|(link, _)| *link == index);
        let matched =
            found.map(|(_, found)| String::from_utf8_lossy(text.text_of(found.span.clone())).into());
        Stage {
            name: links[index].name().to_owned(),
            logits: next.distribution().to_row(logits.len()),
            matched,
        }
    };
    // `greedy` chooses last, wherever it stands: a detector after it may still shape the candidates.
    let chooses = |index: &usize| matches!(links[*index].role(), Role::Draws(_));
    let mut stages = Vec::new();
    let mut next = text.shaped_in_stages(logits.clone(), &inputs, |index, next| {
        if let Some(index) = index.filter(|index| !chooses(index)) {
            stages.push(stage(index, next));
        }
    });
    if text.chain().draw == Draw::Best {
        next.candidates().keep_best(1);
    }
    stages.extend((0..links.len()).filter(chooses).map(|index| stage(index, next.candidates())));
    let after = next.candidates().distribution().to_row(logits.len());
    Explanation { before: logits.to_vec(), after, stages }
}
