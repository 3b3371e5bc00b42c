//! The kernels on a GPU, written once in CubeCL for CUDA and for wgpu.
//!
//! Rows are f32. Weights, the inputs of large products and the KV pool are 16-bit if the checkpoint is.

mod attention;
mod device;
mod linear;
mod rowwise;
mod selection;

use std::io;

use burn::tensor::{Bytes, DType, Int, Shape, Tensor, TensorData, TensorMetadata, TensorPrimitive};
use burn_cubecl::kernel::{cast, into_contiguous};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeRuntime};
use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, CubeDim};

use self::attention::Pool;
#[cfg(feature = "cuda")]
pub use self::device::cuda;
#[cfg(feature = "wgpu")]
pub use self::device::wgpu;
pub use self::selection::{Change, SelectionReply, SelectionRequest};
use crate::{Activation, Attention, Element, Heads, Kernels, Norm, PageId, Pass, Rows, Stored, Vector};

pub use burn_cubecl::CubeRuntime as Runtime;

/// The units that work together on a row.
const UNITS: usize = 256;

/// The kernels on one device. Clones share it.
#[derive(Clone)]
pub struct Gpu<R: CubeRuntime> {
    client: ComputeClient<R>,
    name: String,
    /// Whether 16-bit weights stay 16-bit.
    half: bool,
    /// The device's memory, where the driver says.
    memory: Option<usize>,
    /// burn's matrix product takes minutes to compile. Through a pointer, only this crate compiles it.
    product: linear::MatmulFn<R>,
}

impl<R: CubeRuntime> Gpu<R> {
    /// How the device holds a checkpoint's elements. WGSL has no bf16.
    fn dtype(&self, element: Element) -> DType {
        let choices = match element {
            Element::Bf16 if self.half => &[DType::BF16, DType::F16][..],
            Element::F16 if self.half => &[DType::F16],
            _ => &[],
        };
        let is_supported =
            |dtype: &DType| self.client.properties().supports_type(cubecl::ir::StorageType::from(*dtype));
        choices.iter().copied().find(is_supported).unwrap_or(DType::F32)
    }

    fn largest_buffer(&self) -> usize {
        // The kernels index with 32 bits.
        self.client.properties().memory.max_page_size.min(u32::MAX.into()) as usize
    }

    fn check_room(&self, bytes: usize) -> io::Result<()> {
        let most = self.largest_buffer().min(self.free().unwrap_or(usize::MAX));
        if bytes > most {
            return Err(io::Error::other(format!(
                "{} MB are needed at once, and the GPU has room for {} MB",
                bytes >> 20,
                most >> 20
            )));
        }
        Ok(())
    }

    fn free(&self) -> Option<usize> {
        Some(self.memory?.saturating_sub(self.client.memory_usage().ok()?.bytes_in_use as usize))
    }

    fn tensor(&self, handle: cubecl::server::Handle, shape: [usize; 2], dtype: DType) -> CubeTensor<R> {
        CubeTensor::new_contiguous(self.client.clone(), Default::default(), Shape::new(shape), handle, dtype)
    }

    fn empty(&self, shape: [usize; 2], dtype: DType) -> CubeTensor<R> {
        self.tensor(self.client.empty(shape[0] * shape[1] * dtype.size()), shape, dtype)
    }

    fn upload(&self, words: &[u32]) -> CubeTensor<R> {
        self.tensor(self.client.create_from_slice(bytemuck::cast_slice(words)), [1, words.len()], DType::U32)
    }

    /// A launch with a unit for each of `len` values.
    fn spread(&self, len: usize) -> (CubeCount, CubeDim) {
        let dim = CubeDim::new_1d(UNITS as u32);
        (cubecl::calculate_cube_count_elemwise(&self.client, len, dim), dim)
    }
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
        let is_uniform = parts.iter().all(|part| part.element == parts[0].element);
        let dtype = self.dtype(if is_uniform { parts[0].element } else { Element::F32 });
        let shape = [parts.iter().map(|part| part.outputs).sum(), parts[0].inputs];
        self.check_room(shape[0] * shape[1] * dtype.size())?;
        let values = TensorData::new(parts.iter().flat_map(Stored::values).collect(), shape);
        let bytes: Bytes = values.convert_dtype(dtype).bytes;
        Ok(self.tensor(self.client.create(bytes), shape, dtype))
    }

    fn embed(&self, table: &CubeTensor<R>, ids: &[u32]) -> Rows<Self> {
        let chosen = rows(table.clone()).select(0, Tensor::<_, 1, Int>::from_data(ids, &Default::default()));
        rows(cast(dense(chosen), DType::F32))
    }

    fn linear(&self, x: Rows<Self>, weight: &CubeTensor<R>, bias: Option<&Vector<Self>>) -> Rows<Self> {
        let product = rows(linear::linear(self, dense(x), weight));
        if let Some(bias) = bias { product + bias.clone().unsqueeze() } else { product }
    }

    fn norm(&self, x: Rows<Self>, norm: &Norm<Self>) -> Rows<Self> {
        rows(rowwise::norm(self, dense(x), norm))
    }

    fn activate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        rows(rowwise::activate(self, dense(x), activation, false))
    }

    fn gate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        rows(rowwise::activate(self, dense(x), activation, true))
    }

    fn rotate(&self, qkv: Rows<Self>, heads: Heads, angles: &Rows<Self>) -> Rows<Self> {
        rows(rowwise::rotate(self, dense(qkv), heads, dense(angles.clone())))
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

    fn copy_page(&self, pool: &mut Pool<R>, from: PageId, to: PageId) {
        pool.copy_page(self, from, to);
    }

    fn attend(&self, qkv: Rows<Self>, pool: &mut Pool<R>, attention: Attention, _: &Pass) -> Rows<Self> {
        rows(pool.attend(self, dense(qkv), attention))
    }
}
