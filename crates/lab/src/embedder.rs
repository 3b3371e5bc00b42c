//! A model's hidden states for whole texts, from which `mauve` and `coherence` are measured.

use std::sync::Arc;

use half::f16;
use indexmap::IndexMap;
use unloop_core::{AnyModel, Extend, HiddenState, Model, Precision, Request, Result, Token, require};
use unloop_metrics::{Clusters, Embeddings};

use crate::host::Host;

/// MAUVE reads no more of a text than this.
const LONGEST: usize = 1024;

/// Whole texts are added to a pass until it has this many tokens.
const PASS_TOKENS: usize = 512;

/// With fewer pairs than the published figures have, MAUVE is too high to be set beside them.
const USUAL_PAIRS: usize = 1000;

/// Both have length 1, and are rounded to 16 bits, as they are when stored.
pub struct Embedding {
    pub last: Vec<f32>,
    pub mean: Vec<f32>,
}

/// By text. `None` is still to be found.
pub type Known<'a> = IndexMap<&'a str, Option<Arc<Embedding>>>;

/// What is to be embedded for one text. Whatever is empty is passed over.
pub struct Wanted<'a> {
    pub prompt: &'a str,
    pub text: &'a str,
    /// The text and its human reference, both cut to the length of the shorter.
    pub with_reference: [&'a str; 2],
}

/// The same, once it is embedded.
#[derive(Clone, Default)]
pub struct Embedded([Option<Arc<Embedding>>; 4]);

impl<'a> Wanted<'a> {
    pub fn is_pair(&self) -> bool {
        !self.with_reference.contains(&"")
    }

    fn texts(&self) -> [&'a str; 4] {
        let [ours, human] = if self.is_pair() { self.with_reference } else { [""; 2] };
        [self.prompt, self.text, ours, human]
    }

    pub fn look_up(&self, known: &Known) -> Embedded {
        Embedded(self.texts().map(|text| known.get(text).cloned().flatten()))
    }
}

impl Embedded {
    pub fn vectors(&self) -> Embeddings<'_> {
        let [prompt, text, ours, human] = self.0.each_ref().map(Option::as_deref);
        let [prompt, text] = [prompt, text].map(|found| found.map_or(&[][..], |found| &found.mean));
        let with_reference = [ours, human].map(|found| found.map_or(&[][..], |found| &found.last));
        Embeddings { prompt, text, with_reference }
    }
}

/// Each distinct text, once.
pub fn to_be_found<'a>(wanted: &[Wanted<'a>]) -> Known<'a> {
    wanted.iter().flat_map(Wanted::texts).filter(|text| !text.is_empty()).map(|text| (text, None)).collect()
}

/// What a reader should know, if MAUVE has only so many pairs of a text and a reference.
pub fn note_on_size(pairs: usize) -> Option<String> {
    let least = Clusters::LEAST_PAIRS;
    if pairs < least {
        Some(format!(
            "There are too few texts for MAUVE: {pairs} have a human reference, and it needs {least}."
        ))
    } else if pairs < USUAL_PAIRS {
        Some(format!(
            "MAUVE rests on only {pairs} texts, so it is noisy, and not to be set beside published figures, which have {USUAL_PAIRS} or more."
        ))
    } else {
        None
    }
}

pub fn load(host: &dyn Host, name: &str, precision: Precision) -> Result<AnyModel> {
    let model = host.load(name, precision)?;
    require!(
        model.hidden_size().is_some(),
        "the embedder {name} gives no hidden states; use a safetensors model"
    );
    Ok(model)
}

/// A text that the model reads, with those that are a start of it. A causal model's states for a start are the
/// first of those for the whole, so a reference is read once, however many lengths it is cut to.
struct Input {
    tokens: Vec<Token>,
    /// Each text's index in [`Known`], and how many of the tokens are its own.
    texts: Vec<(usize, usize)>,
}

fn inputs(mut texts: Vec<(Vec<Token>, usize)>) -> Vec<Input> {
    texts.sort_unstable();
    let mut inputs: Vec<Input> = Vec::new();
    for (tokens, index) in texts.into_iter().rev() {
        let text = (index, tokens.len());
        match inputs.last_mut() {
            Some(input) if input.tokens.starts_with(&tokens) => input.texts.push(text),
            _ => inputs.push(Input { tokens, texts: vec![text] }),
        }
    }
    inputs
}

/// Embeds the texts that are still to be found, and shows each to `keep`.
pub fn fill<M: Model>(
    host: &dyn Host,
    model: &mut M,
    known: &mut Known,
    mut keep: impl FnMut(&str, &Embedding) -> Result<()>,
) -> Result<()> {
    let longest = LONGEST.min(model.capacity().context);
    let mut texts = Vec::new();
    for (index, (text, _)) in known.iter().enumerate().filter(|(_, (_, found))| found.is_none()) {
        let mut tokens = model.vocabulary().tokenizer().encode(text)?;
        tokens.truncate(longest);
        if !tokens.is_empty() {
            texts.push((tokens, index));
        }
    }
    let mut missing = inputs(texts);
    let total = missing.len();
    while !missing.is_empty() {
        let (mut batch, mut tokens_in_batch) = (Vec::new(), 0);
        while tokens_in_batch < PASS_TOKENS
            && let Some(input) = missing.pop()
        {
            tokens_in_batch += input.tokens.len();
            batch.push(input);
        }
        let requests = batch.iter().map(|input| Request {
            extend: Extend { snapshot: model.empty(), tokens: &input.tokens, logits: 0 },
            wants_hidden_states: true,
        });
        let responses = model.forward(&requests.collect::<Vec<_>>())?;
        for (input, response) in batch.iter().zip(responses) {
            for &(index, len) in &input.texts {
                let (text, place) = known.get_index_mut(index).expect("the index came from this map");
                keep(text, place.insert(Arc::new(Embedding::of(&response.hidden_states[..len]))))?;
            }
        }
        host.progress("embedder", (total - missing.len()) as u64, total as u64);
        host.carry_on()?;
    }
    Ok(())
}

impl Embedding {
    fn of(states: &[HiddenState]) -> Self {
        let last = &states[states.len() - 1];
        // The first token's state is an outlier that says little of the text.
        let mut sum = vec![0.0; last.len()];
        for state in if states.len() > 1 { &states[1..] } else { states } {
            for (sum, value) in sum.iter_mut().zip(state.iter()) {
                *sum += value;
            }
        }
        Self { last: direction(last), mean: direction(&sum) }
    }
}

fn direction(vector: &[f32]) -> Vec<f32> {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.iter().map(|value| f16::from_f32(value / length).to_f32()).collect()
}

#[test]
fn a_start_of_another_text_is_not_read_again() {
    let texts = [vec![1, 2], vec![1, 3], vec![1, 2, 4], vec![2], vec![1, 2]];
    let inputs = inputs(texts.into_iter().zip(0..).collect());
    let found = Vec::from_iter(inputs.into_iter().map(|input| (input.tokens, input.texts)));
    let whole = (vec![1, 2, 4], vec![(2, 3), (4, 2), (0, 2)]);
    assert_eq!(found, [(vec![2], vec![(3, 1)]), (vec![1, 3], vec![(1, 2)]), whole]);
}
