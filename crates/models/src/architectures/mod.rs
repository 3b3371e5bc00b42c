//! A file for each architecture, written once for all kernels.

mod fields;
mod gemma3;
mod gpt2;
mod llama;
mod mistral;
mod qwen;
mod rope;
mod rotary;
mod yarn;

use unloop_core::{Result, Token, mistake, require};
use unloop_kernels::{Heads, Kernels, Pass, Rows};

use self::fields::Fields;
use crate::checkpoint::{Checkpoint, USE_TRANSFORMERS, read_json};
use crate::weights::Weights;

pub trait Architecture<K: Kernels>: Send + Sync {
    /// The last block's output for each token. Their keys and values go into the pool.
    fn hidden(&self, kernels: &K, pool: &mut K::Pool, pass: &Pass, tokens: &[Token]) -> Rows<K>;

    /// Turns the last block's output into hidden states.
    fn final_norm(&self, kernels: &K, hidden: Rows<K>) -> Rows<K>;

    fn logits(&self, kernels: &K, hidden_states: Rows<K>) -> Rows<K>;
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub layers: usize,
    /// How many numbers a hidden state has.
    pub width: usize,
    pub heads: Heads,
    pub context: usize,
    pub vocabulary: usize,
}

pub enum Config {
    Gpt2(gpt2::Config),
    Rotary(rotary::Design),
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.check_has_no_adapter()?;
        Self::parse(Fields::new(read_json(&checkpoint.file("config.json")?)?))
            .map_err(|error| error.within("config.json"))
    }

    fn parse(fields: Fields) -> Result<Self> {
        require!(
            fields.get("quantization_config").is_none(),
            "it is quantised, which is not supported; use the unquantised model or a GGUF file, or {USE_TRANSFORMERS}"
        );
        let config = match fields.get("model_type").and_then(|name| name.as_str()).unwrap_or("") {
            "gemma3" => Self::Rotary(gemma3::design(fields.nested("text_config"))?),
            "gemma3_text" => Self::Rotary(gemma3::design(fields)?),
            "gpt2" => Self::Gpt2(gpt2::Config::read(&fields)?),
            "llama" => Self::Rotary(llama::design(fields)?),
            "mistral" => Self::Rotary(mistral::design(fields)?),
            "qwen2" => Self::Rotary(qwen::design_2(fields)?),
            "qwen3" => Self::Rotary(qwen::design_3(fields)?),
            other => {
                return Err(mistake!(
                    "the architecture `{other}` is not supported; {USE_TRANSFORMERS}, or a GGUF file"
                ));
            }
        };
        let Shape { layers, heads: Heads { queries, keys, dim }, context, vocabulary, .. } = config.shape();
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
            Self::Rotary(design) => design.shape,
        }
    }

    pub fn load<K: Kernels>(&self, weights: &Weights<K>) -> Result<Box<dyn Architecture<K>>> {
        match self {
            Self::Gpt2(config) => Ok(Box::new(gpt2::Gpt2::load(config, weights)?)),
            Self::Rotary(design) => Ok(Box::new(rotary::Rotary::load(design, weights)?)),
        }
    }
}
