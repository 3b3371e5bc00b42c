//! Language models on burn, from the Hugging Face Hub or a folder; GGUF files on llama.cpp; and the way from a name to a model.

mod architectures;
mod chat;
mod checkpoint;
mod delivery;
#[cfg(feature = "gguf")]
mod gguf;
mod hub;
mod memory;
mod origin;
mod pages;
#[cfg(test)]
mod tests;
mod tokenizer;
mod transformer;
mod weights;

use std::path::Path;
use std::sync::Arc;

#[doc(hidden)]
pub use unloop_core::AnyModel;
use unloop_core::{Model, Precision, Result, TableModel, Vocabulary, mistake, read_text};
use unloop_kernels::Cpu;

use crate::architectures::Config;
use crate::checkpoint::{Checkpoint, FILE_LIMIT};
pub use crate::hub::fetch_dataset;
#[doc(hidden)]
pub use inventory;

/// A kind of model from outside this crate. [`register_model!`] makes one.
pub struct Loader {
    pub scheme: &'static str,
    pub load: fn(&str) -> Result<AnyModel>,
}

inventory::collect!(Loader);

/// Makes the model name `SCHEME:REST` call a function from `REST` to a [`Model`].
#[macro_export]
macro_rules! register_model {
    ($scheme:literal, $load:path) => {
        $crate::inventory::submit! {
            $crate::Loader { scheme: $scheme, load: |rest| $load(rest).map($crate::AnyModel::new) }
        }
    };
}

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
    Wgpu,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub precision: Precision,
    pub device: Device,
}

enum Source {
    Ready(AnyModel),
    Checkpoint(Arc<Checkpoint>),
    #[cfg(feature = "gguf")]
    Gguf,
}

#[cfg(not(all(feature = "cuda", feature = "gguf", feature = "wgpu")))]
fn not_built(feature: &str) -> unloop_core::Error {
    mistake!(
        "this program was built without `{feature}`; build or install it again with --features {feature}"
    )
}

fn find(name: &str) -> Result<Source> {
    let ((scheme, rest), path) = (name.split_once(':').unwrap_or((name, "")), Path::new(name));
    match inventory::iter::<Loader>().find(|loader| loader.scheme == scheme) {
        Some(loader) => (loader.load)(rest).map(Source::Ready),
        None if !path.is_file() => {
            Checkpoint::open(name).map(|checkpoint| Source::Checkpoint(Arc::new(checkpoint)))
        }
        None if !name.to_lowercase().ends_with(".gguf") => {
            load_table(path).map(AnyModel::new).map(Source::Ready)
        }
        #[cfg(feature = "gguf")]
        None => Ok(Source::Gguf),
        #[cfg(not(feature = "gguf"))]
        None => Err(not_built("gguf")),
    }
}

/// Loads a model by its Hub name (`OWNER/NAME` or `OWNER/NAME@REVISION`), its folder, its GGUF file
/// or its JSON table.
pub fn load(name: &str, options: Options) -> Result<AnyModel> {
    let loaded = find(name).and_then(|source| match source {
        Source::Ready(model) => Ok(model),
        Source::Checkpoint(checkpoint) => load_checkpoint(&checkpoint, options),
        #[cfg(feature = "gguf")]
        Source::Gguf => gguf::load(Path::new(name), options).map(AnyModel::new),
    });
    loaded.map_err(|error| error.within(format!("model {name}")))
}

fn load_checkpoint(checkpoint: &Arc<Checkpoint>, options: Options) -> Result<AnyModel> {
    let half = options.precision == Precision::Checkpoint;
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    let missing = |error| unloop_core::failure!("{error}");
    match options.device {
        Device::Cpu => architectures::load(checkpoint, cpu(half)?),
        #[cfg(feature = "cuda")]
        Device::Cuda => architectures::load(checkpoint, unloop_kernels::gpu::cuda(half).map_err(missing)?),
        #[cfg(not(feature = "cuda"))]
        Device::Cuda => Err(not_built("cuda")),
        #[cfg(feature = "wgpu")]
        Device::Wgpu => architectures::load(checkpoint, unloop_kernels::gpu::wgpu(half).map_err(missing)?),
        #[cfg(not(feature = "wgpu"))]
        Device::Wgpu => Err(not_built("wgpu")),
    }
}

/// A model's vocabulary and the length of its context, without its weights.
pub fn outline(name: &str) -> Result<(Arc<Vocabulary>, usize)> {
    let outline = find(name).and_then(|source| match source {
        Source::Ready(model) => Ok((model.vocabulary().clone(), model.capacity().context)),
        Source::Checkpoint(checkpoint) => {
            let shape = Config::read(&checkpoint)?.shape();
            Ok((Arc::new(tokenizer::vocabulary(&checkpoint, shape.vocabulary)?), shape.context))
        }
        #[cfg(feature = "gguf")]
        Source::Gguf => gguf::outline(Path::new(name)),
    });
    outline.map_err(|error| error.within(format!("model {name}")))
}

pub fn load_table(path: &Path) -> Result<TableModel> {
    if path
        .extension()
        .is_some_and(|extension| ["gguf", "safetensors", "bin"].iter().any(|known| extension == *known))
    {
        return Err(mistake!(
            "weights alone cannot be loaded; give a folder with config.json and safetensors"
        ));
    }
    TableModel::from_json(&read_text(path, FILE_LIMIT)?)
}

fn cpu(half: bool) -> Result<Cpu> {
    match std::env::var("UNLOOP_SIMD").as_deref() {
        Ok("avx2") => {
            Cpu::avx2().ok_or_else(|| mistake!("UNLOOP_SIMD is avx2, which this CPU does not have"))
        }
        Ok("") | Err(_) => Ok(Cpu::new(half)),
        Ok(other) => Err(mistake!("UNLOOP_SIMD is `{other}`; set it to avx2, or unset it")),
    }
}
