//! Buffers on the device: persistent ones for weights and the KV pool, and temporary ones for rows.

use std::borrow::Cow;
use std::io;

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::{Bytes, DType, Shape, TensorData};
use cubecl::ir::StorageType;
use cubecl::server::Handle;

use super::Gpu;
use crate::{Element, Stored};

impl<R: CubeRuntime> Gpu<R> {
    /// How the device holds a checkpoint's elements. WGSL has no bf16.
    pub(super) fn dtype(&self, element: Element) -> DType {
        let choices = match element {
            Element::Bf16 if self.half => &[DType::BF16, DType::F16][..],
            Element::F16 if self.half => &[DType::F16],
            _ => &[],
        };
        let is_supported = |dtype: &DType| self.client.properties().supports_type(StorageType::from(*dtype));
        choices.iter().copied().find(is_supported).unwrap_or(DType::F32)
    }

    pub(super) fn largest_buffer(&self) -> usize {
        // The kernels index with 32 bits.
        self.client.properties().memory.max_page_size.min(u32::MAX.into()) as usize
    }

    /// The memory that no program is using, where the driver says.
    pub(super) fn free_memory(&self) -> Option<usize> {
        // Only the device's own thread has its context.
        self.client.exclusive(self.free_bytes).ok()?
    }

    /// Makes a buffer of exactly this size. Temporary ones are cut from blocks of up to a quarter of the device.
    pub(super) fn persistent(
        &self,
        shape: [usize; 2],
        dtype: DType,
        allocate: impl FnOnce(usize) -> Handle + Send,
    ) -> io::Result<CubeTensor<R>> {
        let bytes = shape[0] * shape[1] * dtype.size();
        let most = self.largest_buffer().min(self.free_memory().unwrap_or(usize::MAX));
        if bytes > most {
            let [bytes, most] = [bytes >> 20, most >> 20];
            return Err(io::Error::other(format!(
                "{bytes} MB are needed at once, and the GPU has room for {most} MB"
            )));
        }
        let handle = self.client.memory_persistent_allocation(bytes, allocate).map_err(io::Error::other)?;
        self.finish()?;
        Ok(self.tensor(handle, shape, dtype))
    }

    /// Gives the memory of dropped buffers back to the driver.
    pub(super) fn release(&self) -> io::Result<()> {
        self.finish()?;
        self.client.memory_cleanup();
        self.client.flush().map_err(io::Error::other)?;
        self.finish()
    }

    pub(super) fn upload_weights(&self, parts: &[Stored]) -> io::Result<CubeTensor<R>> {
        let is_uniform = parts.iter().all(|part| part.element == parts[0].element);
        let dtype = self.dtype(if is_uniform { parts[0].element } else { Element::F32 });
        let shape = [parts.iter().map(|part| part.outputs).sum(), parts[0].inputs];
        let bytes = parts.iter().map(|part| bytes_as(dtype, part)).collect::<Vec<_>>().concat();
        self.persistent(shape, dtype, |_| self.client.create(Bytes::from_bytes_vec(bytes)))
    }

    pub(super) fn empty(&self, shape: [usize; 2], dtype: DType) -> CubeTensor<R> {
        self.tensor(self.client.empty(shape[0] * shape[1] * dtype.size()), shape, dtype)
    }

    pub(super) fn upload(&self, words: &[u32]) -> CubeTensor<R> {
        self.tensor(self.client.create_from_slice(bytemuck::cast_slice(words)), [1, words.len()], DType::U32)
    }

    fn tensor(&self, handle: Handle, shape: [usize; 2], dtype: DType) -> CubeTensor<R> {
        CubeTensor::new_contiguous(self.client.clone(), Default::default(), Shape::new(shape), handle, dtype)
    }
}

/// The weights, output by output.
fn bytes_as<'a>(dtype: DType, stored: &Stored<'a>) -> Cow<'a, [u8]> {
    let stored_dtype = match stored.element {
        Element::F32 => DType::F32,
        Element::F16 => DType::F16,
        Element::Bf16 => DType::BF16,
    };
    if stored_dtype == dtype && !stored.transposed {
        return stored.bytes.into();
    }
    let values = TensorData::new(stored.values().collect(), [stored.outputs, stored.inputs]);
    values.convert_dtype(dtype).bytes.to_vec().into()
}
