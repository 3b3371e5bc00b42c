//! 8-bit weights times 16-bit inputs, summed as integers.
//!
//! Both are scaled in blocks of inputs, so a row never depends on its batch. The inputs keep 16 bits because
//! language models have a few activations that are thousands of times their neighbours. On AVX2 that costs
//! nothing, as its byte products need a second multiplication to reach 32 bits.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch, f32x16, i8x32, i16x16, i16x32, i32x16, prelude::*, u32x16};
use rayon::prelude::*;

use super::linear::{Factor, Tile};
use super::rowwise::{LEAST_SHARE, load};
use super::tile::{self, LANES, Product, Sum};
use crate::Stored;

/// The inputs that share a scale.
const BLOCK: usize = 64;
/// A step takes two neighbouring inputs.
const BLOCK_STEPS: usize = BLOCK / 2;
/// A block of zeros is scaled as if it held this, so that the product of two scales is still a normal number.
const LEAST_SIZE: f32 = 1e-15;

/// What a panel of `width` outputs holds for a block: a pair of weights for each step and output, and then
/// a scale for each output.
fn block_bytes(width: usize) -> usize {
    width * (BLOCK + size_of::<f32>())
}

pub fn panel_bytes(width: usize, inputs: usize) -> usize {
    inputs.div_ceil(BLOCK) * block_bytes(width)
}

/// Rounds the first block of `values` to whole numbers from `-most` to `most`, and gives their scale.
#[inline(always)]
fn round<S: Simd>(simd: S, values: &[f32], most: i16) -> ([i16; BLOCK], f32) {
    let mut vectors = [f32x16::splat(simd, 0.0); BLOCK / LANES];
    // Compared by their bits, so that a NaN reaches the scale.
    let mut sizes = u32x16::splat(simd, 0);
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, values, values.len().min(index * LANES), 0.0);
        sizes = sizes.max(vector.abs().to_bits());
    }
    let scale = f32::from_bits(sizes.reduce_max().max(LEAST_SIZE.to_bits())) / f32::from(most);
    let mut rounded = [0; BLOCK];
    for (whole, vector) in rounded.as_chunks_mut::<LANES>().0.iter_mut().zip(vectors) {
        let (low, high) = (vector * scale.recip()).round_ties_even().to_int::<i32x16<S>>().split();
        low.saturating_narrow(high).store_array(whole);
    }
    (rounded, scale)
}

/// Writes the weights of `columns`, each a part and one of its outputs, to a panel of `width`.
pub fn pack(level: Level, panel: &mut [u8], width: usize, columns: &[(&Stored, usize)]) {
    let mut buffer = [0.0; BLOCK];
    dispatch!(level, simd => for (index, block) in panel.chunks_mut(block_bytes(width)).enumerate() {
        let (pairs, scales) = block.split_at_mut(width * BLOCK);
        let (pairs, scales): (&mut [[i8; 2]], &mut [f32]) = (cast_slice_mut(pairs), cast_slice_mut(scales));
        for (column, &(part, output)) in columns.iter().enumerate() {
            let values = &mut buffer[..BLOCK.min(part.inputs - index * BLOCK)];
            part.read_into(values, output, index * BLOCK);
            let (rounded, scale) = round(simd, values, i8::MAX.into());
            scales[column] = scale;
            for (step, pair) in rounded.as_chunks::<2>().0.iter().enumerate() {
                pairs[step * width + column] = pair.map(|weight| weight as i8);
            }
        }
    })
}

/// One weight of a panel of `width`.
pub fn weight(panel: &[u8], width: usize, column: usize, input: usize) -> f32 {
    let (pairs, scales) = panel[input / BLOCK * block_bytes(width)..].split_at(width * BLOCK);
    let pair = cast_slice::<_, [i8; 2]>(pairs)[input % BLOCK / 2 * width + column];
    f32::from(pair[input % 2]) * cast_slice::<_, f32>(scales)[column]
}

