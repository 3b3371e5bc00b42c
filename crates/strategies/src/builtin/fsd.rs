//! Frustratingly simple decoding: the model, less what the text itself predicts.

use unloop_core::Draw;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::prelude::*;
use crate::vectors::greatest_cosine;

/// Takes the likely token that the text so far predicts least (FSD, Yang et al.).
///
/// Of the `k` likeliest, it takes the one with the greatest (1 - alpha) x probability - alpha x penalty. The
/// penalty is from a smoothed n-gram model of the prompt and the output. The paper also bans end-of-sequence.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Fsd {
    /// How many tokens are considered.
    #[schemars(range(min = 1))]
    k: usize,
    /// The weight of the penalty. 0 is greedy decoding.
    #[schemars(range(min = 0, max = 1))]
    alpha: f64,
    /// The longest n-gram.
    #[schemars(range(min = 1, max = 64))]
    n: usize,
    /// The share of the weight that each order takes from what the longer ones leave.
    #[schemars(range(min = 0, max = 1))]
    beta: f64,
    /// A token that is just one of these is never penalised.
    stop_words: Vec<String>,
    /// The paper's vector variant, which it runs with an `alpha` of 0.45. The penalty is the greatest cosine between
    /// the newest hidden state and one that came just before the token. `n` and `beta` play no part.
    vector: bool,
}

impl Default for Fsd {
    fn default() -> Self {
        Self {
            k: 3,
            alpha: 0.65,
            n: 3,
            beta: 0.9,
            stop_words: vec!["\n".into(), "\n\n".into()],
            vector: false,
        }
    }
}

/// How often each context was followed by each token, and under `None` by any. Its copies share their memory.
type Counts = imbl::HashMap<(u64, Option<Token>), u32>;

/// The hash of the `len` tokens before `position`.
fn context_hash(path: &Path, position: usize, len: usize) -> u64 {
    let tokens = &path.tokens()[position - len..position];
    tokens.iter().fold(0, |hash, token| xxh3_64_with_seed(&token.to_le_bytes(), hash))
}

impl Strategy for Fsd {
    type State = Counts;

    fn role(&self) -> Role<'_> {
        Role::Draws(Draw::Best)
    }

    fn needs(&self) -> Needs {
        Needs { hidden_states: self.vector, ..Needs::default() }
    }

    fn start(&self, path: &Path) -> Counts {
        let mut counts = Counts::new();
        for position in 0..path.len() {
            self.count(&mut counts, path, position);
        }
        counts
    }

    fn adjust(&self, counts: &Counts, path: &Path, next: &mut Candidates) {
        let normaliser = next.distribution().log_normaliser();
        next.keep_best(self.k);
        next.rescore(|token, logit| {
            let probability = (f64::from(logit) - normaliser).exp();
            ((1.0 - self.alpha) * probability - self.alpha * self.penalty(counts, path, token)) as f32
        });
    }

    fn accept(&self, counts: &mut Counts, path: &Path, _: &Step) -> Option<Match> {
        self.count(counts, path, path.len() - 1);
        None
    }
}

impl Fsd {
    fn count(&self, counts: &mut Counts, path: &Path, position: usize) {
        for len in 0..self.n.min(position + 1) {
            for follower in [Some(path.tokens()[position]), None] {
                *counts.entry((context_hash(path, position, len), follower)).or_default() += 1;
            }
        }
    }

    fn penalty(&self, counts: &Counts, path: &Path, token: Token) -> f64 {
        if self.stop_words.iter().any(|word| word.as_bytes() == path.vocabulary().bytes(token)) {
            return 0.0;
        }
        if self.vector {
            let state = |position: usize| path.hidden_states().get(position).expect("every token has one");
            let before =
                path.positions(token).filter(|&position| position > 0).map(|position| state(position - 1));
            return greatest_cosine(state(path.len() - 1), before).clamp(0.0, 1.0).into();
        }
        if path.len() + 1 < self.n {
            return 0.0;
        }
        let (mut penalty, mut weight_left) = (0.0, 1.0);
        for len in (0..self.n).rev() {
            let context = context_hash(path, path.len(), len);
            let Some(&count) = counts.get(&(context, Some(token))) else { continue };
            let (count, total) = (f64::from(count), f64::from(counts[&(context, None)]));
            penalty += weight_left * if len == 0 { count / total } else { self.beta * count / (total + 1.0) };
            weight_left *= 1.0 - self.beta;
        }
        penalty
    }
}

impl Settings for Fsd {}

register!(fsd: Fsd, example "fsd:k=3:alpha=0.65", also "../vectors.rs");

#[test]
fn each_order_that_has_seen_the_token_adds_to_its_penalty() {
    // With one candidate and an `alpha` of 1, its logit is minus its penalty.
    let penalty = |prompt| {
        -crate::testing::after("fsd:1:alpha=1", prompt, &[("a", 0.0), ("b", 0.0), ("c", 1.0)])[2].unwrap()
    };
    let (trigram, bigram) = (0.9 / 2.0, 0.9 / 2.0);
    assert!((penalty("abcab") - (trigram + 0.1 * bigram + 0.01 / 5.0)).abs() < 1e-6);
    assert!((penalty("abcbb") - (0.9 / 3.0 + 0.1 / 5.0)).abs() < 1e-6);
    assert_eq!([penalty("ab"), penalty("c")], [0.0; 2]);
}

#[test]
fn the_vector_variant_follows_rewinds() {
    crate::testing::check(&["fsd:vector:alpha=0.45"]);
}
