//! The products of linear layers on Skylake and Cascade Lake. They have AVX-512's wide registers, but not
//! all that the portable SIMD asks of AVX-512, so everything else runs on AVX2 there. The sums are AVX2's.

use std::arch::x86_64::*;

use fearless_simd::{Avx2, Level, f32x16, i32x16, prelude::*};

use super::int8::Int8;
use super::tile::{Bf16Widened, F32, LANES, Product, Sum, WIDEST};

/// Having one proves that the CPU has the instructions.
#[derive(Clone, Copy, Debug)]
pub struct Skylake(pub Avx2);

impl Skylake {
    pub fn detect(level: Level) -> Option<Self> {
        let is_wide = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl");
        level.as_avx2().filter(|_| is_wide).map(Self)
    }

    pub fn widen<P>(self, product: P) -> Wide<P> {
        Wide(product)
    }

    /// Runs `work` with the instructions enabled. It must be `#[inline(always)]`.
    #[inline(always)]
    pub fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        /// The second list is that of `Avx2`, whose operations inline only into a superset.
        #[target_feature(enable = "avx512bw,avx512vl")]
        #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { with_avx512(work) }
    }
}

/// The product `P`, a whole vector at a time. Only a [`Skylake`] makes one.
#[derive(Clone, Copy)]
pub struct Wide<P>(P);

impl Product<Avx2> for Wide<F32> {
    type Input = f32;
    type Weight = f32;
    type Sum = __m512;
    const VECTORS: usize = WIDEST;

    #[inline(always)]
    fn add(self, sum: __m512, input: &f32, weights: &[f32; LANES], _: usize) -> __m512 {
        // SAFETY: `self` proves that the CPU has the instructions, and the load is of all the weights.
        unsafe { _mm512_fmadd_ps(_mm512_loadu_ps(weights.as_ptr()), _mm512_set1_ps(*input), sum) }
    }
}

impl Product<Avx2> for Wide<Bf16Widened> {
    type Input = [f32; 2];
    type Weight = u32;
    type Sum = __m512;
    const TERMS: usize = 2;
    const VECTORS: usize = WIDEST;

    #[inline(always)]
    fn add(self, sum: __m512, input: &[f32; 2], weights: &[u32; LANES], term: usize) -> __m512 {
        // SAFETY: as above.
        unsafe {
            let pairs = _mm512_loadu_si512(weights.as_ptr().cast());
            let upper = _mm512_set1_epi32(-1 << 16);
            let weights =
                if term == 0 { _mm512_slli_epi32::<16>(pairs) } else { _mm512_and_si512(pairs, upper) };
            _mm512_fmadd_ps(_mm512_castsi512_ps(weights), _mm512_set1_ps(input[term]), sum)
        }
    }
}

impl Product<Avx2> for Wide<Int8> {
    type Input = [i16; 2];
    type Weight = [i8; 2];
    type Sum = __m512i;
    const VECTORS: usize = WIDEST;

    #[inline(always)]
    fn add(self, sum: __m512i, input: &[i16; 2], weights: &[[i8; 2]; LANES], _: usize) -> __m512i {
        // SAFETY: as above.
        unsafe {
            let [weights, inputs] = integer_operands(input, weights);
            _mm512_add_epi32(sum, _mm512_madd_epi16(weights, inputs))
        }
    }
}

/// The weights in 16 bits, and the pair of inputs beside each pair of them.
///
/// # Safety
/// The CPU must have AVX-512BW.
#[inline(always)]
pub unsafe fn integer_operands(input: &[i16; 2], weights: &[[i8; 2]; LANES]) -> [__m512i; 2] {
    // SAFETY: the caller vouches for the instructions, and the load is of all the weights.
    unsafe {
        [
            _mm512_cvtepi8_epi16(_mm256_loadu_si256(weights.as_ptr().cast())),
            _mm512_set1_epi32(bytemuck::cast(*input)),
        ]
    }
}

impl Sum<Avx2> for __m512 {
    #[inline(always)]
    fn zero(_: Avx2) -> Self {
        bytemuck::Zeroable::zeroed()
    }

    #[inline(always)]
    fn total(self, simd: Avx2) -> f32x16<Avx2> {
        f32x16::load_array(simd, bytemuck::cast(self))
    }
}

impl<S: Simd> Sum<S> for __m512i {
    #[inline(always)]
    fn zero(_: S) -> Self {
        bytemuck::Zeroable::zeroed()
    }

    #[inline(always)]
    fn total(self, simd: S) -> f32x16<S> {
        i32x16::load_array(simd, bytemuck::cast(self)).to_float()
    }
}
