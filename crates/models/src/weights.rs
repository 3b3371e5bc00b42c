//! Reads tensors from safetensors files, and checks their shapes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use burn_tensor::{Tensor, TensorData};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use unloop_core::{Result, failure, mistake, require};
use unloop_kernels::{Element, Input, Kernels, MappedFile, Norm, Rows, Stored, Vector};

use crate::checkpoint::{Checkpoint, USE_TRANSFORMERS, read_json};

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
/// What checkpoints put before a tensor's name: that of the base model, or of the text model among others.
const PREFIXES: [&str; 5] =
    ["language_model.model.", "language_model.", "model.language_model.", "model.", "transformer."];

/// The checkpoint's weight files: one, or the shards that its index names.
pub fn weight_files(checkpoint: &Checkpoint) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct ShardIndex {
        weight_map: BTreeMap<String, String>,
    }
    if let Some(single) = checkpoint.local(SINGLE) {
        return Ok(vec![single]);
    }
    if checkpoint.local(INDEX).is_none()
        && let Some(single) = checkpoint.optional(SINGLE)?
    {
        return Ok(vec![single]);
    }
    let missing = || {
        mistake!("it has no safetensors weights: {SINGLE} is missing; for .bin weights, {USE_TRANSFORMERS}")
    };
    let index = checkpoint.optional(INDEX)?.ok_or_else(missing)?;
    let shards: BTreeSet<String> = read_json::<ShardIndex>(&index)?.weight_map.into_values().collect();
    shards.iter().map(|shard| checkpoint.file(shard)).collect()
}

pub fn map_file(path: &Path) -> Result<MappedFile> {
    MappedFile::open(path).map_err(|error| failure!("cannot read {}", path.display()).because(error))
}

fn element(dtype: Dtype) -> Option<Element> {
    match dtype {
        Dtype::F32 => Some(Element::F32),
        Dtype::F16 => Some(Element::F16),
        Dtype::BF16 => Some(Element::Bf16),
        _ => None,
    }
}

struct TensorLocation {
    file: usize,
    bytes: Range<usize>,
    dtype: Dtype,
    shape: Vec<usize>,
}

/// A checkpoint's tensors, handed out in the form that the kernels want.
pub struct Weights<'a, K> {
    kernels: &'a K,
    files: Vec<MappedFile>,
    tensors: HashMap<String, TensorLocation>,
}

pub struct Linear<K: Kernels> {
    weight: K::Matrix,
    bias: Option<Vector<K>>,
}

impl<K: Kernels> Linear<K> {
    pub fn apply(&self, kernels: &K, input: Input<K>) -> Rows<K> {
        kernels.fused_linear(input, &self.weight, self.bias.as_ref(), None)
    }

    pub fn add_to(&self, kernels: &K, residual: Rows<K>, input: Input<K>) -> Rows<K> {
        kernels.fused_linear(input, &self.weight, self.bias.as_ref(), Some(residual))
    }
}

impl<'a, K: Kernels> Weights<'a, K> {
    pub fn open(kernels: &'a K, paths: &[PathBuf]) -> Result<Self> {
        let (mut files, mut tensors) = (Vec::new(), HashMap::new());
        for path in paths {
            let file = map_file(path)?;
            let (header, metadata) = SafeTensors::read_metadata(file.bytes()).map_err(|error| {
                mistake!("{} is truncated or damaged ({error}); delete it and get it again", path.display())
            })?;
            for (name, info) in metadata.tensors() {
                let name = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
                let [start, end] = [info.data_offsets.0, info.data_offsets.1]
                    .map(|offset| size_of::<u64>() + header + offset);
                tensors.insert(
                    name.to_owned(),
                    TensorLocation {
                        file: files.len(),
                        bytes: start..end,
                        dtype: info.dtype,
                        shape: info.shape.clone(),
                    },
                );
            }
            files.push(file);
        }
        Ok(Self { kernels, files, tensors })
    }

