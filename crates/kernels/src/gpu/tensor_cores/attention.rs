//! Attention on tensor cores, straight over the pool's pages.

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{CHUNK, Pair, QUAD_LANES, QUADS, RUN, Run, add_chunk, zero_sums};
use crate::gpu::attention::{Softmaxes, UNSEEN, weight};
use crate::gpu::pool::{Pool, cell, first_seen, position};
use crate::gpu::{Gpu, LANES, PLANES, UNITS, array, dims};
use crate::{Attention, Heads, PAGE_TOKENS, Pass};

const TILE_QUERIES: usize = 2 * QUADS;
const _: () = assert!(PAGE_TOKENS == CHUNK, "a page's weights are multiplied as one chunk");

/// The first and the last query of each tile. A key head's queries are numbered row by row, and those
/// of one tile belong to one text, so that they share its keys and values.
pub fn query_tiles(pass: &Pass, heads: Heads) -> Vec<[u32; 2]> {
    let group = heads.queries / heads.keys;
    let mut tiles = Vec::new();
    for (first_row, sequence) in pass.sequences() {
        let (start, end) = (first_row * group, (first_row + sequence.new) * group);
        for first in (start..end).step_by(TILE_QUERIES) {
            tiles.push([first as u32, end.min(first + TILE_QUERIES) as u32 - 1]);
        }
    }
    tiles
}

pub fn attend<R: CubeRuntime>(
    gpu: &Gpu<R>,
    qkv: &CubeTensor<R>,
    pool: &Pool<R>,
    attention: Attention,
    output: &CubeTensor<R>,
) {
    attend_on_tensor_cores::launch(
        &gpu.client,
        CubeCount::new_2d(dims(&pool.query_tiles)[1] as u32 / 2, pool.heads.keys as u32),
        CubeDim::new_1d(UNITS as u32),
        array(qkv),
        array(&pool.table),
        array(&pool.query_tiles),
        array(&pool.layers[attention.layer]),
        array(output),
        attention.scale,
        attention.window,
        pool.heads,
        pool.dtype().into(),
    );
}

