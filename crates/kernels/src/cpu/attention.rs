//! The KV pool, and attention straight over its pages: one kernel for prefill and decode.

use std::cell::RefCell;
use std::io;
use std::ops::Range;

use bytemuck::cast_slice;
use fearless_simd::{dispatch, f32x16, prelude::*};

use super::Cpu;
use super::memory::{AlignedBuffer, Output, Shared};
use super::rowwise::exp;
use super::threads::parallel_for;
use super::tile::{self, F32, LANES, MOST_ROWS, Prefetch, WordFormat, with_rows};
use crate::{Attention, Heads, PAGE_TOKENS, PageId, Pass, Sequence};

const PAGE_VECTORS: usize = PAGE_TOKENS / LANES;
const SLAB_BYTES: usize = 32 << 20;

/// A page holds a cell for each layer and key head. A cell holds its keys as `[dim][token]` and then
/// its values as `[token][dim]`, so that each is a panel for a tile. In bf16, a word holds two
/// neighbours along the first of those.
pub struct Pool {
    cpu: Cpu,
    pub(super) heads: Heads,
    layers: usize,
    slabs: Vec<AlignedBuffer>,
}

impl Pool {
    pub(super) fn new(cpu: Cpu, layers: usize, heads: Heads) -> Self {
        Self { cpu, heads, layers, slabs: Vec::new() }
    }

    fn page_len(&self) -> usize {
        self.layers * self.heads.keys * cell_len(self.heads, if self.cpu.has_bf16_dot() { 2 } else { 1 })
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.page_len() * size_of::<f32>()
    }

    fn pages_per_slab(&self) -> usize {
        SLAB_BYTES.div_ceil(self.page_bytes())
    }

    pub(super) fn reserve(&mut self, pages: usize) -> io::Result<()> {
        while self.slabs.len() * self.pages_per_slab() < pages {
            self.slabs.push(AlignedBuffer::zeroed(self.pages_per_slab() * self.page_bytes())?);
        }
        Ok(())
    }

    pub(super) fn copy_page(&mut self, from: PageId, to: PageId) {
        let (len, per_slab) = (self.page_len(), self.pages_per_slab());
        let locate = |page: PageId| (page as usize / per_slab, page as usize % per_slab * len);
        let (source, from) = locate(from);
        let (target, to) = locate(to);
        match self.slabs.get_disjoint_mut([source, target]) {
            Ok([source, target]) => {
                target.view_mut::<f32>()[to..][..len].copy_from_slice(&source.view()[from..][..len])
            }
            // Both pages are in one slab.
            Err(_) => self.slabs[source].view_mut::<f32>().copy_within(from..from + len, to),
        }
    }

    pub(super) fn attend(&mut self, qkv: &[f32], attention: Attention, pass: &Pass) -> Vec<f32> {
        let (cpu, heads) = (self.cpu, self.heads);
        assert!(attention.layer < self.layers && qkv.len() == pass.rows() * heads.qkv_width());
        assert!(heads.queries.is_multiple_of(heads.keys), "each key head must serve as many query heads");
        let (page_len, pages_per_slab) = (self.page_len(), self.pages_per_slab());
        let slabs = self.slabs.iter_mut().map(|slab| Shared::new(slab.view_mut())).collect();
        let fill = |output: Output| {
            AttentionWork { heads, attention, qkv, page_len, pages_per_slab, slabs, output }.run(cpu, pass)
        };
        // SAFETY: the heads divide, so every query of every head is in a tile.
        unsafe { Output::collect(pass.rows() * heads.queries * heads.dim, fill) }
    }
}

fn value_vectors(heads: Heads) -> usize {
    heads.dim.div_ceil(LANES)
}

fn cell_len(heads: Heads, per_word: usize) -> usize {
    PAGE_TOKENS * heads.dim.div_ceil(per_word) + PAGE_TOKENS / per_word * value_vectors(heads) * LANES
}

