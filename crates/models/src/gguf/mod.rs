//! GGUF files, run by llama.cpp.

mod cache;
mod device;
mod file;

use std::path::Path;
use std::sync::Arc;

use unloop_core::{AnyModel, Capacity, Result, Vocabulary};

use self::cache::LlamaCache;
use crate::origin::Origin;
use crate::sequences::SequenceModel;
use crate::{Options, memory};

pub fn outline(path: &Path) -> Result<(Arc<Vocabulary>, usize)> {
    let model = file::open_header(path)?;
    Ok((Arc::new(file::vocabulary(&model)?), file::context(&model)?))
}

pub fn load(path: &Path, options: Options) -> Result<AnyModel> {
    options.refuse_int8("a GGUF file")?;
    let (files, gpus) = (file::parts(path), device::gpus(options.device)?);
    if gpus.is_empty() {
        memory::check_fits(memory::size_of_files(&files))?;
    }
    let origin = Origin::new(files.clone());
    let model = file::open(path, &gpus)?;
    let context = file::context(&model)?;
    let vocabulary = Arc::new(file::vocabulary(&model)?);
    let names = gpus.iter().map(|gpu| format!(" {} {}", gpu.backend, gpu.description));
    let kernels = ["llama.cpp".to_owned()].into_iter().chain(names).collect();
    let spare_bytes = if gpus.is_empty() {
        memory::spare(&files)
    } else {
        // Asked again, now that the weights are there.
        device::gpus(options.device)?.iter().map(|gpu| gpu.memory_free / 2).sum()
    };
    let mut cache = LlamaCache::new(model, options.precision, origin, kernels);
    let capacity = Capacity { context, spare_bytes, ..cache.measure_capacity()? };
    Ok(AnyModel::new(SequenceModel::new(cache, vocabulary, capacity)))
}
