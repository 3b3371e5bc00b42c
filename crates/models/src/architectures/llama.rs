use burn::tensor::{Tensor, TensorData};
use serde::Deserialize;
use unloop_core::{Result, Token, require};
use unloop_kernels::{Heads, Kernels, Norm, Pass, Rows};

use super::{Architecture, Assumed, Shape};
use crate::weights::{Linear, Weights};

#[derive(Deserialize)]
pub struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    /// transformers 5 keeps this in `rope_parameters`.
    rope_theta: Option<f32>,
    rope_parameters: Option<Rope>,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
}

pub const ASSUMED: Assumed = &[
    ("/hidden_act", &["silu", "swish"]),
    ("/rope_scaling/type", &["default"]),
    ("/rope_scaling/rope_type", &["default"]),
    ("/rope_parameters/rope_type", &["default"]),
    ("/partial_rotary_factor", &["1", "1.0"]),
    ("/rope_interleaved", &["false"]),
];

impl Config {
    pub fn shape(&self) -> Shape {
        let queries = self.num_attention_heads;
        let dim = self.head_dim.unwrap_or(self.hidden_size / queries.max(1));
        let heads = Heads { queries, keys: self.num_key_value_heads.unwrap_or(queries), dim };
        Shape {
            layers: self.num_hidden_layers,
            heads,
            context: self.max_position_embeddings,
            vocabulary: self.vocab_size,
        }
    }

    /// How far each pair of a head turns for one position.
    fn frequencies(&self) -> Vec<f32> {
        let theta = self
            .rope_parameters
            .as_ref()
            .and_then(|rope| rope.rope_theta)
            .or(self.rope_theta)
            .unwrap_or(10_000.0);
        let dim = self.shape().heads.dim;
        (0..dim).step_by(2).map(|index| theta.powf(index as f32 / dim as f32).recip()).collect()
    }
}

struct Block<K: Kernels> {
    attention_norm: Norm<K>,
    qkv: Linear<K>,
    attention_out: Linear<K>,
    mlp_norm: Norm<K>,
    gate_and_up: Linear<K>,
    down: Linear<K>,
}

pub struct Llama<K: Kernels> {
    heads: Heads,
    frequencies: Vec<f32>,
    tokens: K::Matrix,
    blocks: Vec<Block<K>>,
    norm: Norm<K>,
    /// `None` when the token embedding serves.
    head: Option<K::Matrix>,
}

impl<K: Kernels> Llama<K> {
    pub fn load(config: &Config, weights: &Weights<K>) -> Result<Self> {
        let (width, inner, heads) = (config.hidden_size, config.intermediate_size, config.shape().heads);
        require!(heads.dim % 2 == 0, "config.json: a head's size must be even to be rotated");
        let (queries, keys) = (heads.queries * heads.dim, heads.keys * heads.dim);
        let norm = |name: &str| weights.rms_norm(name, width, config.rms_norm_eps);
        let block = |layer: usize| {
            let [q, k, v, o] =
                ["q", "k", "v", "o"].map(|name| format!("layers.{layer}.self_attn.{name}_proj"));
            let [gate, up, down] =
                ["gate", "up", "down"].map(|name| format!("layers.{layer}.mlp.{name}_proj"));
            Ok(Block {
                attention_norm: norm(&format!("layers.{layer}.input_layernorm"))?,
                qkv: weights.linear(
                    &[(&q, queries), (&k, keys), (&v, keys)],
                    width,
                    config.attention_bias,
                )?,
                attention_out: weights.linear(&[(&o, width)], queries, config.attention_bias)?,
                mlp_norm: norm(&format!("layers.{layer}.post_attention_layernorm"))?,
                gate_and_up: weights.linear(&[(&gate, inner), (&up, inner)], width, config.mlp_bias)?,
                down: weights.linear(&[(&down, width)], inner, config.mlp_bias)?,
            })
        };
        Ok(Self {
            heads,
            frequencies: config.frequencies(),
            tokens: weights.table("embed_tokens", config.vocab_size, width)?,
            blocks: (0..config.num_hidden_layers).map(block).collect::<Result<_>>()?,
            norm: norm("norm")?,
            head: (!config.tie_word_embeddings)
                .then(|| weights.table("lm_head", config.vocab_size, width))
                .transpose()?,
        })
    }

    fn angles(&self, pass: &Pass) -> Rows<K> {
        let row = |position: usize| {
            let angles = self.frequencies.iter().map(move |frequency| position as f32 * frequency);
            angles.clone().map(f32::cos).chain(angles.map(f32::sin))
        };
        let data = TensorData::new(pass.positions().flat_map(row).collect(), [pass.rows(), self.heads.dim]);
        Tensor::from_data(data, &Default::default())
    }
}

impl<K: Kernels> Architecture<K> for Llama<K> {
    fn hidden(&self, k: &K, pool: &mut K::Pool, pass: &Pass, tokens: &[Token]) -> Rows<K> {
        let angles = self.angles(pass);
        let mut x = k.embed(&self.tokens, tokens);
        for (layer, block) in self.blocks.iter().enumerate() {
            let qkv =
                k.rotate(block.qkv.apply(k, k.norm(x.clone(), &block.attention_norm)), self.heads, &angles);
            x = x + block.attention_out.apply(k, k.attend(qkv, pool, layer, pass));
            let inner = k.swiglu(block.gate_and_up.apply(k, k.norm(x.clone(), &block.mlp_norm)));
            x = x + block.down.apply(k, inner);
        }
        x
    }

    fn logits(&self, k: &K, hidden: Rows<K>) -> Rows<K> {
        k.linear(k.norm(hidden, &self.norm), self.head.as_ref().unwrap_or(&self.tokens), None)
    }
}
