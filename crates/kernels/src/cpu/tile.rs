//! The one inner loop: a few rows of inputs times a panel of weights, summed in registers.
//! Linear layers use it, and so do both halves of attention.

use fearless_simd::{Level, f32x16, prelude::*, u32x16};

pub const LANES: usize = 16;
pub const MOST_ROWS: usize = 6;

/// How many vectors wide a tile of [`MOST_ROWS`] can be before it runs out of registers.
pub fn widest(level: Level) -> usize {
    #[cfg(target_arch = "x86_64")]
    if level.as_avx512().is_some() {
        return 4;
    }
    let _ = level;
    1
}

/// A way to add an input times a vector of weights to a vector of sums.
pub trait Product<S: Simd>: Copy {
    type Input: Copy;
    type Weight: Copy;
    /// A weight may pack several terms, which are added one after the other.
    const TERMS: usize = 1;

    fn add(
        self,
        sum: f32x16<S>,
        input: &Self::Input,
        weights: &[Self::Weight; LANES],
        term: usize,
    ) -> f32x16<S>;
}

#[derive(Clone, Copy)]
pub struct F32;

impl<S: Simd> Product<S> for F32 {
    type Input = f32;
    type Weight = f32;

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
    const TERMS: usize = 2;

    #[inline(always)]
    fn add(self, sum: f32x16<S>, input: &[f32; 2], weights: &[u32; LANES], term: usize) -> f32x16<S> {
        let pairs = u32x16::load_array_ref(sum.simd, weights);
        f32x16::from_bits(if term == 0 { pairs << 16 } else { pairs & 0xffff_0000 }).mul_add(input[term], sum)
    }
}

/// Pairs of bf16 weights times pairs of bf16 inputs, in one instruction. Having one proves that the CPU does.
#[derive(Clone, Copy)]
pub struct Bf16Dot(#[cfg(target_arch = "x86_64")] pub fearless_simd::Avx512);

impl Bf16Dot {
    pub fn detect(level: Level) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return level.as_avx512().filter(|_| is_x86_feature_detected!("avx512bf16")).map(Self);
        #[cfg(not(target_arch = "x86_64"))]
        return None.and(Some(level)).map(|_| Self());
    }
}

#[cfg(target_arch = "x86_64")]
impl Product<fearless_simd::Avx512> for Bf16Dot {
    type Input = u32;
    type Weight = u32;

    #[inline(always)]
    fn add(
        self,
        sum: f32x16<fearless_simd::Avx512>,
        input: &u32,
        weights: &[u32; LANES],
        _: usize,
    ) -> f32x16<fearless_simd::Avx512> {
        use std::arch::x86_64::{__m512bh, _mm512_dpbf16_ps};
        // SAFETY: `self` proves that the CPU has the instruction, and any bits are valid bf16 pairs.
        unsafe {
            let [weights, input] =
                [*weights, [*input; LANES]].map(|pairs| std::mem::transmute::<[u32; LANES], __m512bh>(pairs));
            _mm512_dpbf16_ps(sum.into(), weights, input).simd_into(self.0)
        }
    }
}

/// Memory that will be wanted soon. A tile asks for one cache line of it at each step.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub start: *const u8,
    pub step: usize,
}

impl Ahead {
    #[inline(always)]
    fn fetch(self, step: usize) {
        let line = self.start.wrapping_add(step * self.step);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, wherever it points.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
        }
        let _ = line;
    }
}

/// For each step k in order: `sums[r][v] += inputs[r][k] * weights[k * stride + v]`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
pub fn accumulate<S: Simd, P: Product<S>, const R: usize, const V: usize>(
    product: P,
    sums: &mut [[f32x16<S>; V]; R],
    inputs: [&[P::Input]; R],
    weights: &[[P::Weight; LANES]],
    stride: usize,
    ahead: Ahead,
) {
    let steps = inputs[0].len();
    assert!(
        inputs.iter().all(|row| row.len() == steps)
            && (steps == 0 || (steps - 1) * stride + V <= weights.len())
    );
    let mut held = *sums;
    for step in 0..steps {
        ahead.fetch(step);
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

/// Splits `rows` into the fewest tiles, as evenly as it can, and gives the rows of one.
pub fn rows_of(tile: usize, rows: usize) -> std::ops::Range<usize> {
    let tiles = rows.div_ceil(MOST_ROWS);
    tile * rows / tiles..(tile + 1) * rows / tiles
}
