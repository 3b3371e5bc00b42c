//! Which instructions the kernels use, and for what arithmetic.

use fearless_simd::Level;

use super::tile::WIDEST;
#[cfg(target_arch = "x86_64")]
use super::{bf16_dot::Bf16Dot, skylake::Skylake};

/// How much the kernels may round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    /// Everything is f32.
    F32,
    /// Where the CPU has a bf16 dot product, a bf16 model's KV cache and the inputs of its products are bf16 too.
    Bf16,
    /// Weights are rounded to 8 bits as they load, and the inputs of their products to 16. The rest is f32.
    Int8,
}

/// Instructions beyond those of the portable SIMD.
#[derive(Clone, Copy, Debug)]
pub(super) enum Extension {
    None,
    #[cfg(target_arch = "x86_64")]
    Bf16Dot(Bf16Dot),
    #[cfg(target_arch = "x86_64")]
    Skylake(Skylake),
}

/// The SIMD kernels, for one instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub(super) level: Level,
    pub(super) extension: Extension,
    pub(super) arithmetic: Arithmetic,
}

impl Cpu {
    /// The best that this CPU has.
    pub fn new(arithmetic: Arithmetic) -> Self {
        Self::all(arithmetic)[0]
    }

    /// Each instruction set that this CPU has, from the best down to AVX2.
    pub fn all(arithmetic: Arithmetic) -> Vec<Self> {
        let best = Level::new();
        let on = |level, extension| Self { level, extension, arithmetic };
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = best.as_avx2().map(Level::Avx2) {
            let mut all = Vec::new();
            if best.as_avx512().is_some() {
                let dot = Bf16Dot::detect(best).filter(|_| arithmetic == Arithmetic::Bf16);
                all.push(on(best, dot.map_or(Extension::None, Extension::Bf16Dot)));
            }
            if let Some(skylake) = Skylake::detect(best) {
                all.push(on(avx2, Extension::Skylake(skylake)));
            }
            all.push(on(avx2, Extension::None));
            return all;
        }
        vec![on(best, Extension::None)]
    }

    /// Its name, such as `avx512`, `skylake`, `avx2` or `neon`.
    pub fn instruction_set(&self) -> String {
        match self.extension {
            #[cfg(target_arch = "x86_64")]
            Extension::Skylake(_) => "skylake".to_owned(),
            _ => format!("{:?}", self.level).to_lowercase().chars().take_while(|&c| c != '(').collect(),
        }
    }

    pub(super) fn has_bf16_dot(&self) -> bool {
        cfg_select! {
            target_arch = "x86_64" => matches!(self.extension, Extension::Bf16Dot(_)),
            _ => false,
        }
    }

    /// How many vectors wide a panel of weights is.
    pub(super) fn vectors(&self) -> usize {
        let is_wide = cfg_select! {
            target_arch = "x86_64" => {
                self.level.as_avx512().is_some() || matches!(self.extension, Extension::Skylake(_))
            }
            _ => false,
        };
        if is_wide { WIDEST } else { 1 }
    }
}
