//! The LZ penalty: what a token would save a compressor.

use foldhash::HashMap;

use crate::prelude::*;

/// Penalises a token by the bits that it would save an LZ compressor (Ginart et al.), as in their SGLang code.
///
/// Of a token's occurrences in the window, take the one whose context best matches the newest tokens. The
/// penalty is `strength` x log2(the vocabulary's size / its distance). The prompt does not count.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Lz {
    /// Multiplies the penalty. 0 is off.
    #[schemars(range(min = 0))]
    strength: f32,
    /// How many of the newest tokens are searched.
    #[schemars(range(min = 1))]
    window: usize,
    /// The longest context that is compared. The window's first this many tokens are only context.
    #[schemars(range(min = 1))]
    buffer: usize,
}

impl Default for Lz {
    fn default() -> Self {
        Self { strength: 0.15, window: 512, buffer: 32 }
    }
}

impl Strategy for Lz {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let window = &path.output()[path.output().len().saturating_sub(self.window)..];
        // By token: the longest match of contexts, and of those the latest index.
        let mut best: HashMap<Token, (usize, usize)> = HashMap::default();
        for index in self.buffer..window.len() {
            let pairs = window[..index].iter().rev().zip(window.iter().rev()).take(self.buffer);
            let found = (pairs.take_while(|(earlier, newest)| earlier == newest).count(), index);
            let known = best.entry(window[index]).or_default();
            *known = found.max(*known);
        }
        for (token, (_, index)) in best {
            let bits = (path.vocabulary().size() as f32 / (window.len() - index) as f32).log2();
            next.penalise(token, self.strength * bits.max(0.0));
        }
    }
}

impl Settings for Lz {}

register!(lz: Lz, example "lz:0.15");

#[test]
fn the_occurrence_with_the_best_context_sets_the_penalty() {
    use unloop_core::{Job, Limits, Model, Prompt, TableModel, explain};

    let table = serde_json::json!({"pieces": Vec::from_iter('a'..='p'), "logits": {"": vec![0; 16]}});
    let mut model = TableModel::from_json(&table.to_string()).unwrap();
    let chain = crate::Recipe::parse(&["lz:1:buffer=1"]).unwrap().build(model.vocabulary()).unwrap();
    let job = Job::new(Prompt::from_tokens(model.vocabulary(), vec![3]).unwrap(), chain, Limits::new(9));
    // `b` is 4 back after an `a`, and 2 back after a `c`. `d` is only in the prompt.
    let explanation = explain(&mut model, &job, &[0, 1, 2, 1, 0]).unwrap();
    let after = explanation.after();
    assert_eq!([after[0], after[1], after[3]], [-4.0, -2.0, 0.0]);
}
