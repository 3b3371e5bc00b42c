//! Rotary position embeddings, and the ways of stretching them over a longer context.

use std::f32::consts::TAU;

use burn::tensor::{Tensor, TensorData};
use serde::Deserialize;
use serde_json::Value;
use unloop_core::{Result, require};
use unloop_kernels::{Kernels, Pass, Rows};

use super::fields::Fields;

#[derive(Deserialize)]
struct Parameters {
    rope_theta: f32,
    #[serde(flatten)]
    scaling: RopeScaling,
}

#[derive(Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum RopeScaling {
    Default,
    Linear { factor: f32 },
    Llama3 { factor: f32, low_freq_factor: f32, high_freq_factor: f32, original_max_position_embeddings: f32 },
}

impl RopeScaling {
    fn apply(&self, frequency: f32) -> f32 {
        match *self {
            Self::Default => frequency,
            Self::Linear { factor } => frequency / factor,
            // Pairs that turned many times within the original context are left alone.
            Self::Llama3 { factor, low_freq_factor, high_freq_factor, original_max_position_embeddings } => {
                let turns = original_max_position_embeddings * frequency / TAU;
                let kept = ((turns - low_freq_factor) / (high_freq_factor - low_freq_factor)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            }
        }
    }
}

/// How far each pair of a head turns for one position.
#[derive(Clone, PartialEq)]
pub struct Rope(Vec<f32>);

impl Rope {
    /// `parameters` is `rope_parameters`, or the `rope_scaling` of transformers 4, which kept `theta` apart.
    pub fn new(parameters: Option<&Value>, theta: Option<&Value>, dim: usize) -> Result<Self> {
        let given = parameters.and_then(Value::as_object).cloned().unwrap_or_default();
        let kind = given.get("type").cloned().unwrap_or("default".into());
        let fields =
            Fields::new(given).or_defaults(serde_json::json!({"rope_type": kind, "rope_theta": theta}));
        fields.assume(&[
            ("rope_type", &["default", "linear", "llama3"]),
            ("partial_rotary_factor", &["1", "1.0"]),
        ])?;
        let Parameters { rope_theta, scaling } = fields.parse().map_err(|error| error.within("RoPE"))?;
        let frequency = |index: usize| scaling.apply(rope_theta.powf(index as f32 / dim as f32).recip());
        require!(dim.is_multiple_of(2), "a head's size must be even to be rotated");
        Ok(Self((0..dim).step_by(2).map(frequency).collect()))
    }

    /// For each row of the pass: the cosines, and then the sines.
    pub fn angles<K: Kernels>(&self, pass: &Pass) -> Rows<K> {
        let row = |position: usize| {
            let angles = self.0.iter().map(move |frequency| position as f32 * frequency);
            angles.clone().map(f32::cos).chain(angles.map(f32::sin))
        };
        let data = TensorData::new(pass.positions().flat_map(row).collect(), [pass.rows(), 2 * self.0.len()]);
        Tensor::from_data(data, &Default::default())
    }
}
