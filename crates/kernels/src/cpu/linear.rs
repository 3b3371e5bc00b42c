//! Linear layers: rows times a packed matrix, a tile at a time.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice};
use fearless_simd::{dispatch, f32x16, prelude::*};

use super::Cpu;
use super::int8::{Int8, RoundedRows};
use super::memory::Output;
use super::packed::{Format, Packed};
use super::rowwise::load;
use super::threads::parallel_for;
use super::tile::{self, Bf16Widened, F32, LANES, MOST_ROWS, Prefetch, Product, Sum, WIDEST, with_rows};

/// How far ahead a tile fetches its own panel, when no other tile reads that.
const LEAD_BYTES: usize = 4096;

/// One product of rows and a matrix, as tiles that threads take in the order of the weights.
struct LinearWork<'a> {
    cpu: Cpu,
    weight: &'a Packed,
    bias: Option<&'a [f32]>,
    rows: usize,
    tiles_per_panel: usize,
    output: Output<'a>,
}

/// A few rows, and one panel of the weights.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub first_row: usize,
    pub panel: &'a [u8],
    /// Its place among the tiles of its panel, and how many those are.
    nth: usize,
    of: usize,
}

impl Tile<'_> {
    /// What to fetch at each step, where a step reads `step_bytes` of the panel. While a panel's tiles run
    /// from the cache, each fetches its share of the next panel.
    #[inline(always)]
    pub fn prefetch(self, step_bytes: usize) -> Prefetch {
        let lead =
            if self.of == 1 { LEAD_BYTES } else { self.panel.len() + self.nth * self.panel.len() / self.of };
        Prefetch { start: self.panel.as_ptr().wrapping_add(lead), step: step_bytes / self.of }
    }
}

/// Rows, in the form that the product `P` reads.
pub trait Factor<S: Simd, P> {
    fn times<const R: usize, const V: usize>(&self, simd: S, product: P, tile: Tile) -> [[f32x16<S>; V]; R];
}

impl<S: Simd, P: Product<S, Weight: Pod>> Factor<S, P> for [P::Input] {
    #[inline(always)]
    fn times<const R: usize, const V: usize>(&self, simd: S, product: P, tile: Tile) -> [[f32x16<S>; V]; R] {
        let weights: &[[P::Weight; LANES]] = cast_slice(tile.panel);
        let steps = weights.len() / V;
        let rows = std::array::from_fn(|r| &self[(tile.first_row + r) * steps..][..steps]);
        let mut sums = [[P::Sum::zero(simd); V]; R];
        tile::accumulate(
            product,
            &mut sums,
            rows,
            weights,
            V,
            Some(tile.prefetch(size_of_val(&weights[..V]))),
        );
        let mut totals = [[f32x16::splat(simd, 0.0); V]; R];
        for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            *total = sum.total(simd);
        }
        totals
    }
}

