//! GGUF files, run by llama.cpp.

mod cache;
mod file;

use std::path::Path;
use std::sync::Arc;

use unloop_core::{AnyModel, Capacity, Precision, Result, Vocabulary, require};

use self::cache::LlamaCache;
use crate::origin::Origin;
use crate::sequences::SequenceModel;
use crate::{Device, Options, memory};

pub fn outline(path: &Path) -> Result<(Arc<Vocabulary>, usize)> {
    let model = file::open(path, false)?;
    Ok((Arc::new(file::vocabulary(&model)?), file::context(&model)?))
}

pub fn load(path: &Path, options: Options) -> Result<AnyModel> {
    require!(
        matches!(options.device, Device::Auto | Device::Cpu),
        "GGUF files run on the CPU; leave out --device, or use safetensors"
    );
    options.refuse_int8("a GGUF file")?;
    let files = file::parts(path);
    memory::check_fits(&files)?;
    let origin = Origin::new(files.clone());
    let model = file::open(path, true)?;
    let capacity = Capacity {
        context: file::context(&model)?,
        page_bytes: file::values_per_token(&model) * if options.precision == Precision::F32 { 4 } else { 2 },
        // A recurrent state cannot drop a rejected draft without a replay.
        cheap_rows: if model.is_recurrent() || model.is_hybrid() { 1 } else { 4 },
        spare_bytes: memory::spare(&files),
        ..Capacity::default()
    };
    let vocabulary = Arc::new(file::vocabulary(&model)?);
    let cache = LlamaCache::new(model, options.precision, origin);
    Ok(AnyModel::new(SequenceModel::new(cache, vocabulary, capacity)))
}
