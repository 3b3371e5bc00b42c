//! A second model's likelihood of each token of a continuation.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unloop_core::{Error, Extend, Message, Model, Prompt, Request, Result, Row, Token, Vocabulary, failure};

/// Tokens in one pass. Each gets a row of logits, so this bounds the memory.
const PASS_TOKENS: usize = 256;

/// A continuation, and what came before it.
#[derive(Clone, Copy, Serialize)]
pub struct Passage<'a> {
    /// In a chat, the messages before `prompt`.
    pub messages: Option<&'a [Message]>,
    pub prompt: &'a str,
    pub text: &'a str,
}

/// The judge's view of a continuation, in its own tokens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Judged {
    /// Where in the text each token ends.
    pub ends: Vec<u32>,
    /// Each token's negative log-likelihood, in nats.
    pub nll: Vec<f32>,
}

impl Passage<'_> {
    /// All the tokens, and the ends of the last ones, which hold the continuation.
    pub fn encode(
        &self,
        vocabulary: &Vocabulary,
        template_args: &Map<String, Value>,
    ) -> Result<(Vec<Token>, Vec<u32>)> {
        let tokenizer = vocabulary.tokenizer();
        // Prompt and text are split together, as the judge would have met them in training.
        let mut tokens =
            match self.messages.map(|earlier| [earlier, &[Message::new("user", self.prompt)]].concat()) {
                None => tokenizer.encode_prompt(&[self.prompt, self.text].concat())?,
                Some(chat) => match tokenizer.render_chat(&chat, template_args) {
                    Ok(rendered) => tokenizer.encode(&(rendered + self.text))?,
                    // The judge reads the chat as plain paragraphs, and the report notes that.
                    Err(error) if matches!(error.kind(), Error::NoChatTemplate) => {
                        let contents: Vec<&str> =
                            chat.iter().map(|message| message.content.as_str()).chain([self.text]).collect();
                        tokenizer.encode_prompt(&contents.join("\n\n"))?
                    }
                    Err(error) => return Err(error),
                },
            };
        let mut end = self.text.len();
        let mut ends: Vec<u32> = Vec::new();
        for &token in tokens.iter().rev() {
            if end == 0 {
                break;
            }
            ends.push(end as u32);
            end = end.saturating_sub(vocabulary.bytes(token).len());
        }
        ends.reverse();
        if ends.len() == tokens.len() && !ends.is_empty() {
            tokens.splice(..0, Prompt::from_tokens(vocabulary, Vec::new())?.tokens);
        }
        Ok((tokens, ends))
    }
}

/// A stretch of one passage that fits the context.
struct Window<S> {
    passage: usize,
    tokens: Vec<Token>,
    /// The first token to be scored. Those before it are only context.
    first_scored: usize,
    read: usize,
    snapshot: S,
}

/// Scores each passage, and hands over its index and its scores as soon as they are complete. A text
/// longer than the context is read in windows, each of which keeps half a context of what came before.
pub fn judge<M: Model>(
    model: &mut M,
    passages: &[Passage],
    template_args: &Map<String, Value>,
    mut deliver: impl FnMut(usize, Judged) -> Result<()>,
) -> Result<()> {
    let vocabulary = model.vocabulary().clone();
    // The last token of a window is only predicted, so it needs no room.
    let longest = model.capacity().context.saturating_add(1);
    let mut windows = VecDeque::new();
    let mut open = VecDeque::<(usize, Judged)>::new();
    let mut upcoming = passages.iter().enumerate();
    loop {
        while windows.iter().map(|window: &Window<_>| window.tokens.len() - 1 - window.read).sum::<usize>()
            < PASS_TOKENS
            && let Some((passage, text)) = upcoming.next()
        {
            let (tokens, ends) = text.encode(&vocabulary, template_args)?;
            let mut scored = tokens.len() - ends.len();
            while scored < tokens.len() {
                let start = scored.saturating_sub(longest / 2).min(tokens.len().saturating_sub(longest));
                let end = tokens.len().min(start.saturating_add(longest));
                windows.push_back(Window {
                    passage,
                    tokens: tokens[start..end].to_vec(),
                    first_scored: scored - start,
                    read: 0,
                    snapshot: model.empty(),
                });
                scored = end;
            }
            open.push_back((passage, Judged { nll: Vec::with_capacity(ends.len()), ends }));
        }
        while let Some((passage, judged)) =
            open.pop_front_if(|(_, judged)| judged.nll.len() == judged.ends.len())
        {
            deliver(passage, judged)?;
        }
        if windows.is_empty() {
            return Ok(());
        }
        for (passage, nll) in pass(model, &mut windows)? {
            let first = open[0].0;
            open[passage - first].1.nll.extend(nll);
        }
    }
}