/// A cube for each tile and key head. Each plane keeps a running softmax over every `PLANES`th page of
/// the text, and which pages those are does not depend on the tile.
#[cube(launch)]
fn attend_on_tensor_cores<E: Float>(
    qkv: &Array<Run<f32>>,
    table: &Array<u32>,
    tiles: &Array<u32>,
    pool: &Array<Run<E>>,
    out: &mut Array<f32>,
    scale: f32,
    window: usize,
    #[comptime] heads: Heads,
    #[define(E)] _dtype: StorageType,
) {
    let (tile, key_head, unit) = (CUBE_POS_X as usize, CUBE_POS_Y as usize, UNIT_POS as usize);
    let (plane, quad, place) = (unit / LANES, unit % LANES / QUAD_LANES, unit % QUAD_LANES);
    let group = comptime!(heads.queries / heads.keys);
    let chunks = comptime!(heads.dim / CHUNK);
    let blocks = comptime!(heads.dim / QUADS);
    let (first_query, last_query) = (tiles[2 * tile] as usize, tiles[2 * tile + 1] as usize);

    // A lane serves two of the tile's queries.
    let mut queries = Array::<Run<E>>::new(comptime!(2 * chunks));
    let mut positions = Array::<usize>::new(2usize);
    let mut greatest = Array::<f32>::new(2usize);
    let mut sums = Array::<f32>::new(2usize);
    #[unroll]
    for line in 0..2usize {
        let query = usize::min(first_query + line * QUADS + quad, last_query);
        let head = key_head * group + query % group;
        let start = (query / group * comptime!(heads.qkv_width()) + head * heads.dim) / RUN;
        #[unroll]
        for chunk in 0..chunks {
            queries[2 * chunk + line] = Run::<E>::cast_from(qkv[start + chunk * QUAD_LANES + place]);
        }
        positions[line] = position(table, query / group);
        greatest[line] = UNSEEN;
        sums[line] = 0.0;
    }

    let row = last_query / group;
    let last = position(table, row);
    let first_page = first_seen(position(table, first_query / group), window) / PAGE_TOKENS;
    let own_first_page = first_page + (plane + PLANES - first_page % PLANES) % PLANES;
    let mut mixed = zero_sums(blocks);
    for page in range_stepped(own_first_page, last / PAGE_TOKENS + 1, PLANES) {
        let keys = cell(table, row, page, key_head, heads) / RUN;
        let own_start = page * PAGE_TOKENS + place * RUN;
        let scores = score_page::<E>(&queries, pool, keys, heads.dim);

        let mut weights = Array::<Run<E>>::new(2usize);
        #[unroll]
        for line in 0..2usize {
            let (first, last) = (first_seen(positions[line], window), positions[line]);
            let mut seen = Run::<f32>::empty();
            let mut top = greatest[line];
            #[unroll]
            for slot in 0..RUN {
                let is_seen = own_start + slot >= first && own_start + slot <= last;
                seen[slot] = select(is_seen, scores[slot / 2 * 2 + line][slot % 2] * scale, UNSEEN);
                top = f32::max(top, seen[slot]);
            }
            top = f32::max(top, plane_shuffle_xor(top, 1));
            top = f32::max(top, plane_shuffle_xor(top, 2));

            let fade = weight(greatest[line], top);
            greatest[line] = top;
            let mut sum = 0.0f32;
            #[unroll]
            for slot in 0..RUN {
                seen[slot] = weight(seen[slot], top);
                sum += seen[slot];
            }
            sums[line] = fma(sums[line], fade, sum);
            weights[line] = Run::<E>::cast_from(seen);
            #[unroll]
            for block in 0..blocks {
                mixed[2 * block + line] *= Pair::<f32>::new(fade);
            }
        }

        let values = keys + comptime!(PAGE_TOKENS * heads.dim / RUN) + unit % LANES;
        #[unroll]
        for block in 0..blocks {
            let mut run = pool[values + block * LANES];
            // A slot past the text's end may hold anything, NaN included.
            #[unroll]
            for slot in 0..RUN {
                run[slot] = select(own_start + slot <= last, run[slot], E::new(0.0f32));
            }
            add_chunk::<E>(weights[0], weights[1], run, &mut mixed, block);
        }
    }

    let mut softmaxes = Softmaxes::new(TILE_QUERIES);
    #[unroll]
    for line in 0..2usize {
        let mut sum = sums[line];
        sum += plane_shuffle_xor(sum, 1);
        sum += plane_shuffle_xor(sum, 2);
        softmaxes.set(line * QUADS + quad, plane, greatest[line], sum);
    }
    sync_cube();

    // Half of the queries at a time, so that the widest heads fit in shared memory.
    let row_len = comptime!(heads.dim + 8);
    let mut shares = SharedMemory::<f32>::new(comptime!(PLANES * QUADS * row_len));
    #[unroll]
    for line in 0..2usize {
        let share = softmaxes.share(line * QUADS + quad, plane);
        #[unroll]
        for block in 0..blocks {
            let start = (plane * QUADS + quad) * row_len + block * QUADS + 2 * place;
            shares[start] = mixed[2 * block + line][0] * share;
            shares[start + 1] = mixed[2 * block + line][1] * share;
        }
        sync_cube();
        // Now each plane adds up one query.
        let query = first_query + line * QUADS + plane;
        if query <= last_query {
            let start = (query / group * heads.queries + key_head * group + query % group) * heads.dim;
            for column in range_stepped(unit % LANES, heads.dim, LANES) {
                let mut total = 0.0f32;
                #[unroll]
                for other in 0..PLANES {
                    total += shares[(other * QUADS + plane) * row_len + column];
                }
                out[start + column] = total;
            }
        }
        sync_cube();
    }
}

/// The products of the queries with the keys of a page. The keys are dealt out so that each lane gets
/// the scores of a run of neighbouring slots, which is how the product with the values needs them.
#[cube]
fn score_page<E: Float>(
    queries: &Array<Run<E>>,
    pool: &Array<Run<E>>,
    keys: usize,
    #[comptime] dim: usize,
) -> Array<Pair<f32>> {
    let (quad, place) = (UNIT_POS as usize % LANES / QUAD_LANES, UNIT_POS as usize % QUAD_LANES);
    let mut scores = zero_sums(comptime!(PAGE_TOKENS / QUADS));
    #[unroll]
    for block in 0..comptime!(PAGE_TOKENS / QUADS) {
        let slot = quad / 2 * RUN + 2 * block + quad % 2;
        #[unroll]
        for chunk in 0..comptime!(dim / CHUNK) {
            let key = pool[keys + slot * comptime!(dim / RUN) + chunk * QUAD_LANES + place];
            add_chunk::<E>(queries[2 * chunk], queries[2 * chunk + 1], key, &mut scores, block);
        }
    }
    scores
}
