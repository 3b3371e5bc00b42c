//! The KV pool on the device, and the table by which a pass's rows find their pages.

use std::io;

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::DType;
use cubecl::prelude::*;

use super::{Gpu, array, dims, tensor_cores};
use crate::{Heads, PAGE_TOKENS, PageId, Pass};

/// Growing waits for the device, so the pool starts with room for a few texts.
const FIRST_PAGES: usize = 64;

/// A page holds a cell for each key head. A cell holds its keys as `[token][dim]` and then its values
/// as `[dim][token]`, so that both of attention's products sum along neighbouring memory.
pub struct Pool<R: CubeRuntime> {
    pub(super) heads: Heads,
    /// For each layer: a row for each page.
    pub(super) layers: Vec<CubeTensor<R>>,
    most_pages: usize,
    /// For each row of this pass: its position, and where in this table its text's pages are listed.
    pub(super) table: CubeTensor<R>,
    /// This pass's [`tensor_cores::query_tiles`].
    pub(super) query_tiles: CubeTensor<R>,
}

impl<R: CubeRuntime> Pool<R> {
    pub(super) fn new(gpu: &Gpu<R>, layers: usize, heads: Heads, dtype: DType) -> Self {
        let page_len = 2 * PAGE_TOKENS * heads.keys * heads.dim;
        // The other half is for a pass's rows and logits, and for a second model.
        let layer_bytes =
            gpu.free_memory().map_or(usize::MAX, |free| free / 2 / layers).min(gpu.largest_buffer());
        Self {
            heads,
            layers: (0..layers).map(|_| gpu.empty([1, page_len], dtype)).collect(),
            most_pages: layer_bytes / (page_len * dtype.size()),
            table: gpu.upload(&[0]),
            query_tiles: gpu.upload(&[0]),
        }
    }

    pub(super) fn dtype(&self) -> DType {
        self.layers[0].dtype
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.layers.len() * dims(&self.layers[0])[1] * self.dtype().size()
    }

    pub(super) fn most_bytes(&self) -> usize {
        self.most_pages * self.page_bytes()
    }

    pub(super) fn prepare(&mut self, gpu: &Gpu<R>, pass: &Pass) -> io::Result<()> {
        self.grow(gpu, pass.pages_needed())?;
        let (mut table, mut pages) = (Vec::new(), Vec::new());
        for (_, sequence) in pass.sequences() {
            let listed_at = 2 * pass.rows() + pages.len();
            table.extend((sequence.past..).take(sequence.new).flat_map(|at| [at as u32, listed_at as u32]));
            pages.extend(&sequence.pages);
        }
        self.table = gpu.upload(&[table, pages].concat());
        self.query_tiles = gpu.upload(tensor_cores::query_tiles(pass, self.heads).as_flattened());
        Ok(())
    }

    /// A layer at a time, so that only one is ever held twice.
    fn grow(&mut self, gpu: &Gpu<R>, pages_needed: usize) -> io::Result<()> {
        for layer in self.layers.iter_mut().filter(|layer| dims(layer)[0] < pages_needed) {
            let [pages, page_len] = dims(layer);
            let grown = pages_needed.max((2 * pages).max(FIRST_PAGES).min(self.most_pages));
            let larger = gpu.persistent([grown, page_len], layer.dtype, |bytes| gpu.client.empty(bytes))?;
            let (count, dim) = gpu.spread(pages * page_len);
            copy_all::launch(&gpu.client, count, dim, array(layer), array(&larger), layer.dtype.into());
            *layer = larger;
            gpu.release()?;
        }
        Ok(())
    }

    pub(super) fn copy_pages(&mut self, gpu: &Gpu<R>, copies: &[(PageId, PageId)]) {
        if copies.is_empty() {
            return;
        }
        let list = gpu.upload(&copies.iter().flat_map(|&(from, to)| [from, to]).collect::<Vec<_>>());
        for layer in &self.layers {
            let page_len = dims(layer)[1];
            let (count, dim) = gpu.spread(copies.len() * page_len);
            let [list, pool] = [&list, layer].map(array);
            copy_listed::launch(&gpu.client, count, dim, list, pool, page_len, layer.dtype.into());
        }
    }

