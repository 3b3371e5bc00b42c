//! The KV pool on the device, and attention straight over its pages.

use std::io;

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{Gpu, array, dims};
use crate::{Attention, Heads, PAGE_TOKENS, PageId, Pass};

/// A page holds a cell for each key head. A cell holds its keys as `[dim][token]` and then its values
/// as `[token][dim]`, so that neighbouring units read neighbouring memory in both halves of attention.
pub struct Pool<R: CubeRuntime> {
    heads: Heads,
    /// For each layer: a row for each page.
    layers: Vec<CubeTensor<R>>,
    most_pages: usize,
    /// For each row of this pass: its position, and where in this table its text's pages are listed.
    table: CubeTensor<R>,
}

impl<R: CubeRuntime> Pool<R> {
    pub(super) fn new(gpu: &Gpu<R>, layers: usize, heads: Heads, dtype: DType) -> Self {
        let page_len = 2 * PAGE_TOKENS * heads.keys * heads.dim;
        // The other half is for a pass's rows and logits, and for the pool's growth.
        let layer_bytes = gpu.free().map_or(usize::MAX, |free| free / 2 / layers).min(gpu.largest_buffer());
        Self {
            heads,
            layers: (0..layers).map(|_| gpu.empty([1, page_len], dtype)).collect(),
            most_pages: layer_bytes / (page_len * dtype.size()),
            table: gpu.upload(&[0]),
        }
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.layers.len() * dims(&self.layers[0])[1] * self.layers[0].dtype.size()
    }

    pub(super) fn most_bytes(&self) -> usize {
        self.most_pages * self.page_bytes()
    }

    pub(super) fn prepare(&mut self, gpu: &Gpu<R>, pass: &Pass) -> io::Result<()> {
        for layer in self.layers.iter_mut().filter(|layer| dims(layer)[0] < pass.pages_needed()) {
            let [pages, page_len] = dims(layer);
            let grown = pass.pages_needed().max((2 * pages).min(self.most_pages));
            gpu.check_room(grown * page_len * layer.dtype.size())?;
            let larger = gpu.empty([grown, page_len], layer.dtype);
            let (count, dim) = gpu.spread(pages * page_len);
            copy_all::launch(&gpu.client, count, dim, array(layer), array(&larger), layer.dtype.into());
            *layer = larger;
        }
        let (mut table, mut pages) = (Vec::new(), Vec::new());
        for (_, sequence) in pass.sequences() {
            let listed_at = 2 * pass.rows() + pages.len();
            table.extend((sequence.past..).take(sequence.new).flat_map(|at| [at as u32, listed_at as u32]));
            pages.extend(&sequence.pages);
        }
        self.table = gpu.upload(&[table, pages].concat());
        Ok(())
    }

    pub(super) fn copy_page(&mut self, gpu: &Gpu<R>, from: PageId, to: PageId) {
        for layer in &self.layers {
            let len = dims(layer)[1];
            let (count, dim) = gpu.spread(len);
            let [from, to] = [from, to].map(|page| page as usize * len);
            copy_within::launch(&gpu.client, count, dim, array(layer), from, to, len, layer.dtype.into());
        }
    }

    pub(super) fn attend(&mut self, gpu: &Gpu<R>, qkv: CubeTensor<R>, attention: Attention) -> CubeTensor<R> {
        let heads = self.heads;
        let rows = dims(&qkv)[0];
        let layer = &self.layers[attention.layer];
        let inputs = || [&qkv, &self.table, layer].map(array);

        let (count, dim) = gpu.spread(rows * heads.keys * heads.dim);
        let [x, table, pool] = inputs();
        store::launch(&gpu.client, count, dim, x, table, pool, rows, heads, layer.dtype.into());

        let output = gpu.empty([rows, heads.queries * heads.dim], DType::F32);
        let (count, dim) =
            (CubeCount::new_2d(rows as u32, heads.queries as u32), CubeDim::new_1d(heads.dim as u32));
        let [x, table, pool] = inputs();
        let window = attention.window.min(i32::MAX as usize);
        attend::launch(
            &gpu.client,
            count,
            dim,
            x,
            table,
            pool,
            array(&output),
            attention.scale,
            window,
            heads,
            layer.dtype.into(),
        );
        output
    }
}

