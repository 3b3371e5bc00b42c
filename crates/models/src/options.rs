//! How a model is set up.

use unloop_core::{Error, Precision, Result, mistake};

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Device {
    /// The processor, unless a kind of model has a better default, as transformers' has.
    #[default]
    Auto,
    /// The processor, with the best SIMD that it has.
    Cpu,
    /// The first NVIDIA GPU. It needs the `cuda` feature.
    Cuda,
    /// A GPU through Vulkan, Metal or DirectX. It needs the `wgpu` feature.
    Wgpu,
}

impl std::str::FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            "wgpu" => Ok(Self::Wgpu),
            _ => Err(mistake!("`device` takes auto, cpu, cuda or wgpu, not `{name}`")),
        }
    }
}

/// How [`load`](crate::load) sets a model up. Tables ignore these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether 16-bit arithmetic is allowed.
    pub precision: Precision,
    /// Where it runs. A GGUF file needs the CPU.
    pub device: Device,
}
