//! Language models on burn, from the Hugging Face Hub or a folder; GGUF files on llama.cpp; running servers; and the way from a name to a model.

#![warn(missing_docs)]

mod architectures;
mod chat;
mod checkpoint;
mod environment;
#[cfg(feature = "gguf")]
mod gguf;
mod hub;
mod loader;
mod logits_transfer;
mod memory;
mod network;
mod options;
mod origin;
mod pages;
pub mod sequences;
mod server;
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
use unloop_kernels::{Arithmetic, Cpu};

use crate::architectures::Config;
use crate::checkpoint::{Checkpoint, FILE_LIMIT};
pub use crate::hub::fetch_dataset;
pub use crate::loader::Loader;
pub use crate::memory::spare as spare_memory;
pub use crate::options::{Device, Options};
#[doc(hidden)]
pub use {crate::loader::Registration, inventory};

enum ModelSource {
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

/// A model, as errors name it.
fn label(name: &str) -> String {
    match name.split_once(':') {
        Some((scheme, _)) if server::may_hold_secret(name) => format!("model {scheme}:…"),
        _ => format!("model {name}"),
    }
}

fn find(name: &str, options: Options) -> Result<ModelSource> {
    let (scheme, rest) = name.split_once(':').unwrap_or((name, ""));
    let path = Path::new(name);
    match Loader::of_scheme(scheme)? {
        Some(loader) => (loader.load)(rest, options).map(ModelSource::Ready),
        None if scheme == "transformers" => Err(mistake!(
            "it runs on torch, so it needs the Python package, unloop-lm, with its `transformers` extra"
        )),
        None if !path.is_file() => {
            Checkpoint::open(name).map(|checkpoint| ModelSource::Checkpoint(Arc::new(checkpoint)))
        }
        None if !name.to_lowercase().ends_with(".gguf") => {
            load_table(path).map(AnyModel::new).map(ModelSource::Ready)
        }
        #[cfg(feature = "gguf")]
        None => Ok(ModelSource::Gguf),
        #[cfg(not(feature = "gguf"))]
        None => Err(not_built("gguf")),
    }
}

/// Loads a model by its Hub name (`OWNER/NAME` or `OWNER/NAME@REVISION`), its folder, its GGUF file,
/// its JSON table, or `SCHEME:REST` for a server or another [`Loader`].
pub fn load(name: &str, options: Options) -> Result<AnyModel> {
    let loaded = find(name, options).and_then(|source| match source {
        ModelSource::Ready(model) => Ok(model),
        ModelSource::Checkpoint(checkpoint) => load_checkpoint(&checkpoint, options),
        #[cfg(feature = "gguf")]
        ModelSource::Gguf => gguf::load(Path::new(name), options),
    });
    loaded.map_err(|error| error.within(label(name)))
}

fn load_checkpoint(checkpoint: &Arc<Checkpoint>, options: Options) -> Result<AnyModel> {
    if matches!(options.device, Device::Cuda | Device::Wgpu) {
        options.refuse_int8("a GPU")?;
    }
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    let half = options.precision == Precision::Checkpoint;
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    let missing = |error| unloop_core::failure!("{error}");
    match options.device {
        Device::Auto | Device::Cpu => transformer::load(checkpoint, cpu(options.precision)?),
        #[cfg(feature = "cuda")]
        Device::Cuda => {
            let code = unloop_core::source_digest(&[&unloop_kernels::SOURCE]);
            let cache = environment::caches().join("unloop/kernels").join(code);
            transformer::load(checkpoint, unloop_kernels::gpu::cuda(half, Some(&cache)).map_err(missing)?)
        }
        #[cfg(not(feature = "cuda"))]
        Device::Cuda => Err(not_built("cuda")),
        #[cfg(feature = "wgpu")]
        Device::Wgpu => transformer::load(checkpoint, unloop_kernels::gpu::wgpu(half).map_err(missing)?),
        #[cfg(not(feature = "wgpu"))]
        Device::Wgpu => Err(not_built("wgpu")),
    }
}

/// A model's vocabulary and the length of its context, without its weights.
pub fn outline(name: &str) -> Result<(Arc<Vocabulary>, usize)> {
    if let Some((scheme, rest)) = name.split_once(':')
        && let Some(outline) = Loader::of_scheme(scheme)?.and_then(|loader| loader.outline)
    {
        return outline(rest).map_err(|error| error.within(label(name)));
    }
    let outline = find(name, Options::default()).and_then(|source| match source {
        ModelSource::Ready(model) => Ok((model.vocabulary().clone(), model.capacity().context)),
        ModelSource::Checkpoint(checkpoint) => {
            let shape = Config::read(&checkpoint)?.shape();
            Ok((Arc::new(tokenizer::vocabulary(&checkpoint, shape.vocabulary)?), shape.context))
        }
        #[cfg(feature = "gguf")]
        ModelSource::Gguf => gguf::outline(Path::new(name)),
    });
    outline.map_err(|error| error.within(label(name)))
}

/// The vocabulary of a folder that has `config.json` and a tokenizer's files, for a model with `size` logits.
/// The folder is not read again.
pub fn read_vocabulary(folder: &Path, size: usize) -> Result<Vocabulary> {
    let vocabulary = tokenizer::vocabulary(&Arc::new(Checkpoint::Folder(folder.to_owned())), size)?;
    // A fault in the template is kept until a chat needs it.
    let _ = vocabulary.tokenizer().chat_format();
    Ok(vocabulary)
}

/// Reads a toy model from a JSON table of next-token probabilities.
pub fn load_table(path: &Path) -> Result<TableModel> {
    let extension = path.extension().and_then(|extension| extension.to_str());
    if matches!(extension, Some("gguf" | "safetensors" | "bin")) {
        return Err(mistake!(
            "weights alone cannot be loaded; give a folder with config.json and safetensors"
        ));
    }
    TableModel::from_json(&read_text(path, FILE_LIMIT)?)
}

fn cpu(precision: Precision) -> Result<Cpu> {
    let arithmetic = match precision {
        Precision::Checkpoint => Arithmetic::Bf16,
        Precision::F32 => Arithmetic::F32,
        Precision::Int8 => Arithmetic::Int8,
    };
    let Some(wanted) = environment::variable("UNLOOP_SIMD") else {
        return Ok(Cpu::new(arithmetic));
    };
    let all = Cpu::all(arithmetic);
    all.iter().copied().find(|cpu| cpu.instruction_set() == wanted).ok_or_else(|| {
        let names: Vec<String> = all.iter().map(Cpu::instruction_set).collect();
        mistake!("UNLOOP_SIMD is `{wanted}`; on this CPU, set it to {}, or unset it", names.join(" or "))
    })
}
