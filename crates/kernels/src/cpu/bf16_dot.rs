//! Pairs of bf16 weights times pairs of bf16 inputs, in one instruction of AVX-512.

use std::arch::x86_64::{__m512bh, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps};
use std::mem::transmute;

use fearless_simd::{Avx512, Level, SimdInto, f32x16};

use super::rowwise::load;
use super::tile::{LANES, Product, WordFormat};

/// Having one proves that the CPU has the instruction.
#[derive(Clone, Copy, Debug)]
pub struct Bf16Dot(pub Avx512);

impl Bf16Dot {
    pub fn detect(level: Level) -> Option<Self> {
        level.as_avx512().filter(|_| is_x86_feature_detected!("avx512bf16")).map(Self)
    }

    /// Runs `work` with the instruction enabled. It must be `#[inline(always)]`.
    #[inline(always)]
    pub fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        /// The list is that of `Avx512`, whose operations inline only into a superset, plus bf16.
        #[target_feature(enable = "avx512bf16,adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f")]
        #[target_feature(enable = "avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq")]
        #[target_feature(enable = "bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt")]
        #[target_feature(enable = "rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
        fn with_bf16<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { with_bf16(work) }
    }
}

impl Product<Avx512> for Bf16Dot {
    type Input = u32;
    type Weight = u32;
    type Sum = f32x16<Avx512>;

    #[inline(always)]
    fn add(self, sum: f32x16<Avx512>, input: &u32, weights: &[u32; LANES], _: usize) -> f32x16<Avx512> {
        // SAFETY: `self` proves that the CPU has the instruction, and any bits are valid bf16 pairs.
        unsafe {
            let [weights, input] =
                [*weights, [*input; LANES]].map(|pairs| transmute::<[u32; LANES], __m512bh>(pairs));
            _mm512_dpbf16_ps(sum.into(), weights, input).simd_into(self.0)
        }
    }
}

impl WordFormat<Avx512> for Bf16Dot {
    const PER_WORD: usize = 2;

    #[inline(always)]
    fn words<'a>(self, values: &'a [f32], buffer: &'a mut Vec<[u32; LANES]>) -> &'a [u32] {
        buffer.resize(buffer.len().max(values.len().div_ceil(2 * LANES)), [0; LANES]);
        for (words, values) in buffer.iter_mut().zip(values.chunks(2 * LANES)) {
            let (low, high) =
                (load(self.0, values, 0, 0.0), load(self.0, values, LANES.min(values.len()), 0.0));
            // SAFETY: as above.
            *words =
                unsafe { transmute::<__m512bh, [u32; LANES]>(_mm512_cvtne2ps_pbh(high.into(), low.into())) };
        }
        &buffer.as_flattened()[..values.len().div_ceil(2)]
    }
}
