//! Language models on burn, from the Hugging Face Hub or a folder, and the way from a name to a model.

mod architectures;
mod chat;
mod checkpoint;
mod hub;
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
use unloop_core::{Model, Precision, Result, TableModel, Vocabulary, decode_text, mistake};
use unloop_kernels::Cpu;

use crate::architectures::Config;
use crate::checkpoint::Checkpoint;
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

enum Source {
    Ready(AnyModel),
    Checkpoint(Arc<Checkpoint>),
}

fn find(name: &str) -> Result<Source> {
    let (scheme, rest) = name.split_once(':').unwrap_or((name, ""));
    match inventory::iter::<Loader>().find(|loader| loader.scheme == scheme) {
        Some(loader) => (loader.load)(rest).map(Source::Ready),
        None if Path::new(name).is_file() => {
            load_table(Path::new(name)).map(AnyModel::new).map(Source::Ready)
        }
        None => Checkpoint::open(name).map(|checkpoint| Source::Checkpoint(Arc::new(checkpoint))),
    }
}

/// Loads a model by its Hub name (`OWNER/NAME` or `OWNER/NAME@REVISION`), its folder, or its JSON table.
pub fn load(name: &str, precision: Precision) -> Result<AnyModel> {
    let loaded = find(name).and_then(|source| match source {
        Source::Ready(model) => Ok(model),
        Source::Checkpoint(checkpoint) => architectures::load(&checkpoint, cpu(precision)?),
    });
    loaded.map_err(|error| error.within(format!("model {name}")))
}

/// A model's vocabulary and the length of its context, without its weights.
pub fn outline(name: &str) -> Result<(Arc<Vocabulary>, usize)> {
    let outline = find(name).and_then(|source| match source {
        Source::Ready(model) => Ok((model.vocabulary().clone(), model.capacity().context)),
        Source::Checkpoint(checkpoint) => {
            let shape = Config::read(&checkpoint)?.shape();
            Ok((Arc::new(tokenizer::vocabulary(&checkpoint, shape.vocabulary)?), shape.context))
        }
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
    let bytes = std::fs::read(path).map_err(|error| mistake!("cannot read {}: {error}", path.display()))?;
    TableModel::from_json(&decode_text(&bytes)?)
}

fn cpu(precision: Precision) -> Result<Cpu> {
    match std::env::var("UNLOOP_SIMD").as_deref() {
        Ok("avx2") => {
            Cpu::avx2().ok_or_else(|| mistake!("UNLOOP_SIMD is avx2, which this CPU does not have"))
        }
        Ok("") | Err(_) => Ok(Cpu::new(precision == Precision::Checkpoint)),
        Ok(other) => Err(mistake!("UNLOOP_SIMD is `{other}`; set it to avx2, or unset it")),
    }
}
