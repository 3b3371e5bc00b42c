//! The kernels on a GPU, written once in CubeCL for CUDA and for wgpu.
//!
//! Rows are f32. Weights and the KV pool are 16-bit if the checkpoint is, and so is what tensor cores read.
//! Every sum is taken in an order that does not depend on the batch, so a row has the same bits in any.

mod attention;
mod device;
mod fault;
mod linear;
mod memory;
mod norm;
mod pool;
#[cfg(feature = "cuda")]
mod ptx_cache;
mod rowwise;
mod selection;
mod tensor_cores;

use std::io;

use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeRuntime};
use burn_tensor::{DType, Tensor, TensorMetadata, TensorPrimitive};
use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, CubeDim};

#[cfg(feature = "cuda")]
pub use self::device::cuda;
pub use self::device::for_tests;
#[cfg(feature = "wgpu")]
pub use self::device::wgpu;
use self::fault::Faults;
use self::linear::Addends;
use self::pool::Pool;
pub use self::selection::{BestRequest, Change, Selected, SelectionReply, SelectionRequest};
use crate::{
    Activation, Attention, Element, Heads, Input, Kernels, Norm, PageId, Pass, Rows, Stored, Vector,
};

pub use burn_cubecl::CubeRuntime as Runtime;

/// The units of a cube: the threads of a block, in CUDA's words.
const UNITS: usize = 256;
/// The units of a plane: the threads of a warp.
const LANES: usize = 32;
const PLANES: usize = UNITS / LANES;

/// The kernels on one device. Clones share it.
#[derive(Clone)]
pub struct Gpu<R: CubeRuntime> {
    client: ComputeClient<R>,
    name: String,
    /// Whether 16-bit weights stay 16-bit.
    half: bool,
    /// Asks the driver for the bytes that no program is using.
    free_bytes: fn() -> Option<usize>,
    faults: Faults,
}

impl<R: CubeRuntime> Gpu<R> {
    /// Waits for the device, and fails if anything that it was given has failed.
    pub fn finish(&self) -> io::Result<()> {
        let synced = self.run(|| cubecl::future::block_on(self.client.sync()));
        self.faults.check()?;
        synced.map_err(io::Error::other)
    }

    /// A launch with a unit for each of `len` values.
    fn spread(&self, len: usize) -> (CubeCount, CubeDim) {
        let dim = CubeDim::new_1d(UNITS as u32);
        (cubecl::calculate_cube_count_elemwise(&self.client, len, dim), dim)
    }
}

/// How many values to load at once from rows of `len`. WGSL's longest vector has four.
fn vector_size(len: usize) -> usize {
    if len.is_multiple_of(4) { 4 } else { 1 }
}

type Backend<R> = CubeBackend<R, f32, i32, u32>;

/// A tensor with its values row after row, which a CUDA allocation need not have.
fn dense<R: CubeRuntime, const D: usize>(tensor: Tensor<Backend<R>, D>) -> CubeTensor<R> {
    into_contiguous(tensor.into_primitive().tensor())
}

fn rows<R: CubeRuntime>(tensor: CubeTensor<R>) -> Rows<Gpu<R>> {
    Tensor::from_primitive(TensorPrimitive::Float(tensor))
}

fn array<R: CubeRuntime>(tensor: &CubeTensor<R>) -> ArrayArg<R> {
    // SAFETY: the length is the tensor's own.
    unsafe { ArrayArg::from_raw_parts(tensor.handle.clone(), tensor.meta.num_elements()) }
}

fn dims<R: CubeRuntime>(tensor: &CubeTensor<R>) -> [usize; 2] {
    tensor.shape().dims()
}

impl<R: CubeRuntime> Kernels for Gpu<R> {
    type Backend = Backend<R>;
    /// A row for each output.
    type Matrix = CubeTensor<R>;
    type Pool = Pool<R>;

    fn name(&self) -> String {
        format!("{} {}", self.name, self.dtype(Element::Bf16).name())
    }

