//! The fast path. Each kernel is written once over portable SIMD, and chosen at run time.
//!
//! Every sum runs in one order, on one thread, whatever the number of rows. That is what makes
//! results independent of the batch.

mod attention;
#[cfg(target_arch = "x86_64")]
mod bf16_dot;
mod instructions;
mod int8;
mod linear;
mod memory;
mod packed;
mod rowwise;
#[cfg(target_arch = "x86_64")]
mod skylake;
mod threads;
mod tile;
#[cfg(target_arch = "x86_64")]
mod vnni;

use burn_flex::{Flex, FlexTensor};
use burn_tensor::{Tensor, TensorData, TensorPrimitive};

use self::attention::Pool;
use self::instructions::Extension;
pub use self::instructions::{Arithmetic, Cpu};
use self::packed::Packed;
use crate::{Activation, Attention, Element, Heads, Kernels, Norm, PageId, Pass, Rows, Stored, Vector};

/// A tensor's values, row after row.
struct Values(FlexTensor);

impl Values {
    fn of<const D: usize>(tensor: Tensor<Flex, D>) -> Self {
        let tensor = tensor.into_primitive().tensor();
        Self(if tensor.as_slice::<f32>().is_some() { tensor } else { tensor.to_contiguous() })
    }
}

impl std::ops::Deref for Values {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.as_slice().expect("the tensor was made contiguous")
    }
}

/// A norm's values.
struct NormValues {
    weight: Values,
    bias: Option<Values>,
    epsilon: f32,
}

impl From<&Norm<Cpu>> for NormValues {
    fn from(Norm { weight, bias, epsilon }: &Norm<Cpu>) -> Self {
        Self { weight: Values::of(weight.clone()), bias: bias.clone().map(Values::of), epsilon: *epsilon }
    }
}

fn rows(values: Vec<f32>, width: usize) -> Rows<Cpu> {
    let shape = [values.len() / width, width];
    Tensor::from_primitive(TensorPrimitive::Float(FlexTensor::from_data(TensorData::new(values, shape))))
}

impl Kernels for Cpu {
    type Backend = Flex;
    type Matrix = Packed;
    type Pool = Pool;

    fn name(&self) -> String {
        let rounding = match self.arithmetic {
            Arithmetic::Int8 => " int8",
            _ if self.has_bf16_dot() => " bf16-dot",
            _ => "",
        };
        format!("cpu {}{rounding}", self.instruction_set())
    }

    /// On one of the pool's threads, a pass's many short parallel steps need no hand-over.
    fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        rayon::scope(|_| work())
    }

    fn matrix(&self, parts: &[Stored]) -> std::io::Result<Packed> {
        Packed::new(*self, parts)
    }

    fn packed_bytes(&self, stored_bytes: u64) -> u64 {
        // From 16 bits to 8, and the scales.
        if self.arithmetic == Arithmetic::Int8 { stored_bytes / 32 * 17 } else { stored_bytes }
    }

    fn embed(&self, table: &Packed, ids: &[u32]) -> Rows<Self> {
        rows(ids.iter().flat_map(|&id| table.weights_of(id as usize)).collect(), table.inputs)
    }

    fn linear(&self, x: Rows<Self>, weight: &Packed, bias: Option<&Vector<Self>>) -> Rows<Self> {
        assert_eq!(x.dims()[1], weight.inputs);
        let bias = bias.cloned().map(Values::of);
        rows(linear::linear(*self, &Values::of(x), weight, bias.as_deref()), weight.outputs)
    }

    fn norm(&self, x: Rows<Self>, norm: &Norm<Self>) -> Rows<Self> {
        let width = x.dims()[1];
        rows(rowwise::norm(self.level, &Values::of(x), width, &[(1, norm.into())]), width)
    }

    fn norm_heads(&self, qkv: Rows<Self>, heads: Heads, [query, key]: &[Norm<Self>; 2]) -> Rows<Self> {
        let parts = [(heads.queries, query.into()), (heads.keys, key.into())];
        rows(rowwise::norm(self.level, &Values::of(qkv), heads.qkv_width(), &parts), heads.qkv_width())
    }

    fn add(&self, x: Rows<Self>, y: Rows<Self>) -> Rows<Self> {
        let width = x.dims()[1];
        rows(Values::of(x).iter().zip(&*Values::of(y)).map(|(x, y)| x + y).collect(), width)
    }

    fn activate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        let [_, width] = x.dims();
        rows(rowwise::activate(self.level, &Values::of(x), [width; 2], activation), width)
    }

    fn gate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        let width = x.dims()[1] / 2;
        rows(rowwise::activate(self.level, &Values::of(x), [2 * width, width], activation), width)
    }

    fn pool(&self, layers: usize, heads: Heads, element: Element) -> Pool {
        // With the bf16 dot product the cache is bf16 too, which suits only a bf16 model.
        let needs_f32_cache = self.has_bf16_dot() && element != Element::Bf16;
        let cpu = if needs_f32_cache { Self { extension: Extension::None, ..*self } } else { *self };
        Pool::new(cpu, layers, heads)
    }

    fn cheap_rows(&self) -> usize {
        if self.has_bf16_dot() { 2 * tile::MOST_ROWS } else { tile::MOST_ROWS }
    }

    fn page_bytes(&self, pool: &Pool) -> usize {
        pool.page_bytes()
    }

    fn prepare(&self, pool: &mut Pool, pass: &Pass) -> std::io::Result<()> {
        pool.reserve(pass.pages_needed())
    }

    fn copy_pages(&self, pool: &mut Pool, copies: &[(PageId, PageId)]) {
        for &(from, to) in copies {
            pool.copy_page(from, to);
        }
    }

    fn attend(
        &self,
        qkv: Rows<Self>,
        angles: Option<&Rows<Self>>,
        pool: &mut Pool,
        attention: Attention,
        pass: &Pass,
    ) -> Rows<Self> {
        let (qkv, heads) = (Values::of(qkv), pool.heads);
        let rotated =
            angles.map(|angles| rowwise::rotate(self.level, &qkv, heads, &Values::of(angles.clone())));
        rows(pool.attend(rotated.as_deref().unwrap_or(&qkv), attention, pass), heads.queries * heads.dim)
    }
}
