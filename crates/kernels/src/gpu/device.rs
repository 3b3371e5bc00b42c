//! Finding a GPU.

use std::io;
use std::panic::{catch_unwind, set_hook, take_hook};

use super::{Gpu, linear};

/// CubeCL panics when it finds no driver or no device, and offers no way to ask first.
fn attempt<T>(start: fn() -> T, remedy: &str) -> io::Result<T> {
    let hook = take_hook();
    set_hook(Box::new(|_| {}));
    let started = catch_unwind(start);
    set_hook(hook);
    started.map_err(|_| io::Error::other(remedy))
}

/// The first NVIDIA GPU. Unless `half` allows otherwise, everything is f32.
#[cfg(feature = "cuda")]
pub fn cuda(half: bool) -> io::Result<Gpu<cubecl::cuda::CudaRuntime>> {
    use cubecl::Runtime;

    let start = || cubecl::cuda::CudaRuntime::client(&burn_cuda::CudaDevice::default());
    let client =
        attempt(start, "no NVIDIA GPU or driver was found; install the driver, or use --device cpu")?;
    // CubeCL takes a quarter of the memory as its largest buffer.
    let memory = Some(4 * client.properties().memory.max_page_size as usize);
    let name = format!("cuda {:016x}", client.properties().checksum());
    let gpu = Gpu { client, name, half, memory, product: linear::product };
    // Kernels are compiled as they are first used, which needs more than the driver.
    let remedy = "CUDA kernels cannot be compiled; install NVRTC and the CUDA headers, and set CUDA_PATH";
    gpu.check().map_err(|error| io::Error::other(format!("{remedy} ({error})")))?;
    Ok(gpu)
}

/// The best GPU that Vulkan, Metal or DirectX offers. Unless `half` allows otherwise, everything is f32.
#[cfg(feature = "wgpu")]
pub fn wgpu(half: bool) -> io::Result<Gpu<burn_wgpu::WgpuRuntime>> {
    use burn_wgpu::graphics::AutoGraphicsApi;
    use burn_wgpu::{WgpuRuntime, init_setup};
    use cubecl::Runtime;

    // A device can be set up only once.
    static ADAPTER: std::sync::OnceLock<io::Result<String>> = std::sync::OnceLock::new();
    let start =
        || init_setup::<AutoGraphicsApi>(&Default::default(), Default::default()).adapter.get_info().name;
    let remedy = "no Vulkan or Metal device was found; install your GPU's driver, or use --device cpu";
    let adapter =
        ADAPTER.get_or_init(|| attempt(start, remedy)).as_ref().map_err(|_| io::Error::other(remedy))?;
    let client = WgpuRuntime::client(&Default::default());
    let gpu = Gpu { client, name: format!("wgpu {adapter}"), half, memory: None, product: linear::product };
    gpu.check()?;
    Ok(gpu)
}

impl<R: super::Runtime> Gpu<R> {
    /// Runs a kernel, so that a device that cannot is refused before any weights are read.
    fn check(&self) -> io::Result<()> {
        use crate::Kernels;

        self.run(|| {
            let zeros = crate::Rows::<Self>::zeros([1, 1], &Default::default());
            zeros.try_into_data().map(drop).map_err(io::Error::other)
        })
    }
}