/// Reads on in the first windows. Returns the new scores, each run with its passage.
fn pass<M: Model>(
    model: &mut M,
    windows: &mut VecDeque<Window<M::Snapshot>>,
) -> Result<Vec<(usize, Vec<f32>)>> {
    let mut room = PASS_TOKENS;
    let next_end = |window: &Window<M::Snapshot>| {
        let end = (window.tokens.len() - 1).min(window.read + room);
        room -= end - window.read;
        (end > window.read).then_some(end)
    };
    let ends: Vec<usize> = windows.iter().map_while(next_end).collect();
    let batch = windows.iter().zip(&ends).map(|(window, &end)| Extend {
        snapshot: window.snapshot.clone(),
        tokens: &window.tokens[window.read..end],
        logits: (end + 1).saturating_sub(window.first_scored).min(end - window.read),
    });
    let requests: Vec<_> = batch.map(|extend| Request { extend, wants_hidden_states: false }).collect();
    let results = model.forward(&requests)?;
    let mut targets = Vec::new();
    for ((window, &end), result) in windows.iter().zip(&ends).zip(&results) {
        let tokens = &window.tokens[end + 1 - result.rows.len()..=end];
        targets.extend(result.rows.iter().cloned().zip(tokens.iter().copied()));
    }
    let mut log_probabilities = Row::log_probabilities(&targets)?.into_iter();

    let mut scores = Vec::new();
    for ((window, end), result) in windows.iter_mut().zip(ends).zip(results) {
        let nll: Vec<f32> =
            log_probabilities.by_ref().take(result.rows.len()).map(|log| -log as f32).collect();
        if nll.iter().any(|nll| nll.is_nan()) {
            return Err(failure!("the judge gave a logit that is NaN"));
        }
        // An impossible token gets the greatest surprise that JSON can hold.
        scores.push((window.passage, nll.into_iter().map(|nll| nll.min(f32::MAX)).collect()));
        (window.read, window.snapshot) = (end, result.snapshot);
    }
    windows.retain(|window| window.read + 1 < window.tokens.len());
    Ok(scores)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use unloop_core::testkit::ToyModel;
    use unloop_core::{Capacity, Distribution, Extended};

    use super::*;

    /// The toy model with a context of 40, which it enforces.
    struct Short(ToyModel);

    impl Model for Short {
        type Snapshot = Vec<Token>;

        fn vocabulary(&self) -> &Arc<Vocabulary> {
            self.0.vocabulary()
        }

        fn capacity(&self) -> Capacity {
            Capacity { context: 40, ..Capacity::default() }
        }

        fn empty(&self) -> Vec<Token> {
            Vec::new()
        }

        fn prefix(&self, of: &Vec<Token>, len: usize) -> Vec<Token> {
            of[..len].to_vec()
        }

        fn extend(&mut self, batch: &[Extend<Vec<Token>>]) -> Result<Vec<Extended<Vec<Token>>>> {
            assert!(batch.iter().all(|request| request.snapshot.len() + request.tokens.len() <= 40));
            self.0.extend(batch)
        }
    }

    #[test]
    fn every_token_is_scored_once_with_at_least_half_a_context() {
        let mut model = Short(ToyModel::new(0));
        let texts: Vec<String> =
            [0, 1, 7, 8, 9, 150, 0, 3].map(|count| " cat sat on a mat".repeat(count)).into();
        let passages: Vec<_> =
            texts.iter().map(|text| Passage { messages: None, prompt: "The dog", text }).collect();
        let mut all = Vec::new();
        judge(&mut model, &passages, &Map::new(), |index, judged| {
            all.push((index, judged));
            Ok(())
        })
        .unwrap();

        assert_eq!(all.iter().map(|(index, _)| *index).collect::<Vec<_>>(), Vec::from_iter(0..8));
        for ((_, judged), text) in all.iter().zip(&texts) {
            let tokens = model.vocabulary().tokenizer().encode(&format!("The dog{text}")).unwrap();
            assert_eq!(
                (judged.nll.len(), judged.ends.last().map_or(0, |&end| end as usize)),
                (tokens.len() - 2, text.len())
            );
            for (at, &nll) in (2usize..).zip(&judged.nll) {
                let given = |start: usize| {
                    -Distribution::new(&model.0.logits(&tokens[start..at])).log_probability(tokens[at]) as f32
                };
                assert!(
                    (at.saturating_sub(40)..=at.saturating_sub(20)).any(|start| given(start) == nll),
                    "token {at}"
                );
            }
        }
    }
}
