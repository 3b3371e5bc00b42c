//! A file for each architecture, written once for all kernels.

mod gpt2;
mod llama;

use std::sync::Arc;

use serde_json::{Map, Value};
use unloop_core::{AnyModel, Result, Token, mistake, require};
use unloop_kernels::{Heads, Kernels, Pass, Rows};

use crate::checkpoint::{Checkpoint, read_json};
use crate::pages::Pages;
use crate::tokenizer;
use crate::transformer::Transformer;
use crate::weights::{Weights, weight_files};

pub trait Architecture<K: Kernels>: Send {
    /// The last block's output for each token. Their keys and values go into the pool.
    fn hidden(&self, kernels: &K, pool: &mut K::Pool, pass: &Pass, tokens: &[Token]) -> Rows<K>;

    fn logits(&self, kernels: &K, hidden: Rows<K>) -> Rows<K>;
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub layers: usize,
    pub heads: Heads,
    pub context: usize,
    pub vocabulary: usize,
}

pub enum Config {
    Gpt2(gpt2::Config),
    Llama(llama::Config),
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let fields: Map<String, Value> = read_json(&checkpoint.file("config.json")?)?;
        Self::parse(fields.into_iter().filter(|(_, value)| !value.is_null()).collect())
            .map_err(|error| error.within("config.json"))
    }

    fn parse(json: Value) -> Result<Self> {
        require!(
            json["quantization_config"].is_null(),
            "`quantization_config` is not supported; use the unquantised model"
        );
        let config = match json["model_type"].as_str() {
            Some("gpt2") => Self::Gpt2(parse(&json, gpt2::ASSUMED)?),
            Some("llama") => Self::Llama(parse(&json, llama::ASSUMED)?),
            other => {
                return Err(mistake!(
                    "the architecture `{}` is not supported; use a gpt2 or llama model",
                    other.unwrap_or("")
                ));
            }
        };
        let Shape { layers, heads: Heads { queries, keys, dim }, context, vocabulary } = config.shape();
        require!(
            [layers, queries, keys, dim, context, vocabulary].iter().all(|&size| size > 0),
            "one of its sizes is 0"
        );
        require!(queries % keys == 0, "{queries} attention heads cannot share {keys} key heads evenly");
        Ok(config)
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Gpt2(config) => config.shape(),
            Self::Llama(config) => config.shape(),
        }
    }
}

/// Fields that would change the arithmetic, as JSON pointers, each with the values that we implement.
type Assumed = &'static [(&'static str, &'static [&'static str])];

fn parse<T: serde::de::DeserializeOwned>(json: &Value, assumed: Assumed) -> Result<T> {
    for (pointer, supported) in assumed {
        let Some(value) = json.pointer(pointer) else { continue };
        let (field, text) = (pointer[1..].replace('/', "."), value.to_string().replace('"', ""));
        require!(
            supported.contains(&&*text),
            "`{field}` is {value}, which is not supported; use a model where it is {}",
            supported[0]
        );
    }
    T::deserialize(json).map_err(|error| mistake!("{error}"))
}

pub fn load<K: Kernels>(checkpoint: &Arc<Checkpoint>, kernels: K) -> Result<AnyModel> {
    let config = Config::read(checkpoint)?;
    let (shape, mut files) = (config.shape(), weight_files(checkpoint)?);
    let build = || -> Result<Box<dyn Architecture<K>>> {
        let weights = Weights::open(&kernels, &files)?;
        Ok(match &config {
            Config::Gpt2(config) => Box::new(gpt2::Gpt2::load(config, &weights)?),
            Config::Llama(config) => Box::new(llama::Llama::load(config, &weights)?),
        })
    };
    let (architecture, vocabulary) =
        rayon::join(build, || tokenizer::vocabulary(checkpoint, shape.vocabulary));
    files.extend(
        ["config.json", "generation_config.json", "tokenizer.json"]
            .into_iter()
            .filter_map(|file| checkpoint.local(file)),
    );
    Ok(AnyModel::new(Transformer {
        architecture: architecture?,
        vocabulary: Arc::new(vocabulary?),
        pool: kernels.pool(shape.layers, shape.heads),
        pages: Pages::default(),
        revision: checkpoint.revision().map(str::to_owned),
        kernels,
        shape,
        files,
    }))
}
