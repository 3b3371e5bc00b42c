//! Mistral: Llama, with one window in every layer.

use serde_json::json;
use unloop_core::Result;

use super::fields::Fields;
use super::llama;
use super::rotary::Design;

pub fn design(fields: Fields) -> Result<Design> {
    fields.assume(&[("layer_types", &["unset"])])?;
    let fields = fields.or_defaults(json!({"sliding_window": 4096, "num_key_value_heads": 8}));
    Ok(Design { windows: llama::windows(&fields, |_| true)?, ..llama::design(fields)? })
}
