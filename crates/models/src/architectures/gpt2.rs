//! GPT-2: learned positions, layer norms, and weights stored transposed.

use serde::Deserialize;
use unloop_core::{Result, Token, require};
use unloop_kernels::{Activation, Attention, Heads, Input, Kernels, Norm, Pass, Rows};

use super::fields::{Assumed, Fields};
use super::{Architecture, Shape};
use crate::weights::{Linear, Weights};

#[derive(Deserialize)]
pub struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_layer: usize,
    n_head: usize,
    n_inner: Option<usize>,
    layer_norm_epsilon: f32,
    tie_word_embeddings: Option<bool>,
}

const ASSUMED: Assumed = &[
    ("activation_function", &["gelu_new", "gelu_pytorch_tanh"]),
    ("scale_attn_weights", &["true"]),
    ("scale_attn_by_inverse_layer_idx", &["false"]),
];

impl Config {
    pub fn read(fields: &Fields) -> Result<Self> {
        fields.assume(ASSUMED)?;
        fields.parse()
    }

    pub fn shape(&self) -> Shape {
        let heads = Heads { queries: self.n_head, keys: self.n_head, dim: self.n_embd / self.n_head.max(1) };
        Shape {
            layers: self.n_layer,
            width: self.n_embd,
            heads,
            context: self.n_positions,
            vocabulary: self.vocab_size,
        }
    }
}

struct Block<K: Kernels> {
    attention_norm: Norm<K>,
    qkv: Linear<K>,
    attention_out: Linear<K>,
    mlp_norm: Norm<K>,
    up: Linear<K>,
    down: Linear<K>,
}

pub struct Gpt2<K: Kernels> {
    heads: Heads,
    tokens: K::Matrix,
    positions: K::Matrix,
    blocks: Vec<Block<K>>,
    norm: Norm<K>,
    /// `None` when the token embedding serves.
    head: Option<K::Matrix>,
}

impl<K: Kernels> Gpt2<K> {
    pub fn load(config: &Config, weights: &Weights<K>) -> Result<Self> {
        let (width, inner) = (config.n_embd, config.n_inner.unwrap_or(4 * config.n_embd));
        require!(width % config.n_head == 0, "config.json: `n_embd` is not a multiple of `n_head`");
        let norm = |name: &str| weights.layer_norm(name, width, config.layer_norm_epsilon);
        let block = |layer: usize| {
            Ok(Block {
                attention_norm: norm(&format!("h.{layer}.ln_1"))?,
                qkv: weights.conv1d(&format!("h.{layer}.attn.c_attn"), width, 3 * width)?,
                attention_out: weights.conv1d(&format!("h.{layer}.attn.c_proj"), width, width)?,
                mlp_norm: norm(&format!("h.{layer}.ln_2"))?,
                up: weights.conv1d(&format!("h.{layer}.mlp.c_fc"), width, inner)?,
                down: weights.conv1d(&format!("h.{layer}.mlp.c_proj"), inner, width)?,
            })
        };
        let is_tied = config.tie_word_embeddings.unwrap_or(true);
        Ok(Self {
            heads: config.shape().heads,
            tokens: weights.table("wte", config.vocab_size, width)?,
            positions: weights.table("wpe", config.n_positions, width)?,
            blocks: (0..config.n_layer).map(block).collect::<Result<_>>()?,
            norm: norm("ln_f")?,
            head: weights.head("wte", is_tied, config.vocab_size, width)?,
        })
    }
}

impl<K: Kernels> Architecture<K> for Gpt2<K> {
    fn hidden(&self, k: &K, pool: &mut K::Pool, pass: &Pass, tokens: &[Token]) -> Rows<K> {
        let positions: Vec<u32> = pass.positions().map(|position| position as u32).collect();
        let mut x = k.add(k.embed(&self.tokens, tokens), k.embed(&self.positions, &positions));
        for (layer, block) in self.blocks.iter().enumerate() {
            let qkv = block.qkv.apply(k, Input::Normed(x.clone(), &block.attention_norm));
            let attended = k.attend(qkv, None, pool, Attention::full(layer, self.heads), pass);
            x = block.attention_out.add_to(k, x, Input::Rows(attended));
            let inner = block.up.apply(k, Input::Normed(x.clone(), &block.mlp_norm));
            x = block.down.add_to(k, x, Input::Activated(inner, Activation::Gelu));
        }
        x
    }

    fn final_norm(&self, k: &K, hidden: Rows<K>) -> Rows<K> {
        k.norm(hidden, &self.norm)
    }

    fn logits(&self, k: &K, hidden_states: Rows<K>) -> Rows<K> {
        k.linear(hidden_states, self.head.as_ref().unwrap_or(&self.tokens), None)
    }
}
