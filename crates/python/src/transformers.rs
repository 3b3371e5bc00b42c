//! `transformers:NAME`: a cache of sequences whose tensors `unloop._transformers` keeps.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use unloop_core::{AnyModel, Capacity, Precision, Provenance, Result, Vocabulary};
use unloop_models::sequences::{Read, Reading, Room, SequenceCache, SequenceModel};
use unloop_models::{Loader, Options, read_vocabulary, spare_memory};

use crate::arrays::from_array;
use crate::errors::call;

const MODULE: &str = "unloop._transformers";

pub fn register() -> Result<()> {
    Loader::new("transformers", load).with_outline(outline).add()
}

#[derive(FromPyObject)]
struct Outline {
    /// Where the tokenizer is saved, for as long as `keeper` lives.
    folder: PathBuf,
    keeper: Py<PyAny>,
    size: usize,
    context: Option<usize>,
}

impl Outline {
    fn read(self) -> Result<(Arc<Vocabulary>, usize)> {
        let vocabulary = read_vocabulary(&self.folder, self.size);
        call(|py| self.keeper.call_method0(py, "cleanup").map(drop))?;
        Ok((Arc::new(vocabulary?), self.context.unwrap_or(usize::MAX)))
    }
}

fn outline(name: &str) -> Result<(Arc<Vocabulary>, usize)> {
    call(|py| py.import(MODULE)?.call_method1("outline", (name,))?.extract::<Outline>())?.read()
}

#[derive(FromPyObject)]
struct Loaded {
    sequences: Py<PyAny>,
    outline: Outline,
    tokenizer_digest: String,
    hidden_size: usize,
    bytes_per_token: usize,
    /// `None` where the model is in the host's memory.
    spare_bytes: Option<usize>,
}

fn load(name: &str, options: Options) -> Result<AnyModel> {
    options.refuse_int8("a model from transformers")?;
    let is_f32 = options.precision == Precision::F32;
    let device = format!("{:?}", options.device).to_lowercase();
    let Loaded { sequences, outline, tokenizer_digest, hidden_size, bytes_per_token, spare_bytes } =
        call(|py| py.import(MODULE)?.call_method1("load", (name, is_f32, device))?.extract())?;
    let (vocabulary, context) = outline.read()?;
    let capacity = Capacity {
        context,
        // A batch that is being rearranged exists twice.
        page_bytes: 2 * bytes_per_token,
        spare_bytes: spare_bytes.unwrap_or_else(|| spare_memory(&[])),
        ..Capacity::default()
    };
    Ok(AnyModel::new(SequenceModel::new(
        TorchCache { sequences, tokenizer_digest, hidden_size },
        vocabulary,
        capacity,
    )))
}

struct TorchCache {
    sequences: Py<PyAny>,
    tokenizer_digest: String,
    hidden_size: usize,
}

fn rows_of<Row: From<Vec<f32>>>(arrays: &[Bound<PyAny>]) -> PyResult<Vec<Row>> {
    arrays.iter().map(|array| from_array(array).map(Row::from)).collect()
}

impl SequenceCache for TorchCache {
    type Checkpoint = Py<PyAny>;

    const MOST_SEQUENCES: usize = 1024;

    fn grow(&mut self, _: Room, _: usize) -> Result<bool> {
        Ok(true)
    }

    fn clear(&mut self) {
        // Not by `call`, which runs nothing after Ctrl-C.
        Python::attach(|py| drop(self.sequences.call_method0(py, "clear")));
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        call(|py| self.sequences.call_method1(py, "copy", (from, to)).map(drop))
    }

    fn cut(&mut self, id: usize, len: usize) -> Result<bool> {
        call(|py| self.sequences.call_method1(py, "cut", (id, len))?.extract(py))
    }

    fn checkpoint(&mut self, id: usize) -> Result<Option<Py<PyAny>>> {
        call(|py| Ok(self.sequences.call_method1(py, "checkpoint", (id,))?.extract(py)?))
    }

    fn restore(&mut self, id: usize, checkpoint: &Py<PyAny>, len: usize) -> Result<bool> {
        call(|py| self.sequences.call_method1(py, "restore", (id, checkpoint, len)).map(|_| true))
    }

    fn read(&mut self, readings: &[Reading]) -> Result<Vec<Read>> {
        call(|py| {
            // Tokens go as bytes: a list of a long text's would take longer to make than a pass takes to run.
            let tuple = |&Reading { id, tokens, held, logits, hidden_states }| {
                (id, bytemuck::cast_slice::<_, u8>(tokens), held, logits, hidden_states)
            };
            let readings: Vec<_> = readings.iter().map(tuple).collect();
            let results: Vec<[Vec<Bound<PyAny>>; 2]> =
                self.sequences.bind(py).call_method1("read", (readings,))?.extract()?;
            let read = |[logits, states]: &[Vec<Bound<PyAny>>; 2]| {
                Ok(Read { logits: rows_of(logits)?, hidden_states: rows_of(states)? })
            };
            results.iter().map(read).collect()
        })
    }

    fn hidden_size(&self) -> Option<usize> {
        Some(self.hidden_size)
    }

    fn provenance(&self) -> Result<Provenance> {
        call(|py| {
            py.import(MODULE)?
                .call_method1("provenance", (&self.sequences, &self.tokenizer_digest))?
                .extract()
        })
    }
}