struct AttentionWork<'a> {
    heads: Heads,
    attention: Attention,
    qkv: &'a [f32],
    page_len: usize,
    pages_per_slab: usize,
    slabs: Vec<Shared<'a, u32>>,
    output: Output<'a>,
}

#[derive(Default)]
struct Scratch {
    scores: Vec<[f32; LANES]>,
    /// For each row of a tile: its inputs in the pool's format.
    words: [Vec<[u32; LANES]>; MOST_ROWS],
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Evaluates `$body` with this thread's scratch, and the pool's SIMD and format.
macro_rules! in_format {
    ($cpu:expr, |$simd:ident, $format:ident, $scratch:ident| $body:expr) => {
        SCRATCH.with_borrow_mut(|$scratch| match ($cpu.extension, F32) {
            #[cfg(target_arch = "x86_64")]
            (super::Extension::Bf16Dot($format), _) => $format.enable(
                #[inline(always)]
                || {
                    let $simd = $format.0;
                    $body
                },
            ),
            (_, $format) => dispatch!($cpu.level, $simd => $body),
        })
    };
}

impl AttentionWork<'_> {
    fn run(&self, cpu: Cpu, pass: &Pass) {
        parallel_for(pass.sequences().len() * self.heads.keys, |index| {
            let (first_row, sequence) = &pass.sequences()[index / self.heads.keys];
            let head =
                KeyHead { work: self, sequence, first_row: *first_row, index: index % self.heads.keys };
            in_format!(cpu, |simd, format, scratch| head.store(simd, format, scratch));
            let attend =
                |tile| in_format!(cpu, |simd, format, scratch| head.attend(simd, format, tile, scratch));
            match head.queries().div_ceil(MOST_ROWS) {
                1 => attend(0),
                tiles => parallel_for(tiles, attend),
            }
        });
    }
}

/// One key head of one sequence. Its queries are those of its group of query heads, token by token.
struct KeyHead<'a> {
    work: &'a AttentionWork<'a>,
    sequence: &'a Sequence,
    first_row: usize,
    index: usize,
}

type KvPanel<W> = [[W; LANES]];

