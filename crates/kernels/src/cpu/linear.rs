//! Linear layers: rows times a packed matrix, a tile at a time.

use std::borrow::Cow;

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::Cpu;
use super::memory::Output;
use super::packed::Packed;
use super::rowwise::load;
use super::threads::parallel_for;
use super::tile::{self, Bf16Widened, F32, LANES, MOST_ROWS, Prefetch, Product, with_rows};

/// One product of rows and a matrix, as tiles that threads take in the order of the weights.
struct LinearWork<'a> {
    weight: &'a Packed,
    bias: Option<&'a [f32]>,
    rows: usize,
    tiles_per_panel: usize,
    output: Output<'a>,
}

pub fn linear(cpu: Cpu, x: &[f32], weight: &Packed, bias: Option<&[f32]>) -> Vec<f32> {
    let rows = x.len() / weight.inputs;
    // Widening bf16 takes registers, which narrow vectors can only spare by giving up a row.
    let is_short_of_registers = weight.is_bf16 && weight.vectors == 1;
    let tile_rows = if is_short_of_registers { MOST_ROWS - 1 } else { MOST_ROWS };
    let tiles_per_panel = rows.div_ceil(tile_rows);
    // SAFETY: the tiles cover every row of every panel.
    unsafe {
        Output::collect(rows * weight.outputs, |output| {
            LinearWork { weight, bias, rows, tiles_per_panel, output }.run(cpu, x)
        })
    }
}

/// The rows, each padded to an even length.
fn paired(x: &[f32], width: usize) -> Cow<'_, [f32]> {
    match width % 2 {
        0 => x.into(),
        _ => x.chunks(width).flat_map(|row| row.iter().copied().chain([0.0])).collect(),
    }
}

impl LinearWork<'_> {
    fn run(&self, cpu: Cpu, x: &[f32]) {
        let Packed { outputs, inputs, vectors, is_bf16, .. } = *self.weight;
        let tiles = outputs.div_ceil(vectors * LANES) * self.tiles_per_panel;
        if !is_bf16 {
            return parallel_for(tiles, |index| dispatch!(cpu.level, simd => self.tile(simd, F32, x, index)));
        }
        let pairs = paired(x, inputs);
        #[cfg(target_arch = "x86_64")]
        if let Some(dot) = cpu.bf16_dot {
            let mut buffer = Vec::new();
            let rounded = dot.enable(
                #[inline(always)]
                || tile::WordFormat::words(dot, &pairs, &mut buffer).len(),
            );
            let x = &buffer.as_flattened()[..rounded];
            return parallel_for(tiles, |index| {
                dot.enable(
                    #[inline(always)]
                    || self.tile(dot.0, dot, x, index),
                )
            });
        }
        let pairs: &[[f32; 2]] = pairs.as_chunks().0;
        parallel_for(tiles, |index| dispatch!(cpu.level, simd => self.tile(simd, Bf16Widened, pairs, index)));
    }

    #[inline(always)]
    fn tile<S: Simd, P: Product<S, Weight: bytemuck::Pod>>(
        &self,
        simd: S,
        product: P,
        x: &[P::Input],
        index: usize,
    ) {
        let (panel, tile) = (index / self.tiles_per_panel, index % self.tiles_per_panel);
        let rows = tile::rows_of(tile, self.tiles_per_panel, self.rows);
        // The vector's length is known at compile time, so each CPU gets code for one width alone.
        match S::f32s::LEN {
            LANES => {
                with_rows!(rows.len(), R => self.sized_tile::<S, P, R, 4>(simd, product, x, panel, tile, rows.start))
            }
            _ => {
                with_rows!(rows.len(), R => self.sized_tile::<S, P, R, 1>(simd, product, x, panel, tile, rows.start))
            }
        }
    }

    #[inline(always)]
    fn sized_tile<S: Simd, P: Product<S, Weight: bytemuck::Pod>, const R: usize, const V: usize>(
        &self,
        simd: S,
        product: P,
        x: &[P::Input],
        panel: usize,
        tile: usize,
        first_row: usize,
    ) {
        let Packed { outputs, vectors, .. } = *self.weight;
        assert_eq!(vectors, V, "the matrix was packed for other kernels");
        let steps = self.weight.steps();
        let weights = &self.weight.words.view::<[P::Weight; LANES]>()[panel * steps * V..][..steps * V];

        // While a panel's tiles run from the cache, each fetches its share of the next panel.
        let step = size_of_val(&weights[..V]) / self.tiles_per_panel;
        let lead = if self.tiles_per_panel == 1 { 4096 } else { size_of_val(weights) + tile * steps * step };
        let prefetch = Prefetch { start: weights.as_ptr().cast::<u8>().wrapping_add(lead), step };

        let mut sums = [[f32x16::splat(simd, 0.0); V]; R];
        tile::accumulate(
            product,
            &mut sums,
            std::array::from_fn(|r| &x[(first_row + r) * steps..][..steps]),
            weights,
            V,
            prefetch,
        );

        let first_column = panel * V * LANES;
        let columns = (outputs - first_column).min(V * LANES);
        for (r, mut sums) in sums.into_iter().enumerate() {
            if let Some(bias) = self.bias {
                for v in (0..V).take_while(|v| v * LANES < columns) {
                    sums[v] += load(simd, bias, first_column + v * LANES, 0.0);
                }
            }
            // SAFETY: no other tile has these columns of this row.
            unsafe { self.output.write((first_row + r) * outputs + first_column, columns, sums) };
        }
    }
}