    fn tensor(&self, name: &str, shape: &[usize]) -> Result<(&[u8], Element)> {
        let found = self.tensors.get(name).ok_or_else(|| mistake!("its weights have no tensor `{name}`"))?;
        require!(
            found.shape == shape,
            "`{name}` has the shape {:?}, but config.json implies {shape:?}",
            found.shape
        );
        let element = element(found.dtype).ok_or_else(|| {
            mistake!(
                "`{name}` is stored as {:?}; take a checkpoint in f32, f16 or bf16, or {USE_TRANSFORMERS}",
                found.dtype
            )
        })?;
        Ok((&self.files[found.file].bytes()[found.bytes.clone()], element))
    }

    /// The tensors `NAME.SUFFIX` of each `(name, len)`, end to end.
    fn vector(&self, parts: &[(&str, usize)], suffix: &str) -> Result<Vector<K>> {
        let mut values = Vec::new();
        for &(name, len) in parts {
            let (bytes, element) = self.tensor(&format!("{name}.{suffix}"), &[len])?;
            values.extend((0..len).map(|index| element.read(bytes, index)));
        }
        let shape = [values.len()];
        Ok(Tensor::from_data(TensorData::new(values, shape), &Default::default()))
    }

    fn packed(&self, parts: &[(&str, usize)], inputs: usize, transposed: bool) -> Result<K::Matrix> {
        let stored = |&(name, outputs): &(&str, usize)| {
            let shape = if transposed { [inputs, outputs] } else { [outputs, inputs] };
            let (bytes, element) = self.tensor(&format!("{name}.weight"), &shape)?;
            Ok(Stored { bytes, element, outputs, inputs, transposed })
        };
        let matrix = self.kernels.matrix(&parts.iter().map(stored).collect::<Result<Vec<_>>>()?);
        for file in &self.files {
            file.release();
        }
        matrix.map_err(|error| {
            failure!("its weights do not fit ({error}); use a smaller model or a quantised GGUF file")
        })
    }

    /// What the largest tensor is stored as.
    pub fn element(&self) -> Element {
        // Names break a tie, which the map's order would break differently in each process.
        let largest = self.tensors.iter().max_by_key(|(name, tensor)| (tensor.bytes.len(), *name));
        largest.and_then(|(_, tensor)| element(tensor.dtype)).unwrap_or(Element::F32)
    }

    /// An embedding, or an output head.
    pub fn table(&self, name: &str, rows: usize, width: usize) -> Result<K::Matrix> {
        self.packed(&[(name, rows)], width, false)
    }

    /// The output head, unless the `embedding` serves as that. As in transformers, one that is stored
    /// and differs is used even where the config says that the two are tied.
    pub fn head(
        &self,
        embedding: &str,
        is_tied: bool,
        rows: usize,
        width: usize,
    ) -> Result<Option<K::Matrix>> {
        let bytes =
            |name: &str| self.tensor(&format!("{name}.weight"), &[rows, width]).map(|(bytes, _)| bytes);
        let is_stored = self.tensors.contains_key("lm_head.weight");
        let is_own = !is_tied || (is_stored && bytes("lm_head")? != bytes(embedding)?);
        is_own.then(|| self.table("lm_head", rows, width)).transpose()
    }

    /// Layers that read the same input, each as `(name, outputs)`, fused into one.
    pub fn linear(&self, parts: &[(&str, usize)], inputs: usize, bias: bool) -> Result<Linear<K>> {
        Ok(Linear {
            weight: self.packed(parts, inputs, false)?,
            bias: bias.then(|| self.vector(parts, "bias")).transpose()?,
        })
    }

    /// A linear layer as GPT-2 stores it: transposed, with a bias.
    pub fn conv1d(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear<K>> {
        let parts = [(name, outputs)];
        Ok(Linear { weight: self.packed(&parts, inputs, true)?, bias: Some(self.vector(&parts, "bias")?) })
    }

    pub fn rms_norm(&self, name: &str, width: usize, epsilon: f32) -> Result<Norm<K>> {
        Ok(Norm { weight: self.vector(&[(name, width)], "weight")?, bias: None, epsilon })
    }

    pub fn layer_norm(&self, name: &str, width: usize, epsilon: f32) -> Result<Norm<K>> {
        Ok(Norm {
            bias: Some(self.vector(&[(name, width)], "bias")?),
            ..self.rms_norm(name, width, epsilon)?
        })
    }
}
