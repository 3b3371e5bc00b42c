//! Gemma 3's text model: most layers have a window and a RoPE of their own, and there are more norms.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::json;
use unloop_core::Result;
use unloop_kernels::Activation;

use super::fields::{Assumed, Fields};
use super::llama;
use super::rope::Rope;
use super::rotary::Design;

#[derive(Deserialize)]
struct Config {
    query_pre_attn_scalar: f32,
    sliding_window_pattern: NonZeroUsize,
}

const ASSUMED: Assumed = &[
    ("hidden_activation", &["gelu_pytorch_tanh", "gelu_new"]),
    ("attn_logit_softcapping", &["unset"]),
    ("final_logit_softcapping", &["unset"]),
    ("use_bidirectional_attention", &["false"]),
];

pub fn design(fields: Fields) -> Result<Design> {
    fields.assume(ASSUMED)?;
    let fields = fields.or_defaults(json!({
        "head_dim": 256,
        "max_position_embeddings": 131_072,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "rms_norm_eps": 1e-6,
        "vocab_size": 262_208,
        "query_pre_attn_scalar": 256,
        "rope_local_base_freq": 10_000,
        "rope_theta": 1_000_000,
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
        "tie_word_embeddings": true,
    }));
    let config: Config = fields.parse()?;
    let parameters = |layer_type: &str| fields.get("rope_parameters")?.get(layer_type);
    let full = fields.get("rope_scaling").or(parameters("full_attention"));
    let base =
        llama::with_rope(&fields, |dim, context| Rope::new(full, fields.get("rope_theta"), dim, context))?;
    let local_theta = fields.get("rope_local_base_freq");
    Ok(Design {
        activation: Activation::Gelu,
        attention_scale: config.query_pre_attn_scalar.sqrt().recip(),
        embedding_scale: Some((base.shape.width as f32).sqrt()),
        window_rope: Some(Rope::new(
            parameters("sliding_attention"),
            local_theta,
            base.shape.heads.dim,
            base.shape.context,
        )?),
        windows: llama::windows(&fields, |layer| (layer + 1) % config.sliding_window_pattern != 0)?,
        head_norms: true,
        output_norms: true,
        norm_offset: 1.0,
        ..base
    })
}
