//! One text as a metric sees it, and helpers for its words and n-grams.

use std::sync::OnceLock;

use foldhash::{HashSet, HashSetExt};
use unicode_segmentation::UnicodeSegmentation;
use unloop_loops::Evidence;
use xxhash_rust::xxh3::xxh3_64;

/// What it took to generate a text.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Every draw, discarded ones and end-of-sequence too.
    pub drawn: usize,
    /// The rows of logits that it asked the models for, or 0 if its record does not say.
    pub rows: usize,
    /// How many times the text went back.
    pub rewinds: usize,
    /// Kept tokens that completed a match which could not be rewound.
    pub let_through: usize,
    /// Why it ended, such as `eos`.
    pub finish: &'static str,
}

/// A reasoning model's thinking.
#[derive(Clone, Copy, Debug)]
pub struct Thinking {
    /// How many of the text's tokens it took.
    pub tokens: usize,
    /// Whether it ended, and an answer followed.
    pub is_answered: bool,
}

/// How a text stands to the baseline's for the same prompt and seed.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    /// Whether the baseline's text passes the experiment's `check`, if there is one.
    pub is_correct: Option<bool>,
    /// Whether the baseline's text ended by itself, with no loop.
    pub is_sound: bool,
    /// Whether the two are the same, token for token.
    pub is_same: bool,
}

/// What the experiment's `embedder` makes of a text. Each vector has length 1, or is empty if it is not known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Embeddings<'a> {
    /// The mean hidden state of the prompt, read alone.
    pub prompt: &'a [f32],
    /// The mean hidden state of the text, read alone.
    pub text: &'a [f32],
    /// The last hidden states of the text and of its human reference, both cut to the length of the shorter.
    pub with_reference: [&'a [f32]; 2],
}

/// A continuation, and what is known about it. Whatever is not known is empty.
#[derive(Default)]
pub struct Text<'a> {
    /// The output alone, without its prompt.
    pub text: &'a str,
    /// The ids of its tokens.
    pub tokens: &'a [u32],
    /// What the model was given.
    pub prompt: &'a str,
    /// Whether the whole text passes the experiment's `check`.
    pub is_correct: Option<bool>,
    /// How it stands to the baseline's text, if it has one to be paired with.
    pub baseline: Option<Baseline>,
    /// Whether the prompt is a chat's message, rather than text that this one continues.
    pub is_reply: bool,
    /// The parts of a templated prompt, by name.
    pub fields: Vec<(&'a str, &'a str)>,
    /// What the same arm wrote earlier in the conversation or chain.
    pub earlier: Vec<&'a str>,
    /// Offsets where a penalty or a ban kept the model from going on with a word.
    pub mid_word_edits: &'a [usize],
    /// The judge's negative log-likelihood of each of its own tokens, in nats.
    pub judged: &'a [f32],
    /// Its hidden states in the embedder.
    pub embeddings: Embeddings<'a>,
    /// Scores made elsewhere. NaN is missing.
    pub extra: &'a [f64],
    /// Known only for a text that was generated here.
    pub cost: Option<Cost>,
    /// Likewise, and only if the model thought.
    pub thinking: Option<Thinking>,
    #[doc(hidden)]
    pub cached_words: OnceLock<Vec<u64>>,
    #[doc(hidden)]
    pub cached_spaced_words: OnceLock<Vec<u64>>,
    /// Where to keep its loop's onset, which is slow to find, for other views of the same text.
    #[doc(hidden)]
    pub known_onset: Option<&'a OnceLock<Option<usize>>>,
}

