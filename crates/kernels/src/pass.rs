//! What one forward pass reads and writes: its sequences, their KV pages, and the shape of attention.

use std::collections::HashSet;
use std::ops::Range;

/// How many tokens' keys and values a page of the KV pool holds.
pub const PAGE_TOKENS: usize = 32;

/// A page's index in the KV pool.
pub type PageId = u32;

/// An attention layer's shape. A row of `qkv` holds the queries, then the keys, then the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Heads {
    /// The number of query heads.
    pub queries: usize,
    /// Each key head serves an equal group of query heads.
    pub keys: usize,
    /// The values in one head.
    pub dim: usize,
}

impl Heads {
    /// The values in a row of `qkv`.
    pub fn qkv_width(self) -> usize {
        (self.queries + 2 * self.keys) * self.dim
    }
}

/// One layer's attention.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// Which layer's keys and values to use, counted from 0.
    pub layer: usize,
    /// Multiplies the scores.
    pub scale: f32,
    /// How many of the newest tokens a query sees, its own included.
    pub window: usize,
}

impl Attention {
    /// Over the whole text, with the usual scale.
    pub fn full(layer: usize, heads: Heads) -> Self {
        Self { layer, scale: (heads.dim as f32).sqrt().recip(), window: usize::MAX }
    }

    /// The positions that the query at `position` sees.
    pub fn seen(self, position: usize) -> Range<usize> {
        (position + 1).saturating_sub(self.window)..position + 1
    }
}

/// One text's share of a pass.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// The pages that hold its tokens, the new ones included.
    pub pages: Vec<PageId>,
    /// How many tokens are there already.
    pub past: usize,
    /// How many this pass adds.
    pub new: usize,
}

/// The texts that a pass extends. Their rows follow each other in this order.
pub struct Pass {
    sequences: Vec<(usize, Sequence)>,
    rows: usize,
    pages_needed: usize,
}

impl Pass {
    /// Panics if a page that one sequence writes to is also another's: the kernels rely on it.
    pub fn new(sequences: Vec<Sequence>) -> Self {
        let mut written = HashSet::new();
        for Sequence { pages, past, new } in &sequences {
            assert_eq!(pages.len(), (past + new).div_ceil(PAGE_TOKENS));
            assert!(
                pages[past / PAGE_TOKENS..].iter().all(|page| written.insert(page)),
                "a page has two writers"
            );
        }
        let mut read = sequences.iter().flat_map(|sequence| &sequence.pages[..sequence.past / PAGE_TOKENS]);
        assert!(!read.any(|page| written.contains(page)), "a full page is being written");

        let pages_needed =
            sequences.iter().flat_map(|sequence| &sequence.pages).max().map_or(0, |&id| id as usize + 1);
        let mut rows = 0;
        let mut placed = Vec::with_capacity(sequences.len());
        for sequence in sequences {
            let first_row = rows;
            rows += sequence.new;
            placed.push((first_row, sequence));
        }
        Self { sequences: placed, rows, pages_needed }
    }

    /// Each sequence, after the index of its first row.
    pub fn sequences(&self) -> &[(usize, Sequence)] {
        &self.sequences
    }

    /// The new tokens of all the sequences together.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One more than the greatest page id.
    pub fn pages_needed(&self) -> usize {
        self.pages_needed
    }

    /// Each row's position in its text.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.sequences.iter().flat_map(|(_, sequence)| sequence.past..sequence.past + sequence.new)
    }
}
