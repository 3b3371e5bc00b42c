//! Pairs of 8-bit weights times pairs of 16-bit inputs, added in the same instruction of AVX-512.

use std::arch::asm;
use std::arch::x86_64::__m512i;

use fearless_simd::Simd;

use super::skylake::integer_operands;
use super::tile::{LANES, Product, WIDEST};

/// Having one proves that the CPU has the instruction.
#[derive(Clone, Copy)]
pub struct Vnni(());

impl Vnni {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni")).then_some(Self(()))
    }
}

impl<S: Simd> Product<S> for Vnni {
    type Input = [i16; 2];
    type Weight = [i8; 2];
    type Sum = __m512i;
    const VECTORS: usize = WIDEST;

    #[inline(always)]
    fn add(self, sum: __m512i, input: &[i16; 2], weights: &[[i8; 2]; LANES], _: usize) -> __m512i {
        // SAFETY: `self` proves that the CPU has the instructions.
        unsafe {
            let [weights, inputs] = integer_operands(input, weights);
            add_products(sum, weights, inputs)
        }
    }
}

/// In assembly, because in the largest tiles LLVM splits the intrinsic into a product and a sum.
///
/// # Safety
/// The CPU must have VNNI.
#[inline]
#[target_feature(enable = "avx512bw")]
unsafe fn add_products(mut sum: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
    // SAFETY: the caller vouches for the instruction, and it touches only these registers.
    unsafe {
        asm!(
            "vpdpwssd {}, {}, {}",
            inout(zmm_reg) sum, in(zmm_reg) weights, in(zmm_reg) inputs,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}
