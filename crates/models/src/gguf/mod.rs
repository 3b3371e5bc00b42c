//! GGUF files, run by llama.cpp.

mod file;
mod sequences;

use std::path::Path;
use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use unloop_core::{
    Capacity, Extend, Extended, Model, Precision, Provenance, Result, Token, Vocabulary, require,
};

use self::sequences::{MOST_SEQUENCES, Sequences, TextToRead};
use crate::origin::Origin;
use crate::{Device, Options, memory};

/// A snapshot is only its tokens. llama.cpp's cache serves what it holds of them, and the rest is read again.
#[derive(Clone, Default)]
pub struct Snapshot {
    tokens: Arc<Vec<Token>>,
    len: usize,
}

pub struct Gguf {
    model: Arc<LlamaModel>,
    vocabulary: Arc<Vocabulary>,
    capacity: Capacity,
    precision: Precision,
    origin: Origin,
    /// Made for the first pass, and made again when a pass needs a larger one.
    sequences: Option<Sequences>,
}

pub fn outline(path: &Path) -> Result<(Arc<Vocabulary>, usize)> {
    let model = file::open(path, false)?;
    Ok((Arc::new(file::vocabulary(&model)?), file::context(&model)?))
}

pub fn load(path: &Path, options: Options) -> Result<Gguf> {
    require!(
        options.device == Device::Cpu,
        "GGUF files run on the CPU; leave out --device, or use safetensors"
    );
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
    Ok(Gguf { model, vocabulary, capacity, precision: options.precision, origin, sequences: None })
}

impl Model for Gguf {
    type Snapshot = Snapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn empty(&self) -> Snapshot {
        Snapshot::default()
    }

    fn prefix(&self, of: &Snapshot, len: usize) -> Snapshot {
        Snapshot { tokens: of.tokens.clone(), len }
    }

    fn extend(&mut self, batch: &[Extend<Snapshot>]) -> Result<Vec<Extended<Snapshot>>> {
        let text = |request: &Extend<Snapshot>| {
            let Snapshot { tokens, len } = &request.snapshot;
            request.check(*len, self.capacity.context, &self.vocabulary)?;
            Ok(TextToRead {
                tokens: Arc::new([&tokens[..*len], request.tokens].concat()),
                logits: request.logits,
            })
        };
        let texts: Vec<TextToRead> = batch.iter().map(text).collect::<Result<_>>()?;
        let mut results = Vec::new();
        for texts in texts.chunks(MOST_SEQUENCES) {
            // A failure may leave the cache in any state, so it is put back only after a success.
            let mut sequences =
                Sequences::with_room(self.sequences.take(), &self.model, self.precision, texts)?;
            results.extend(texts.iter().zip(sequences.read(texts)?).map(|(text, logits)| Extended {
                snapshot: Snapshot { tokens: text.tokens.clone(), len: text.tokens.len() },
                logits,
            }));
            self.sequences = Some(sequences);
        }
        Ok(results)
    }

    fn provenance(&self) -> Result<Provenance> {
        self.origin.provenance("llama.cpp".to_owned())
    }

    fn bytes_in_use(&self) -> usize {
        self.sequences.as_ref().map_or(0, Sequences::living_tokens) * self.capacity.page_bytes
    }
}
