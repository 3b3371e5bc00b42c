//! Llama 1 to 3, whose fields its descendants build on.

use serde::Deserialize;
use serde_json::json;
use unloop_core::{Result, require};
use unloop_kernels::{Activation, Attention, Heads};

use super::Shape;
use super::fields::Fields;
use super::rope::Rope;
use super::rotary::Design;

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: u16,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<u16>,
    rms_norm_eps: f32,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    tie_word_embeddings: bool,
}

pub fn design(fields: Fields) -> Result<Design> {
    fields.assume(&[("hidden_act", &["silu", "swish"]), ("rope_interleaved", &["false"])])?;
    let fields = fields.or_defaults(json!({"rope_theta": 10_000}));
    let parameters = fields.get("rope_scaling").or(fields.get("rope_parameters"));
    with_rope(&fields, |dim, context| Rope::new(parameters, fields.get("rope_theta"), dim, context))
}

/// The design with a RoPE that is read in another way, given a head's size and the context.
pub fn with_rope(fields: &Fields, rope: impl FnOnce(usize, usize) -> Result<Rope>) -> Result<Design> {
    fields.assume(&[("partial_rotary_factor", &["1", "1.0"])])?;
    let config: Config = fields.parse()?;
    let queries = config.num_attention_heads;
    let layers = config.num_hidden_layers.into();
    let dim = config.head_dim.map_or(config.hidden_size / queries.max(1), usize::from);
    let heads = Heads { queries, keys: config.num_key_value_heads.unwrap_or(queries), dim };
    let rope = rope(dim, config.max_position_embeddings)?;
    Ok(Design {
        shape: Shape {
            layers,
            width: config.hidden_size,
            heads,
            context: rope.context,
            vocabulary: config.vocab_size,
        },
        inner: config.intermediate_size,
        epsilon: config.rms_norm_eps,
        is_tied: config.tie_word_embeddings,
        activation: Activation::Silu,
        attention_scale: Attention::full(0, heads).scale,
        embedding_scale: None,
        rope,
        window_rope: None,
        windows: vec![None; layers],
        qkv_bias: config.attention_bias,
        attention_out_bias: config.attention_bias,
        mlp_bias: config.mlp_bias,
        head_norms: false,
        output_norms: false,
        norm_offset: 0.0,
    })
}

/// Each layer's window. `layer_types` says which layers have one, or else `slides` does.
pub fn windows(fields: &Fields, slides: impl Fn(usize) -> bool) -> Result<Vec<Option<usize>>> {
    #[derive(Deserialize)]
    struct Windows {
        num_hidden_layers: usize,
        sliding_window: Option<std::num::NonZeroUsize>,
        layer_types: Option<Vec<LayerType>>,
    }
    #[derive(PartialEq, Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum LayerType {
        FullAttention,
        SlidingAttention,
    }

    let Windows { num_hidden_layers: layers, sliding_window, layer_types } = fields.parse()?;
    let flags: Vec<bool> = match layer_types {
        Some(types) => types.iter().map(|kind| *kind == LayerType::SlidingAttention).collect(),
        None => (0..layers).map(slides).collect(),
    };
    require!(flags.len() == layers, "`layer_types` has {} entries for {layers} layers", flags.len());
    Ok(flags.into_iter().map(|slides| sliding_window.map(usize::from).filter(|_| slides)).collect())
}
