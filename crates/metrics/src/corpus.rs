//! A set of texts with n-gram indexes, for the metrics that compare texts with each other.

use std::sync::OnceLock;

use crate::clusters::Clusters;
use crate::text::{Text, ngrams};

/// Texts to be compared with each other. Its indexes are built once, and serve any subset.
pub struct Corpus<'a> {
    /// A subset is given as a flag for each of these, in this order.
    pub texts: Vec<&'a Text<'a>>,
    token_ngrams: [OnceLock<Postings>; 4],
    word_4grams: OnceLock<Postings>,
    clusters: OnceLock<Option<Clusters>>,
}

impl<'a> Corpus<'a> {
    /// Builds no index until a metric asks for it.
    pub fn new(texts: impl IntoIterator<Item = &'a Text<'a>>) -> Self {
        Self {
            texts: texts.into_iter().collect(),
            token_ngrams: Default::default(),
            word_4grams: OnceLock::new(),
            clusters: OnceLock::new(),
        }
    }

    /// For `n` from 1 to 4.
    pub fn token_ngrams(&self, n: usize) -> &Postings {
        // Token counts need every token, even one that a single text has.
        self.token_ngrams[n - 1]
            .get_or_init(|| Postings::new(self.texts.iter().map(|text| ngrams(text.tokens, n)), n == 1))
    }

    /// The texts and their human references, clustered by their hidden states, if enough have those.
    pub fn clusters(&self) -> Option<&Clusters> {
        // Clustering runs on rayon, so it must not be done with the cell locked: a waiting thread could steal a call.
        if self.clusters.get().is_none() {
            let _ = self.clusters.set(Clusters::of(&self.texts));
        }
        self.clusters.get()?.as_ref()
    }

    /// Runs of four Unicode words, without regard to case.
    pub fn word_4grams(&self) -> &Postings {
        self.word_4grams
            .get_or_init(|| Postings::new(self.texts.iter().map(|text| ngrams(text.words(), 4)), false))
    }
}

/// Which texts hold each n-gram, and how often.
pub struct Postings {
    /// By text: how many n-grams it has.
    pub totals: Vec<u32>,
    /// By text: how many of its distinct n-grams are not listed, as no other text has them. Most are such.
    pub unlisted: Vec<u32>,
    /// A text and its count, for one listed n-gram after another.
    holders: Vec<(u32, u32)>,
    /// Zero, and then where each n-gram's holders end.
    ends: Vec<usize>,
}

impl Postings {
    fn new(texts: impl Iterator<Item = impl ExactSizeIterator<Item = u64>>, list_all: bool) -> Self {
        let mut entries = Vec::new();
        let mut totals = Vec::new();
        let mut own = Vec::new();
        for (index, ngrams) in texts.enumerate() {
            totals.push(ngrams.len() as u32);
            own.clear();
            own.extend(ngrams);
            own.sort_unstable();
            entries.extend(own.chunk_by(u64::eq).map(|run| (run[0], index as u32, run.len() as u32)));
        }
        entries.sort_unstable_by_key(|entry| entry.0);

        let mut postings =
            Self { unlisted: vec![0; totals.len()], totals, holders: Vec::new(), ends: vec![0] };
        for holders in entries.chunk_by(|a, b| a.0 == b.0) {
            if !list_all && let [(_, text, _)] = holders {
                postings.unlisted[*text as usize] += 1;
            } else {
                postings.holders.extend(holders.iter().map(|&(_, text, count)| (text, count)));
                postings.ends.push(postings.holders.len());
            }
        }
        postings
    }

    /// For each listed n-gram: the texts that hold it, each with its count, or with 0 if it is not
    /// `chosen`. A random choice would defeat the branch predictor if they were skipped instead.
    pub fn counts<'a>(
        &'a self,
        chosen: &'a [bool],
    ) -> impl Iterator<Item = impl Iterator<Item = (usize, u32)> + Clone> {
        self.ends.windows(2).map(move |ends| {
            let all = self.holders[ends[0]..ends[1]].iter();
            all.map(move |&(text, count)| (text as usize, count * u32::from(chosen[text as usize])))
        })
    }
}
