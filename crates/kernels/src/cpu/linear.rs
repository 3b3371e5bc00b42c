use std::borrow::Cow;

use fearless_simd::{dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::Cpu;
use super::memory::Shared;
use super::packed::Packed;
use super::tile::{self, Ahead, Bf16Widened, F32, LANES, MOST_ROWS, Product, with_rows};

/// One product of rows and a matrix, as tiles that threads take in the order of the weights.
struct Work<'a> {
    weight: &'a Packed,
    bias: Option<&'a [f32]>,
    rows: usize,
    tiles_per_panel: usize,
    output: Shared<'a, f32>,
}

pub fn linear(cpu: Cpu, x: &[f32], weight: &Packed, bias: Option<&[f32]>) -> Vec<f32> {
    let rows = x.len() / weight.inputs;
    let mut output = vec![0.0; rows * weight.outputs];
    let work = Work {
        weight,
        bias,
        rows,
        tiles_per_panel: rows.div_ceil(MOST_ROWS),
        output: Shared::new(&mut output),
    };
    let tiles = (0..weight.outputs.div_ceil(weight.vectors * LANES) * work.tiles_per_panel).into_par_iter();
    if !weight.is_bf16 {
        tiles.for_each(|index| dispatch!(cpu.level, simd => work.tile(simd, F32, x, index)));
        return output;
    }

    let pairs = paired(x, weight.inputs);
    let pairs: &[[f32; 2]] = pairs.as_chunks().0;
    match tile::Bf16Dot::detect(cpu.level).filter(|_| cpu.bf16_dot) {
        #[cfg(target_arch = "x86_64")]
        Some(dot) => {
            let rounded: Vec<u32> =
                dot.0.vectorize(|| pairs.iter().map(|&[a, b]| to_bf16(a) | to_bf16(b) << 16).collect());
            // SAFETY: `dot` proves that the CPU has these features.
            tiles.for_each(|index| unsafe { work.dot_tile(dot, &rounded, index) });
        }
        _ => tiles.for_each(|index| dispatch!(cpu.level, simd => work.tile(simd, Bf16Widened, pairs, index))),
    }
    output
}

/// The rows, each padded to an even length.
fn paired(x: &[f32], width: usize) -> Cow<'_, [f32]> {
    match width % 2 {
        0 => x.into(),
        _ => x.chunks(width).flat_map(|row| row.iter().copied().chain([0.0])).collect(),
    }
}

/// Rounds to the nearest, ties to even. Unlike `half`'s, this vectorises.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn to_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { 0x7fc0 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}

impl Work<'_> {
    /// The list is that of `fearless_simd::Avx512`, whose operations inline only into a superset, plus bf16.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(
        enable = "avx512bf16,adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,avx512vbmi"
    )]
    #[target_feature(
        enable = "avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt"
    )]
    #[target_feature(
        enable = "movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves"
    )]
    fn dot_tile(&self, dot: tile::Bf16Dot, x: &[u32], index: usize) {
        self.tile(dot.0, dot, x, index);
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
        let rows = tile::rows_of(tile, self.rows);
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
        let ahead = Ahead { start: weights.as_ptr().cast::<u8>().wrapping_add(lead), step };

        let mut sums = [[f32x16::splat(simd, 0.0); V]; R];
        tile::accumulate(
            product,
            &mut sums,
            std::array::from_fn(|r| &x[(first_row + r) * steps..][..steps]),
            weights,
            V,
            ahead,
        );

        let first_column = panel * V * LANES;
        let columns = (outputs - first_column).min(V * LANES);
        for (r, sums) in sums.iter().enumerate() {
            // SAFETY: no other tile has these columns of this row.
            let output = unsafe { self.output.part((first_row + r) * outputs + first_column, columns) };
            match output.as_chunks_mut::<LANES>().0 {
                whole if whole.len() == V => (0..V).for_each(|v| sums[v].store_array(&mut whole[v])),
                _ => output.copy_from_slice(&sums.map(|sum| sum.to_array()).as_flattened()[..columns]),
            }
            if let Some(bias) = self.bias {
                output.iter_mut().zip(&bias[first_column..]).for_each(|(value, bias)| *value += bias);
            }
        }
    }
}
