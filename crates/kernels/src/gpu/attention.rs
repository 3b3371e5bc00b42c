//! Attention straight over the pool's pages, in f32, for any device and any size of head.

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::linear::add_products;
use super::pool::{Pool, cell, first_seen, position};
use super::{Gpu, LANES, PLANES, UNITS, array, dims, vector_size};
use crate::{Attention, Heads, PAGE_TOKENS};

/// The score of a position that is not seen. A shader may take it that there are no infinities.
pub const UNSEEN: f32 = -1.0e38;

pub fn attend<R: CubeRuntime>(
    gpu: &Gpu<R>,
    qkv: &CubeTensor<R>,
    pool: &Pool<R>,
    attention: Attention,
    output: &CubeTensor<R>,
) {
    let heads = pool.heads;
    attend_in_f32::launch(
        &gpu.client,
        CubeCount::new_2d(dims(qkv)[0] as u32, heads.queries as u32),
        CubeDim::new_1d(UNITS as u32),
        vector_size(heads.dim),
        array(qkv),
        array(&pool.table),
        array(&pool.layers[attention.layer]),
        array(output),
        attention.scale,
        attention.window,
        heads,
        pool.dtype().into(),
    );
}

/// A score's weight in a softmax, before the division by their sum.
#[cube]
pub fn weight(score: f32, greatest: f32) -> f32 {
    select(score == UNSEEN, 0.0, f32::exp(f32::max(score - greatest, -87.0)))
}

/// A cube for each query, which reads a page for each of its planes at a time. Each unit scores one position,
/// and then mixes its parts of its page's values into a running softmax.
#[cube(launch)]
fn attend_in_f32<E: Float, N: Size>(
    qkv: &Array<Vector<f32, N>>,
    table: &Array<u32>,
    pool: &Array<Vector<E, N>>,
    out: &mut Array<f32>,
    scale: f32,
    window: usize,
    #[comptime] heads: Heads,
    #[define(E)] _dtype: StorageType,
) {
    let (row, head, unit) = (CUBE_POS_X as usize, CUBE_POS_Y as usize, UNIT_POS as usize);
    let (plane, lane, size) = (unit / LANES, unit % LANES, pool.vector_size());
    let parts = comptime!(heads.dim.div_ceil(LANES));
    let query = (row * comptime!(heads.qkv_width()) + head * heads.dim) / size;
    let last = position(table, row);
    let first = first_seen(last, window);

    let mut scores = SharedMemory::<f32>::new(UNITS);
    let mut weights = SharedMemory::<f32>::new(UNITS);
    let mut greatest = f32::new(UNSEEN);
    let mut sum = 0.0f32;
    let mut mixed = Array::<f32>::new(parts);
    #[unroll]
    for part in 0..parts {
        mixed[part] = 0.0;
    }
    for first_page in range_stepped(first / PAGE_TOKENS, last / PAGE_TOKENS + 1, PLANES) {
        let page_start = (first_page + plane) * PAGE_TOKENS;
        let key_head = head / comptime!(heads.queries / heads.keys);
        let start = cell(table, row, usize::min(page_start, last) / PAGE_TOKENS, key_head, heads);

        let mut score = f32::new(UNSEEN);
        if page_start + lane >= first && page_start + lane <= last {
            let key = (start + lane * heads.dim) / size;
            let mut product = 0.0f32;
            #[unroll]
            for step in 0..comptime!(heads.dim / size) {
                product = add_products::<N>(product, qkv[query + step], Vector::cast_from(pool[key + step]));
            }
            score = product * scale;
        }
        scores[unit] = score;
        sync_cube();

        let before = greatest;
        #[unroll]
        for slot in 0..PAGE_TOKENS {
            greatest = f32::max(greatest, scores[plane * LANES + slot]);
        }
        weights[unit] = weight(score, greatest);
        sync_cube();

        if page_start <= last {
            let fade = weight(before, greatest);
            sum *= fade;
            #[unroll]
            for slot in 0..PAGE_TOKENS {
                sum += weights[plane * LANES + slot];
            }
            #[unroll]
            for part in 0..parts {
                let column = usize::min(part * LANES + lane, comptime!(heads.dim - 1));
                let values = (start + (heads.dim + column) * PAGE_TOKENS) / size;
                let mut total = mixed[part] * fade;
                #[unroll]
                for step in 0..comptime!(PAGE_TOKENS / size) {
                    let some_values = Vector::<f32, N>::cast_from(pool[values + step]);
                    #[unroll]
                    for index in 0..size {
                        let slot = step * size + index;
                        // A slot past the text's end may hold anything, NaN included.
                        let value = select(page_start + slot <= last, some_values[index], 0.0);
                        total = fma(weights[plane * LANES + slot], value, total);
                    }
                }
                mixed[part] = total;
            }
        }
    }

    let mut softmaxes = Softmaxes::new(1usize);
    softmaxes.set(0, plane, greatest, sum);
    sync_cube();
    let share = softmaxes.share(0, plane);
    let mut shares = SharedMemory::<f32>::new(comptime!(parts * UNITS));
    #[unroll]
    for part in 0..parts {
        shares[(plane * parts + part) * LANES + lane] = mixed[part] * share;
    }
    sync_cube();
    for column in range_stepped(unit, heads.dim, UNITS) {
        let mut total = 0.0f32;
        #[unroll]
        for other in 0..PLANES {
            total += shares[other * parts * LANES + column];
        }
        out[(row * heads.queries + head) * heads.dim + column] = total;
    }
}

/// Each plane's softmax over its own pages, for each query of a cube.
#[derive(CubeType)]
pub struct Softmaxes {
    greatest: SharedMemory<f32>,
    sums: SharedMemory<f32>,
}

#[cube]
impl Softmaxes {
    pub fn new(#[comptime] queries: usize) -> Self {
        let len = comptime!(queries * PLANES);
        Softmaxes { greatest: SharedMemory::new(len), sums: SharedMemory::new(len) }
    }

    pub fn set(&mut self, query: usize, plane: usize, greatest: f32, sum: f32) {
        self.greatest[query * PLANES + plane] = greatest;
        self.sums[query * PLANES + plane] = sum;
    }

    /// What to multiply a plane's mix of values by, so that all the planes' add up to the query's output.
    pub fn share(&self, query: usize, plane: usize) -> f32 {
        let start = query * PLANES;
        let mut greatest = f32::new(UNSEEN);
        #[unroll]
        for other in 0..PLANES {
            greatest = f32::max(greatest, self.greatest[start + other]);
        }
        let mut sum = 0.0f32;
        #[unroll]
        for other in 0..PLANES {
            sum = fma(self.sums[start + other], weight(self.greatest[start + other], greatest), sum);
        }
        weight(self.greatest[start + plane], greatest) / sum
    }
}
