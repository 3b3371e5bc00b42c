//! How a model is set up.

use unloop_core::{Error, Precision, Result, mistake, require};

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
    /// How much the arithmetic may round.
    pub precision: Precision,
    /// Where it runs.
    pub device: Device,
}

impl Options {
    /// For a `kind` of model whose weights are not ours to round.
    pub fn refuse_int8(self, kind: &str) -> Result<()> {
        require!(
            self.precision != Precision::Int8,
            "the precision int8 is for safetensors on the CPU, and not for {kind}; leave it out"
        );
        Ok(())
    }
}