    /// Applies any RoPE to `qkv`, and writes its keys and values to their pages. Returns rows with its queries.
    pub(super) fn store(
        &mut self,
        gpu: &Gpu<R>,
        qkv: CubeTensor<R>,
        angles: Option<CubeTensor<R>>,
        layer: usize,
    ) -> CubeTensor<R> {
        let queries = gpu.empty(dims(&qkv), DType::F32);
        let (count, dim) = gpu.spread(qkv.meta.num_elements());
        store::launch(
            &gpu.client,
            count,
            dim,
            array(&qkv),
            array(angles.as_ref().unwrap_or(&qkv)),
            array(&self.table),
            array(&queries),
            array(&self.layers[layer]),
            angles.is_some(),
            self.heads,
            self.dtype().into(),
        );
        queries
    }
}

/// The position of a row in its text.
#[cube]
pub fn position(table: &Array<u32>, row: usize) -> usize {
    table[2 * row] as usize
}

/// Where the cell begins that holds one key head of the `nth` page of a row's text.
#[cube]
pub fn cell(table: &Array<u32>, row: usize, nth: usize, head: usize, #[comptime] heads: Heads) -> usize {
    let page = table[table[2 * row + 1] as usize + nth] as usize;
    (page * heads.keys + head) * comptime!(2 * PAGE_TOKENS * heads.dim)
}

/// The first position that the query at `position` sees.
#[cube]
pub fn first_seen(position: usize, window: usize) -> usize {
    position + 1 - usize::min(position + 1, window)
}

#[cube(launch)]
fn copy_all<E: Float>(from: &Array<E>, to: &mut Array<E>, #[define(E)] _dtype: StorageType) {
    if ABSOLUTE_POS < from.len() {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}

#[cube(launch)]
fn copy_listed<E: Float>(
    list: &Array<u32>,
    pool: &mut Array<E>,
    page_len: usize,
    #[define(E)] _dtype: StorageType,
) {
    let (entry, offset) = (ABSOLUTE_POS / page_len * 2, ABSOLUTE_POS % page_len);
    if entry < list.len() {
        let (from, to) = (list[entry] as usize, list[entry + 1] as usize);
        pool[to * page_len + offset] = pool[from * page_len + offset];
    }
}

#[cube(launch)]
fn store<E: Float>(
    qkv: &Array<f32>,
    angles: &Array<f32>,
    table: &Array<u32>,
    queries: &mut Array<f32>,
    pool: &mut Array<E>,
    #[comptime] rotates: bool,
    #[comptime] heads: Heads,
    #[define(E)] _dtype: StorageType,
) {
    let at = ABSOLUTE_POS;
    if at >= qkv.len() {
        terminate!();
    }
    let (width, half) = (comptime!(heads.qkv_width()), comptime!(heads.dim / 2));
    let (row, head, part) = (at / width, at % width / heads.dim, at % heads.dim);
    let is_value = head >= comptime!(heads.queries + heads.keys);
    let mut value = qkv[at];
    #[expect(clippy::collapsible_if, reason = "the outer condition is settled as the kernel is compiled")]
    if rotates {
        if !is_value {
            let angle = row * heads.dim + part % half;
            value *= angles[angle];
            if part < half {
                value -= qkv[at + half] * angles[angle + half];
            } else {
                value += qkv[at - half] * angles[angle + half];
            }
        }
    }
    if head < heads.queries {
        queries[at] = value;
    } else {
        let position = position(table, row);
        let start = cell(table, row, position / PAGE_TOKENS, (head - heads.queries) % heads.keys, heads);
        let slot = position % PAGE_TOKENS;
        let place = select(is_value, (heads.dim + part) * PAGE_TOKENS + slot, slot * heads.dim + part);
        pool[start + place] = E::cast_from(value);
    }
}
