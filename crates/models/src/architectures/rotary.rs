//! The decoder that Llama and its descendants share. Each has a file that says how it differs.

use unloop_core::{Result, Token};
use unloop_kernels::{Activation, Attention, Input, Kernels, Norm, Pass, Rows};

use super::rope::Rope;
use super::{Architecture, Shape};
use crate::weights::{Linear, Weights};

/// All that one of these decoders may differ in.
#[derive(Clone)]
pub struct Design {
    pub shape: Shape,
    /// The MLP's width.
    pub inner: usize,
    pub epsilon: f32,
    pub is_tied: bool,
    pub activation: Activation,
    pub attention_scale: f32,
    pub embedding_scale: Option<f32>,
    pub rope: Rope,
    /// What layers with a window use instead, if it differs.
    pub window_rope: Option<Rope>,
    /// By layer.
    pub windows: Vec<Option<usize>>,
    pub qkv_bias: bool,
    pub attention_out_bias: bool,
    pub mlp_bias: bool,
    /// Each query and key head is normalised before it is rotated.
    pub head_norms: bool,
    /// Attention and the MLP are each normalised after, as well as before.
    pub output_norms: bool,
    /// What is added to a norm's stored weights.
    pub norm_offset: f32,
}

struct Block<K: Kernels> {
    attention_norm: Norm<K>,
    qkv: Linear<K>,
    head_norms: Option<[Norm<K>; 2]>,
    attention_out: Linear<K>,
    mlp_norm: Norm<K>,
    gate_and_up: Linear<K>,
    down: Linear<K>,
    output_norms: [Option<Norm<K>>; 2],
}

pub struct Rotary<K: Kernels> {
    design: Design,
    tokens: K::Matrix,
    blocks: Vec<Block<K>>,
    norm: Norm<K>,
    /// `None` when the token embedding serves.
    head: Option<K::Matrix>,
}

impl Design {
    fn norm<K: Kernels>(&self, weights: &Weights<K>, name: &str, width: usize) -> Result<Norm<K>> {
        let norm = weights.rms_norm(name, width, self.epsilon)?;
        Ok(Norm { weight: norm.weight + self.norm_offset, ..norm })
    }

    fn block<K: Kernels>(&self, weights: &Weights<K>, layer: usize) -> Result<Block<K>> {
        let (width, inner, heads) = (self.shape.width, self.inner, self.shape.heads);
        let (queries, keys) = (heads.queries * heads.dim, heads.keys * heads.dim);
        let [q, k, v, o] = ["q", "k", "v", "o"].map(|name| format!("layers.{layer}.self_attn.{name}_proj"));
        let [gate, up, down] = ["gate", "up", "down"].map(|name| format!("layers.{layer}.mlp.{name}_proj"));
        let norm = |name: &str| self.norm(weights, &format!("layers.{layer}.{name}_layernorm"), width);
        let head_norm =
            |name: &str| self.norm(weights, &format!("layers.{layer}.self_attn.{name}_norm"), heads.dim);
        let output_norm = |name: &str| self.output_norms.then(|| norm(name)).transpose();
        Ok(Block {
            attention_norm: norm("input")?,
            qkv: weights.linear(&[(&q, queries), (&k, keys), (&v, keys)], width, self.qkv_bias)?,
            head_norms: if self.head_norms { Some([head_norm("q")?, head_norm("k")?]) } else { None },
            attention_out: weights.linear(&[(&o, width)], queries, self.attention_out_bias)?,
            mlp_norm: norm(if self.output_norms { "pre_feedforward" } else { "post_attention" })?,
            gate_and_up: weights.linear(&[(&gate, inner), (&up, inner)], width, self.mlp_bias)?,
            down: weights.linear(&[(&down, width)], inner, self.mlp_bias)?,
            output_norms: [output_norm("post_attention")?, output_norm("post_feedforward")?],
        })
    }
}

impl<K: Kernels> Rotary<K> {
    pub fn load(design: &Design, weights: &Weights<K>) -> Result<Self> {
        Ok(Self {
            tokens: weights.table("embed_tokens", design.shape.vocabulary, design.shape.width)?,
            blocks: (0..design.shape.layers)
                .map(|layer| design.block(weights, layer))
                .collect::<Result<_>>()?,
            norm: design.norm(weights, "norm", design.shape.width)?,
            head: weights.head(
                "embed_tokens",
                design.is_tied,
                design.shape.vocabulary,
                design.shape.width,
            )?,
            design: design.clone(),
        })
    }
}

impl<K: Kernels> Architecture<K> for Rotary<K> {
    fn hidden(&self, k: &K, pool: &mut K::Pool, pass: &Pass, tokens: &[Token]) -> Rows<K> {
        let (design, heads) = (&self.design, self.design.shape.heads);
        let angles = design.rope.angles::<K>(pass);
        let window_angles = design.window_rope.as_ref().map_or(angles.clone(), |rope| rope.angles::<K>(pass));
        let add_output = |x: Rows<K>, layer: &Linear<K>, input, norm: &Option<Norm<K>>| match norm {
            Some(norm) => k.add(x, k.norm(layer.apply(k, input), norm)),
            None => layer.add_to(k, x, input),
        };

        let mut x = k.embed(&self.tokens, tokens);
        if let Some(scale) = design.embedding_scale {
            x = x * scale;
        }
        for (layer, (block, window)) in self.blocks.iter().zip(&design.windows).enumerate() {
            let mut qkv = block.qkv.apply(k, Input::Normed(x.clone(), &block.attention_norm));
            if let Some(norms) = &block.head_norms {
                qkv = k.norm_heads(qkv, heads, norms);
            }
            let angles = if window.is_some() { &window_angles } else { &angles };
            let attention =
                Attention { layer, scale: design.attention_scale, window: window.unwrap_or(usize::MAX) };
            let attended = k.attend(qkv, Some(angles), pool, attention, pass);
            x = add_output(x, &block.attention_out, Input::Rows(attended), &block.output_norms[0]);
            let inner = block.gate_and_up.apply(k, Input::Normed(x.clone(), &block.mlp_norm));
            x = add_output(x, &block.down, Input::Gated(inner, design.activation), &block.output_norms[1]);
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