pub fn linear(cpu: Cpu, x: &[f32], weight: &Packed, bias: Option<&[f32]>) -> Vec<f32> {
    let rows = x.len() / weight.inputs;
    // Widening bf16 takes registers, which narrow vectors can only spare by giving up a row.
    let is_short_of_registers = weight.format == Format::Bf16 && weight.vectors == 1;
    let tile_rows = if is_short_of_registers { MOST_ROWS - 1 } else { MOST_ROWS };
    let tiles_per_panel = rows.div_ceil(tile_rows);
    // SAFETY: the tiles cover every row of every panel.
    unsafe {
        Output::collect(rows * weight.outputs, |output| {
            LinearWork { cpu, weight, bias, rows, tiles_per_panel, output }.run(x)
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

/// Runs every tile of `$work` by `$product`, on the widest registers that the CPU has.
macro_rules! multiply {
    ($work:expr, $product:expr, $x:expr) => {{
        let (work, x) = ($work, $x);
        parallel_for(work.tiles(), |index| match work.cpu.extension {
            #[cfg(target_arch = "x86_64")]
            super::Extension::Skylake(skylake) => skylake.enable(
                #[inline(always)]
                || work.tile(skylake.0, skylake.widen($product), x, index),
            ),
            _ => dispatch!(work.cpu.level, simd => work.tile(simd, $product, x, index)),
        })
    }};
}

impl LinearWork<'_> {
    fn run(&self, x: &[f32]) {
        let inputs = self.weight.inputs;
        match (self.weight.format, self.cpu.extension) {
            (Format::F32, _) => multiply!(self, F32, x),
            (Format::Int8, _) => self.run_int8(&RoundedRows::new(self.cpu.level, x, inputs)),
            #[cfg(target_arch = "x86_64")]
            (Format::Bf16, super::Extension::Bf16Dot(dot)) => self.run_bf16_dot(dot, &paired(x, inputs)),
            (Format::Bf16, _) => {
                let pairs = paired(x, inputs);
                multiply!(self, Bf16Widened, pairs.as_chunks::<2>().0)
            }
        }
    }

    fn run_int8(&self, x: &RoundedRows) {
        #[cfg(target_arch = "x86_64")]
        if let Some(vnni) = super::vnni::Vnni::detect().filter(|_| self.weight.vectors == WIDEST) {
            return parallel_for(self.tiles(), |index| {
                match (self.cpu.extension, self.cpu.level.as_avx512()) {
                    (super::Extension::Skylake(skylake), _) => skylake.enable(
                        #[inline(always)]
                        || self.tile(skylake.0, vnni, x, index),
                    ),
                    (_, avx512) => {
                        let simd = avx512.expect("only these two have wide panels");
                        simd.vectorize(
                            #[inline(always)]
                            || self.tile(simd, vnni, x, index),
                        )
                    }
                }
            });
        }
        multiply!(self, Int8, x)
    }

    #[cfg(target_arch = "x86_64")]
    fn run_bf16_dot(&self, dot: super::bf16_dot::Bf16Dot, pairs: &[f32]) {
        let mut buffer = Vec::new();
        let len = dot.enable(
            #[inline(always)]
            || tile::WordFormat::words(dot, pairs, &mut buffer).len(),
        );
        let x = &buffer.as_flattened()[..len];
        parallel_for(self.tiles(), |index| {
            dot.enable(
                #[inline(always)]
                || self.tile(dot.0, dot, x, index),
            )
        });
    }

    fn tiles(&self) -> usize {
        self.weight.outputs.div_ceil(self.weight.vectors * LANES) * self.tiles_per_panel
    }

    #[inline(always)]
    fn tile<S: Simd, P: Product<S>>(
        &self,
        simd: S,
        product: P,
        x: &(impl Factor<S, P> + ?Sized),
        index: usize,
    ) {
        assert_eq!(self.weight.vectors, P::VECTORS, "the matrix was packed for other kernels");
        let (panel, nth) = (index / self.tiles_per_panel, index % self.tiles_per_panel);
        let rows = tile::rows_of(nth, self.tiles_per_panel, self.rows);
        let tile =
            Tile { first_row: rows.start, panel: self.weight.panel(panel), nth, of: self.tiles_per_panel };
        // The width is known at compile time, so each CPU gets code for one alone.
        match P::VECTORS {
            WIDEST => with_rows!(rows.len(), R => {
                self.write(rows.start, panel, x.times::<R, WIDEST>(simd, product, tile))
            }),
            _ => {
                with_rows!(rows.len(), R => self.write(rows.start, panel, x.times::<R, 1>(simd, product, tile)))
            }
        }
    }

    /// Adds any bias to a tile's sums, and writes them out.
    #[inline(always)]
    fn write<S: Simd, const R: usize, const V: usize>(
        &self,
        first_row: usize,
        panel: usize,
        sums: [[f32x16<S>; V]; R],
    ) {
        let (outputs, first_column) = (self.weight.outputs, panel * V * LANES);
        let columns = (outputs - first_column).min(V * LANES);
        for (r, mut sums) in sums.into_iter().enumerate() {
            if let Some(bias) = self.bias {
                for v in (0..V).take_while(|v| v * LANES < columns) {
                    sums[v] += load(sums[v].simd, bias, first_column + v * LANES, 0.0);
                }
            }
            // SAFETY: no other tile has these columns of this row.
            unsafe { self.output.write((first_row + r) * outputs + first_column, columns, sums) };
        }
    }
}
