//! Finding a GPU.

use std::io;
use std::panic::{UnwindSafe, catch_unwind, set_hook, take_hook};

use super::{Faults, Gpu};

/// CubeCL panics when it finds no driver or no device, and offers no way to ask first.
fn attempt<T>(start: impl FnOnce() -> T + UnwindSafe, remedy: &str) -> io::Result<T> {
    let hook = take_hook();
    set_hook(Box::new(|_| {}));
    let started = catch_unwind(start);
    set_hook(hook);
    started.map_err(|_| io::Error::other(remedy))
}

/// The first NVIDIA GPU. Unless `half` allows otherwise, everything is f32.
///
/// Compiled kernels are kept in `cache`, which must be another folder whenever [`SOURCE`](crate::SOURCE) differs.
#[cfg(feature = "cuda")]
pub fn cuda(half: bool, cache: Option<&std::path::Path>) -> io::Result<Gpu<cubecl::cuda::CudaRuntime>> {
    use cubecl::Runtime;
    use cudarc::driver::result::{device, mem_get_info};

    let start = || {
        if let Some(cache) = cache {
            super::ptx_cache::keep_in(cache);
        }
        cubecl::cuda::CudaRuntime::client(&burn_cuda::CudaDevice::default())
    };
    let client =
        attempt(start, "no NVIDIA GPU or driver was found; install the driver, or use --device cpu")?;
    let model = device::get(0).and_then(device::get_name).map_err(io::Error::other)?;
    let free_bytes = || mem_get_info().ok().map(|(free, _total)| free);
    let gpu = Gpu { client, name: format!("cuda {model}"), half, free_bytes, faults: Faults::watch() };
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
    let gpu =
        Gpu { client, name: format!("wgpu {adapter}"), half, free_bytes: || None, faults: Faults::watch() };
    gpu.check()?;
    Ok(gpu)
}

/// The device that tests run on: wgpu if it is built in, since that needs no GPU, and otherwise CUDA.
#[doc(hidden)]
pub fn for_tests(half: bool) -> Gpu<impl super::Runtime> {
    cfg_select! {
        feature = "wgpu" => wgpu(half).unwrap(),
        _ => cuda(half, None).unwrap(),
    }
}

impl<R: super::Runtime> Gpu<R> {
    /// Runs a kernel, so that a device that cannot is refused before any weights are read.
    fn check(&self) -> io::Result<()> {
        use crate::Kernels;

        self.run(|| crate::Rows::<Self>::zeros([1, 1], &Default::default()));
        self.finish()
    }
}