    /// CubeCL gives each thread a stream of its own, and the pool's writes must stay in order.
    fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        cubecl::stream_id::StreamId { value: 0 }.executes(work)
    }

    fn matrix(&self, parts: &[Stored]) -> io::Result<CubeTensor<R>> {
        self.upload_weights(parts)
    }

    fn embed(&self, table: &CubeTensor<R>, ids: &[u32]) -> Rows<Self> {
        rows(rowwise::take_rows(self, table, ids))
    }

    fn linear(&self, x: Rows<Self>, weight: &CubeTensor<R>, bias: Option<&Vector<Self>>) -> Rows<Self> {
        self.fused_linear(Input::Rows(x), weight, bias, None)
    }

    fn fused_linear(
        &self,
        input: Input<Self>,
        weight: &CubeTensor<R>,
        bias: Option<&Vector<Self>>,
        residual: Option<Rows<Self>>,
    ) -> Rows<Self> {
        let is_on_tensor_cores = tensor_cores::can_multiply(self, weight.dtype, dims(weight)[1]);
        let dtype = if is_on_tensor_cores { weight.dtype } else { DType::F32 };
        let x = match input {
            Input::Rows(x) => dense(x),
            Input::Normed(x, norm) => norm::norm(self, dense(x), norm, dtype),
            Input::Activated(x, activation) => rowwise::activate(self, dense(x), activation, false, dtype),
            Input::Gated(x, activation) => rowwise::activate(self, dense(x), activation, true, dtype),
        };
        let addends = Addends { bias: bias.cloned().map(dense), residual: residual.map(dense) };
        if is_on_tensor_cores {
            rows(tensor_cores::linear(self, x, weight, &addends))
        } else {
            rows(linear::linear(self, x, weight, &addends))
        }
    }

    fn norm(&self, x: Rows<Self>, norm: &Norm<Self>) -> Rows<Self> {
        rows(norm::norm(self, dense(x), norm, DType::F32))
    }

    fn norm_heads(&self, qkv: Rows<Self>, heads: Heads, norms: &[Norm<Self>; 2]) -> Rows<Self> {
        rows(norm::norm_heads(self, dense(qkv), heads, norms))
    }

    fn add(&self, x: Rows<Self>, y: Rows<Self>) -> Rows<Self> {
        rows(rowwise::add(self, dense(x), dense(y)))
    }

    fn activate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        rows(rowwise::activate(self, dense(x), activation, false, DType::F32))
    }

    fn gate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        rows(rowwise::activate(self, dense(x), activation, true, DType::F32))
    }

    fn pool(&self, layers: usize, heads: Heads, element: Element) -> Pool<R> {
        Pool::new(self, layers, heads, self.dtype(element))
    }

    fn page_bytes(&self, pool: &Pool<R>) -> usize {
        pool.page_bytes()
    }

    fn most_bytes(&self, pool: &Pool<R>) -> usize {
        pool.most_bytes()
    }

    fn prepare(&self, pool: &mut Pool<R>, pass: &Pass) -> io::Result<()> {
        pool.prepare(self, pass)
    }

    fn copy_pages(&self, pool: &mut Pool<R>, copies: &[(PageId, PageId)]) {
        pool.copy_pages(self, copies);
    }

    fn attend(
        &self,
        qkv: Rows<Self>,
        angles: Option<&Rows<Self>>,
        pool: &mut Pool<R>,
        attention: Attention,
        _: &Pass,
    ) -> Rows<Self> {
        let qkv = pool.store(self, dense(qkv), angles.cloned().map(dense), attention.layer);
        // The kernels count in 32 bits.
        let attention = Attention { window: attention.window.min(i32::MAX as usize), ..attention };
        let output = self.empty([dims(&qkv)[0], pool.heads.queries * pool.heads.dim], DType::F32);
        if tensor_cores::can_multiply(self, pool.dtype(), pool.heads.dim) {
            tensor_cores::attend(self, &qkv, pool, attention, &output);
        } else {
            attention::attend(self, &qkv, pool, attention, &output);
        }
        rows(output)
    }
}
