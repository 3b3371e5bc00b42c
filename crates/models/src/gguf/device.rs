//! Which of llama.cpp's devices a model goes on.

use llama_cpp_2::{LlamaBackendDevice, list_llama_ggml_backend_devices};
use unloop_core::{Result, require};

use crate::Device;

/// The GPUs that share the layers. With none, it all runs on the CPU.
pub fn gpus(device: Device) -> Result<Vec<LlamaBackendDevice>> {
    let (backends, feature): (&[&str], _) = match device {
        Device::Auto | Device::Cpu => return Ok(Vec::new()),
        Device::Cuda => (&["CUDA"], "cuda"),
        Device::Wgpu => (&["Vulkan", "MTL"], "vulkan"),
    };
    std::sync::LazyLock::force(&super::file::BACKEND);
    let mut gpus = list_llama_ggml_backend_devices();
    gpus.retain(|gpu| backends.contains(&gpu.backend.as_str()));
    require!(
        !gpus.is_empty(),
        "llama.cpp has no such GPU; build with --features gguf,llama-cpp-2/{feature} and install the driver, or use --device cpu"
    );
    Ok(gpus)
}
