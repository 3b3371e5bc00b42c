//! How a model is set up.

use unloop_core::Precision;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Device {
    /// The processor, with the best SIMD that it has.
    #[default]
    Cpu,
    /// The first NVIDIA GPU. It needs the `cuda` feature.
    Cuda,
    /// A GPU through Vulkan, Metal or DirectX. It needs the `wgpu` feature.
    Wgpu,
}

/// How [`load`](crate::load) sets a model up. Tables ignore these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether 16-bit arithmetic is allowed.
    pub precision: Precision,
    /// Where it runs. A GGUF file needs the CPU.
    pub device: Device,
}
