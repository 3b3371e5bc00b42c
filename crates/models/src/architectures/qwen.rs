//! Qwen2 and Qwen3: Llama, with a window in the upper layers if that is turned on.

use serde::Deserialize;
use serde_json::json;
use unloop_core::Result;

use super::fields::Fields;
use super::llama;
use super::rotary::Design;

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    use_sliding_window: bool,
    max_window_layers: usize,
}

fn design(fields: Fields) -> Result<Design> {
    let fields = fields
        .or_defaults(json!({"sliding_window": 4096, "max_window_layers": 28, "num_key_value_heads": 32}));
    let config: Config = fields.parse()?;
    let windows = llama::windows(&fields, |layer| layer >= config.max_window_layers)?;
    let design = llama::design(fields)?;
    Ok(if config.use_sliding_window { Design { windows, ..design } } else { design })
}

pub fn design_2(fields: Fields) -> Result<Design> {
    Ok(Design { qkv_bias: true, attention_out_bias: false, ..design(fields)? })
}

pub fn design_3(fields: Fields) -> Result<Design> {
    Ok(Design { head_norms: true, ..design(fields.or_defaults(json!({"head_dim": 128})))? })
}