impl Text<'_> {
    /// Its Unicode words, hashed without regard to case.
    pub fn words(&self) -> &[u64] {
        self.cached_words.get_or_init(|| unicode_words(self.text))
    }

    /// What lies between its white space, hashed exactly.
    pub fn spaced_words(&self) -> &[u64] {
        self.cached_spaced_words
            .get_or_init(|| self.text.split_whitespace().map(|word| xxh3_64(word.as_bytes())).collect())
    }

    /// Whether it is stuck in a loop: `loops` fires in it, or a limit cut it off in the middle of one.
    pub fn is_stuck(&self) -> bool {
        self.loop_onset().is_some()
    }

    /// If it is stuck, the offset in bytes at which the repeating began.
    pub fn loop_onset(&self) -> Option<usize> {
        match self.known_onset {
            Some(known) => *known.get_or_init(|| self.find_loop_onset()),
            None => self.find_loop_onset(),
        }
    }

    fn find_loop_onset(&self) -> Option<usize> {
        let lead_in = if self.is_reply { self.earlier.last().unwrap_or(&"") } else { self.prompt };
        let mut evidence = Evidence::new(lead_in.as_bytes(), 0);
        let has_fired = evidence.read_until(self.text.as_bytes(), Evidence::THRESHOLD).is_some();
        let is_cut_off = self.cost.is_some_and(|cost| matches!(cost.finish, "length" | "context"));
        let is_stuck = has_fired || (is_cut_off && evidence.is_mid_loop());
        is_stuck.then(|| self.text.floor_char_boundary(evidence.onset().unwrap_or(0)))
    }

    /// Whether it ended by itself, with no loop.
    pub fn is_sound(&self) -> bool {
        self.cost.is_some_and(|cost| matches!(cost.finish, "eos" | "stop")) && !self.is_stuck()
    }

    /// Whether a mid-word edit fell inside the word at `start`, or cut it short.
    pub(crate) fn is_edited(&self, start: usize, word: &str) -> bool {
        let next = self.mid_word_edits.partition_point(|&offset| offset <= start);
        self.mid_word_edits.get(next).is_some_and(|&offset| offset <= start + word.len())
    }
}

/// Whether the judge gave a token with this negative log-likelihood under one chance in 1,000.
pub fn is_shock(nll: f32) -> bool {
    nll > -f32::ln(0.001)
}

pub(crate) fn hash_word(word: &str) -> u64 {
    let is_folded = word.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_folded {
        xxh3_64(word.as_bytes())
    } else {
        xxh3_64(word.to_lowercase().replace('’', "'").as_bytes())
    }
}

/// Words by Unicode's rules, where each Han character is one, hashed without regard to case.
pub fn unicode_words(text: &str) -> Vec<u64> {
    text.unicode_words().map(hash_word).collect()
}

/// A hash of each run of `n` items.
pub fn ngrams<T: Copy + Into<u64>>(items: &[T], n: usize) -> impl ExactSizeIterator<Item = u64> {
    let mix = |hash: u64, item: &T| {
        let wide = u128::from(hash ^ (*item).into()) * 0x9e37_79b9_7f4a_7c15;
        wide as u64 ^ (wide >> 64) as u64
    };
    items.windows(n).map(move |run| run.iter().fold(0x243f_6a88_85a3_08d3, mix))
}

/// For each run of `n` items, whether it has come before.
pub fn repeated<T: Copy + Into<u64>>(items: &[T], n: usize) -> impl ExactSizeIterator<Item = bool> {
    let mut seen = HashSet::with_capacity(items.len());
    ngrams(items, n).map(move |ngram| !seen.insert(ngram))
}

/// The share of flags that are set, if there are any flags.
pub fn share(flags: impl IntoIterator<Item = bool>) -> Option<f64> {
    let (set, all) =
        flags.into_iter().fold((0u32, 0u32), |(set, all), flag| (set + u32::from(flag), all + 1));
    (all > 0).then(|| f64::from(set) / f64::from(all))
}

/// The share of `len` items that lie in a flagged run of `n`, given a flag for each run.
pub(crate) fn coverage(len: usize, n: usize, flags: impl Iterator<Item = bool>) -> Option<f64> {
    let (mut covered, mut reach) = (0, 0);
    for (start, _) in flags.enumerate().filter(|(_, flag)| *flag) {
        covered += start + n - reach.max(start);
        reach = start + n;
    }
    (len > 0).then(|| covered as f64 / len as f64)
}