#[cube(launch)]
fn copy_all<E: Float>(from: &Array<E>, to: &mut Array<E>, #[define(E)] _dtype: StorageType) {
    if ABSOLUTE_POS < from.len() {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}

#[cube(launch)]
fn copy_within<E: Float>(
    pool: &mut Array<E>,
    from: usize,
    to: usize,
    len: usize,
    #[define(E)] _dtype: StorageType,
) {
    if ABSOLUTE_POS < len {
        pool[to + ABSOLUTE_POS] = pool[from + ABSOLUTE_POS];
    }
}

/// Where the cell begins that holds one key head of a row's text at `position`.
#[cube]
fn cell(table: &Array<u32>, row: usize, position: usize, head: usize, #[comptime] heads: Heads) -> usize {
    let page = table[table[2 * row + 1] as usize + position / PAGE_TOKENS] as usize;
    (page * heads.keys + head) * comptime!(2 * PAGE_TOKENS * heads.dim)
}

#[cube(launch)]
fn store<E: Float>(
    qkv: &Array<f32>,
    table: &Array<u32>,
    pool: &mut Array<E>,
    rows: usize,
    #[comptime] heads: Heads,
    #[define(E)] _dtype: StorageType,
) {
    let width = comptime!(heads.keys * heads.dim);
    let (row, column) = (ABSOLUTE_POS / width, ABSOLUTE_POS % width);
    if row < rows {
        let (position, part) = (table[2 * row] as usize, column % heads.dim);
        let (start, slot) = (cell(table, row, position, column / heads.dim, heads), position % PAGE_TOKENS);
        let key = row * comptime!(heads.qkv_width()) + comptime!(heads.queries * heads.dim) + column;
        pool[start + part * PAGE_TOKENS + slot] = E::cast_from(qkv[key]);
        pool[start + (PAGE_TOKENS + slot) * heads.dim + part] = E::cast_from(qkv[key + width]);
    }
}

/// A cube for each query, and a unit for each part of a head. Positions are taken a stretch at a time:
/// each unit scores one, and then mixes its own part of them all into a running softmax.
#[cube(launch)]
fn attend<E: Float>(
    qkv: &Array<f32>,
    table: &Array<u32>,
    pool: &Array<E>,
    out: &mut Array<f32>,
    scale: f32,
    window: usize,
    #[comptime] heads: Heads,
    #[define(E)] _dtype: StorageType,
) {
    let (row, head, unit) = (CUBE_POS_X as usize, CUBE_POS_Y as usize, UNIT_POS as usize);
    let mut query = SharedMemory::<f32>::new(heads.dim);
    let mut scores = SharedMemory::<f32>::new(heads.dim);
    let mut weights = SharedMemory::<f32>::new(heads.dim);
    let mut values = SharedMemory::<usize>::new(heads.dim);
    query[unit] = qkv[row * comptime!(heads.qkv_width()) + head * heads.dim + unit];

    let end = table[2 * row] as usize + 1;
    let mut greatest = f32::new(-3.0e38);
    let mut sum = 0.0f32;
    let mut mixed = 0.0f32;
    for first in range_stepped(end - usize::min(end, window), end, heads.dim) {
        let count = usize::min(end - first, heads.dim);
        sync_cube();
        if unit < count {
            let start = cell(table, row, first + unit, head / comptime!(heads.queries / heads.keys), heads);
            let slot = (first + unit) % PAGE_TOKENS;
            let mut score = 0.0f32;
            for part in 0..heads.dim {
                score += query[part] * f32::cast_from(pool[start + part * PAGE_TOKENS + slot]);
            }
            scores[unit] = score * scale;
            values[unit] = start + (PAGE_TOKENS + slot) * heads.dim;
        }
        sync_cube();
        let before = greatest;
        for other in 0..count {
            greatest = f32::max(greatest, scores[other]);
        }
        weights[unit] = f32::exp(scores[usize::min(unit, count - 1)] - greatest);
        sync_cube();
        let fade = f32::exp(f32::max(before - greatest, -87.0));
        sum *= fade;
        mixed *= fade;
        for other in 0..count {
            sum += weights[other];
            mixed += weights[other] * f32::cast_from(pool[values[other] + unit]);
        }
    }
    out[(row * heads.queries + head) * heads.dim + unit] = mixed / sum;
}