/// One block of one row.
#[derive(Clone, Copy)]
struct Block {
    pairs: [[i16; 2]; BLOCK_STEPS],
    scale: f32,
}

/// Rows of inputs, as whole numbers.
pub struct RoundedRows {
    /// The first block of every row, then the second, and so on, so that a tile's lie side by side.
    blocks: Vec<Block>,
    rows: usize,
}

impl RoundedRows {
    pub fn new(level: Level, x: &[f32], width: usize) -> Self {
        let rows = x.len() / width;
        let blank = Block { pairs: [[0; 2]; BLOCK_STEPS], scale: 0.0 };
        let mut blocks = vec![blank; rows * width.div_ceil(BLOCK)];
        let columns = blocks.par_chunks_mut(rows).with_min_len(LEAST_SHARE.div_ceil(rows * BLOCK));
        columns.enumerate().for_each(|(index, blocks)| {
            dispatch!(level, simd => for (block, row) in blocks.iter_mut().zip(x.chunks(width)) {
                let (rounded, scale) = round(simd, &row[index * BLOCK..], i16::MAX);
                *block = Block { pairs: bytemuck::cast(rounded), scale };
            })
        });
        Self { blocks, rows }
    }
}

impl<S: Simd, P: Product<S, Input = [i16; 2], Weight = [i8; 2]>> Factor<S, P> for RoundedRows {
    #[inline(always)]
    fn times<const R: usize, const V: usize>(&self, simd: S, product: P, tile: Tile) -> [[f32x16<S>; V]; R] {
        let prefetch = tile.prefetch(block_bytes(V * LANES));
        let mut totals = [[f32x16::splat(simd, 0.0); V]; R];
        for (index, block) in tile.panel.chunks_exact(block_bytes(V * LANES)).enumerate() {
            prefetch.fetch_all(index);
            let rows: &[Block; R] =
                self.blocks[index * self.rows + tile.first_row..].first_chunk().expect("a tile has its rows");
            let (pairs, scales) = block.split_at(V * LANES * BLOCK);
            let scales: &[[f32; LANES]] = cast_slice(scales);
            let mut sums = [[P::Sum::zero(simd); V]; R];
            let inputs = rows.each_ref().map(|row| &row.pairs[..]);
            tile::accumulate(product, &mut sums, inputs, cast_slice(pairs), V, None);
            for r in 0..R {
                for v in 0..V {
                    let scale = f32x16::load_array_ref(simd, &scales[v]) * rows[r].scale;
                    totals[r][v] = sums[r][v].total(simd).mul_add(scale, totals[r][v]);
                }
            }
        }
        totals
    }
}

/// The products of both inputs of a step are added at once on x86, and one after the other on NEON. Integer
/// sums are exact, so they come to the same.
#[derive(Clone, Copy)]
pub struct Int8;

impl<S: Simd> Product<S> for Int8 {
    type Input = [i16; 2];
    type Weight = [i8; 2];
    type Sum = i32x16<S>;
    const TERMS: usize = if cfg!(target_arch = "aarch64") { 2 } else { 1 };

    #[inline(always)]
    fn add(self, sum: i32x16<S>, input: &[i16; 2], weights: &[[i8; 2]; LANES], term: usize) -> i32x16<S> {
        let simd = sum.simd;
        if <Self as Product<S>>::TERMS == 2 {
            let pairs = i16x16::load_array(simd, bytemuck::cast(*weights));
            let weights = if term == 0 { pairs << 8 >> 8 } else { pairs >> 8 };
            let (low, high) = weights.widening_mul(i16x16::splat(simd, input[term]));
            return sum + low.combine(high);
        }
        let (low, high) = i8x32::load_array_ref(simd, bytemuck::cast_ref(weights)).widen();
        let inputs: i16x32<S> = i32x16::splat(simd, bytemuck::cast(*input)).bitcast();
        sum + low.combine(high).pairwise_dot_product(inputs)
    }
}
