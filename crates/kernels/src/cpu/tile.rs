//! The one inner loop: a few rows of inputs times a panel of weights, summed in registers.
//! Linear layers use it, and so do both halves of attention.

use bytemuck::Pod;
use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};

pub const LANES: usize = 16;
pub const MOST_ROWS: usize = 6;
/// With AVX-512's registers, a tile of [`MOST_ROWS`] can be this many vectors wide. With others it is one.
pub const WIDEST: usize = 4;

/// A way to add an input times a vector of weights to a vector of sums.
pub trait Product<S: Simd>: Copy {
    type Input: Copy;
    type Weight: Copy;
    type Sum: Sum<S>;
    /// A weight may pack several terms, which are added one after the other.
    const TERMS: usize = 1;
    /// The width of a linear layer's tiles.
    const VECTORS: usize = if S::f32s::LEN == LANES { WIDEST } else { 1 };

    fn add(
        self,
        sum: Self::Sum,
        input: &Self::Input,
        weights: &[Self::Weight; LANES],
        term: usize,
    ) -> Self::Sum;
}

/// A vector of running sums.
pub trait Sum<S: Simd>: Copy {
    fn zero(simd: S) -> Self;
    fn total(self, simd: S) -> f32x16<S>;
}

impl<S: Simd> Sum<S> for f32x16<S> {
    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self::splat(simd, 0.0)
    }

    #[inline(always)]
    fn total(self, _: S) -> Self {
        self
    }
}

impl<S: Simd> Sum<S> for i32x16<S> {
    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self::splat(simd, 0)
    }

    #[inline(always)]
    fn total(self, _: S) -> f32x16<S> {
        self.to_float()
    }
}

/// A product whose inputs and weights are words of one format, so that attention can make either from f32.
pub trait WordFormat<S: Simd>: Product<S, Input: Pod, Weight: Pod, Sum = f32x16<S>> {
    /// The values in a word of 32 bits.
    const PER_WORD: usize;

    /// `values` in this format, with the last word filled up with zero.
    fn words<'a>(self, values: &'a [f32], buffer: &'a mut Vec<[u32; LANES]>) -> &'a [Self::Input];
}

#[derive(Clone, Copy)]
pub struct F32;

impl<S: Simd> WordFormat<S> for F32 {
    const PER_WORD: usize = 1;

    #[inline(always)]
    fn words<'a>(self, values: &'a [f32], _: &'a mut Vec<[u32; LANES]>) -> &'a [f32] {
        values
    }
}

impl<S: Simd> Product<S> for F32 {
    type Input = f32;
    type Weight = f32;
    type Sum = f32x16<S>;

    #[inline(always)]
    fn add(self, sum: f32x16<S>, input: &f32, weights: &[f32; LANES], _: usize) -> f32x16<S> {
        f32x16::load_array_ref(sum.simd, weights).mul_add(*input, sum)
    }
}

/// Pairs of bf16 weights, widened to f32: the same arithmetic for half the memory traffic.
#[derive(Clone, Copy)]
pub struct Bf16Widened;

impl<S: Simd> Product<S> for Bf16Widened {
    type Input = [f32; 2];
    type Weight = u32;
    type Sum = f32x16<S>;
    const TERMS: usize = 2;

    #[inline(always)]
    fn add(self, sum: f32x16<S>, input: &[f32; 2], weights: &[u32; LANES], term: usize) -> f32x16<S> {
        let pairs = u32x16::load_array_ref(sum.simd, weights);
        f32x16::from_bits(if term == 0 { pairs << 16 } else { pairs & 0xffff_0000 }).mul_add(input[term], sum)
    }
}

/// Memory that will be wanted soon, with `step` bytes of it for each step of a tile.
#[derive(Clone, Copy)]
pub struct Prefetch {
    pub start: *const u8,
    pub step: usize,
}

impl Prefetch {
    const LINE_BYTES: usize = 64;

    /// Asks for all of a step's bytes.
    #[inline(always)]
    pub fn fetch_all(self, step: usize) {
        for line in 0..self.step.div_ceil(Self::LINE_BYTES) {
            self.fetch_line(step * self.step + line * Self::LINE_BYTES);
        }
    }

    #[inline(always)]
    fn fetch_line(self, offset: usize) {
        let line = self.start.wrapping_add(offset);
        // SAFETY: a prefetch never faults, wherever it points.
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
        }
        let _ = line;
    }
}

/// For each step k in order: `sums[r][v] += inputs[r][k] * weights[k * stride + v]`. It prefetches a line at each.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
pub fn accumulate<S: Simd, P: Product<S>, const R: usize, const V: usize>(
    product: P,
    sums: &mut [[P::Sum; V]; R],
    inputs: [&[P::Input]; R],
    weights: &[[P::Weight; LANES]],
    stride: usize,
    prefetch: Option<Prefetch>,
) {
    let steps = inputs[0].len();
    assert!(
        inputs.iter().all(|row| row.len() == steps)
            && (steps == 0 || (steps - 1) * stride + V <= weights.len())
    );
    let mut held = *sums;
    for step in 0..steps {
        if let Some(prefetch) = prefetch {
            prefetch.fetch_line(step * prefetch.step);
        }
        for term in 0..P::TERMS {
            for r in 0..R {
                for v in 0..V {
                    // SAFETY: the assertion above covers both.
                    let (input, weights) =
                        unsafe { (inputs[r].get_unchecked(step), weights.get_unchecked(step * stride + v)) };
                    held[r][v] = product.add(held[r][v], input, weights, term);
                }
            }
        }
    }
    *sums = held;
}

/// Evaluates `$body` with the constant `$R` equal to `$rows`, which is at most [`MOST_ROWS`].
macro_rules! with_rows {
    ($rows:expr, $R:ident => $body:expr) => {
        with_rows!($rows, $R => $body; 1 2 3 4 5 6)
    };
    ($rows:expr, $R:ident => $body:expr; $($count:literal)*) => {
        match $rows {
            $($count => {
                const $R: usize = $count;
                $body
            })*
            rows => unreachable!("a tile of {rows} rows"),
        }
    };
}
pub(super) use with_rows;

/// Splits `rows` into `tiles`, as evenly as it can, and gives the rows of one.
pub fn rows_of(tile: usize, tiles: usize, rows: usize) -> std::ops::Range<usize> {
    tile * rows / tiles..(tile + 1) * rows / tiles
}