impl KeyHead<'_> {
    fn group(&self) -> usize {
        self.work.heads.queries / self.work.heads.keys
    }

    fn queries(&self) -> usize {
        self.sequence.new * self.group()
    }

    /// The slab that has this head's cell in the sequence's `page`th page, and the cell's start and length.
    #[inline(always)]
    fn locate(&self, page: usize, per_word: usize) -> (&Shared<'_, u32>, usize, usize) {
        let AttentionWork { heads, attention, page_len, pages_per_slab, ref slabs, .. } = *self.work;
        let id = self.sequence.pages[page] as usize;
        let len = cell_len(heads, per_word);
        (
            &slabs[id / pages_per_slab],
            id % pages_per_slab * page_len + (attention.layer * heads.keys + self.index) * len,
            len,
        )
    }

    /// The keys and the values in the sequence's `page`th page.
    #[inline(always)]
    fn cell<S: Simd, F: WordFormat<S>>(&self, page: usize) -> (&KvPanel<F::Weight>, &KvPanel<F::Weight>) {
        let (slab, start, len) = self.locate(page, F::PER_WORD);
        // SAFETY: `Pass` lets no other sequence write to our pages, and our own `store` has finished.
        let cell = cast_slice(unsafe { slab.view(start, len) });
        cell.as_chunks().0.split_at(self.work.heads.dim.div_ceil(F::PER_WORD) * PAGE_VECTORS)
    }

    #[inline(always)]
    fn store<S: Simd, F: WordFormat<S>>(
        &self,
        _: S,
        format: F,
        Scratch { words: [keys, values, ..], .. }: &mut Scratch,
    ) {
        let heads = self.work.heads;
        for token in 0..self.sequence.new {
            let row = &self.work.qkv[(self.first_row + token) * heads.qkv_width()..];
            let [key, value] = [0, heads.keys]
                .map(|skip| &row[(heads.queries + skip + self.index) * heads.dim..][..heads.dim]);
            let key: &[u32] = cast_slice(format.words(key, keys));
            let value = format.words(value, values);
            let position = self.sequence.past + token;
            let (slab, start, len) = self.locate(position / PAGE_TOKENS, F::PER_WORD);
            let slot = position % PAGE_TOKENS;
            // SAFETY: `Pass` makes this page ours alone, and each head has its own cell in it.
            let (keys, values) = unsafe { slab.part(start, len) }.split_at_mut(key.len() * PAGE_TOKENS);
            for (tokens, &word) in keys.as_chunks_mut::<PAGE_TOKENS>().0.iter_mut().zip(key) {
                tokens[slot] = word;
            }
            let values = &mut values[slot / F::PER_WORD * value_vectors(heads) * LANES..][..heads.dim];
            match (F::PER_WORD, slot % 2) {
                (1, _) => values.copy_from_slice(cast_slice(value)),
                // The next token's half is cleared, as a query reads it with a weight of zero.
                (_, 0) => {
                    for (word, &half) in values.iter_mut().zip(cast_slice::<_, u16>(value)) {
                        *word = half.into();
                    }
                }
                _ => {
                    for (word, &half) in values.iter_mut().zip(cast_slice::<_, u16>(value)) {
                        *word = *word & 0xffff | u32::from(half) << 16;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn attend<S: Simd, F: WordFormat<S>>(&self, simd: S, format: F, tile: usize, scratch: &mut Scratch) {
        let queries = tile::rows_of(tile, self.queries().div_ceil(MOST_ROWS), self.queries());
        match S::f32s::LEN {
            LANES => {
                with_rows!(queries.len(), R => self.attend_tile::<S, F, R, 2, 4>(simd, format, queries.start, scratch))
            }
            _ => {
                with_rows!(queries.len(), R => self.attend_tile::<S, F, R, 1, 1>(simd, format, queries.start, scratch))
            }
        }
    }

    /// `R` queries from `first` on, with tiles `K` vectors wide for keys and `V` for values.
    #[inline(always)]
    fn attend_tile<S: Simd, F: WordFormat<S>, const R: usize, const K: usize, const V: usize>(
        &self,
        simd: S,
        format: F,
        first: usize,
        Scratch { scores, words }: &mut Scratch,
    ) {
        let heads = self.work.heads;
        // For each query: its row of the pass, its head, and its position.
        let places: [_; R] = std::array::from_fn(|r| {
            let (token, member) = ((first + r) / self.group(), (first + r) % self.group());
            (self.first_row + token, self.index * self.group() + member, self.sequence.past + token)
        });
        let queries = places
            .map(|(row, head, _)| &self.work.qkv[row * heads.qkv_width() + head * heads.dim..][..heads.dim]);
        let queries = in_words(format, queries, words);

        // Pages before the window would only add zeros, so skipping them changes no bit.
        let first_page = self.work.attention.seen(places[0].2).start / PAGE_TOKENS;
        let len = places[R - 1].2 + 1 - first_page * PAGE_TOKENS;
        let stride = len.div_ceil(PAGE_TOKENS) * PAGE_VECTORS;
        scores.resize(scores.len().max(R * stride), [0.0; LANES]);

        for vector in (0..stride).step_by(K) {
            let (keys, values) = self.cell::<S, F>(first_page + vector / PAGE_VECTORS);
            let prefetch =
                Prefetch { start: values.as_ptr().cast(), step: size_of_val(values) / queries[0].len() };
            let mut sums = [[f32x16::splat(simd, 0.0); K]; R];
            tile::accumulate(
                format,
                &mut sums,
                queries,
                &keys[vector % PAGE_VECTORS..],
                PAGE_VECTORS,
                Some(prefetch),
            );
            for (r, sums) in sums.iter().enumerate() {
                for k in 0..K {
                    sums[k].store_array(&mut scores[r * stride + vector + k]);
                }
            }
        }

        let mut scales = [0.0; R];
        for (r, row) in scores.chunks_mut(stride).take(R).enumerate() {
            let seen = self.work.attention.seen(places[r].2 - first_page * PAGE_TOKENS);
            scales[r] = softmax(simd, row, seen, self.work.attention.scale).recip();
        }

        let weights =
            in_words(format, std::array::from_fn(|r| &scores[r * stride..].as_flattened()[..len]), words);
        let outputs = places.map(|(row, head, _)| (row * heads.queries + head) * heads.dim);
        let wide = value_vectors(heads) / V * V;
        for vector in (0..wide).step_by(V) {
            self.mix_values::<S, F, R, V>((simd, format), first_page, weights, scales, outputs, vector);
        }
        for vector in wide..value_vectors(heads) {
            self.mix_values::<S, F, R, 1>((simd, format), first_page, weights, scales, outputs, vector);
        }
    }

    /// Writes `V` vectors of each query's output, from `vector` on.
    #[inline(always)]
    fn mix_values<S: Simd, F: WordFormat<S>, const R: usize, const V: usize>(
        &self,
        (simd, format): (S, F),
        first_page: usize,
        weights: [&[F::Input]; R],
        scales: [f32; R],
        outputs: [usize; R],
        vector: usize,
    ) {
        let heads = self.work.heads;
        let len = weights[0].len();
        let page_steps = PAGE_TOKENS / F::PER_WORD;
        let mut sums = [[f32x16::splat(simd, 0.0); V]; R];
        for start in (0..len).step_by(page_steps) {
            let (_, values) = self.cell::<S, F>(first_page + start / page_steps);
            // The next head's keys lie just after these values.
            let prefetch =
                Prefetch { start: values.as_ptr_range().end.cast(), step: size_of_val(values) / page_steps };
            let weights = weights.map(|row| &row[start..len.min(start + page_steps)]);
            tile::accumulate(
                format,
                &mut sums,
                weights,
                &values[vector..],
                value_vectors(heads),
                Some(prefetch),
            );
        }
        let columns = (heads.dim - vector * LANES).min(V * LANES);
        for r in 0..R {
            for sum in &mut sums[r] {
                *sum *= scales[r];
            }
            // SAFETY: only this tile has this query.
            unsafe { self.work.output.write(outputs[r] + vector * LANES, columns, sums[r]) };
        }
    }
}

#[inline(always)]
fn in_words<'a, S: Simd, F: WordFormat<S>, const R: usize>(
    format: F,
    rows: [&'a [f32]; R],
    buffers: &'a mut [Vec<[u32; LANES]>],
) -> [&'a [F::Input]; R] {
    let mut words = [&[][..]; R];
    for ((words, row), buffer) in words.iter_mut().zip(rows).zip(buffers) {
        *words = format.words(row, buffer);
    }
    words
}

/// Turns the `seen` scores into weights and zeroes the rest. Returns the weights' sum.
#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &mut [[f32; LANES]], seen: Range<usize>, scale: f32) -> f32 {
    // Weights this small change no sum, and as subnormal products they would be slow.
    const NEGLIGIBLE: f32 = -60.0;
    scores.as_flattened_mut()[..seen.start].fill(f32::NEG_INFINITY);
    scores.as_flattened_mut()[seen.end..].fill(f32::NEG_INFINITY);
    let mut max = f32x16::splat(simd, f32::NEG_INFINITY);
    for vector in scores.iter() {
        max = max.max(f32x16::load_array_ref(simd, vector));
    }
    let max = max.reduce_max();
    let mut sum = f32x16::splat(simd, 0.0);
    for vector in scores {
        let x = (f32x16::load_array_ref(simd, vector) - max) * scale;
        let weights = x.simd_lt(NEGLIGIBLE).select(f32x16::splat(simd, 0.0), exp(x));
        sum += weights;
        weights.store_array(vector);
    }
    sum.reduce_sum()
}
