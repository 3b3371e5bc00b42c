//! Rotary position embeddings, and the ways of stretching them over a longer context.

use std::f32::consts::TAU;

use burn_tensor::{Tensor, TensorData};
use serde::Deserialize;
use serde_json::{Value, json};
use unloop_core::{Result, require};
use unloop_kernels::{Kernels, Pass, Rows};

use super::fields::Fields;
use super::yarn::Yarn;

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
    Yarn(Yarn),
}

impl RopeScaling {
    fn apply(&self, pair: usize, dim: usize, theta: f32) -> f32 {
        let frequency = theta.powf((2 * pair) as f32 / dim as f32).recip();
        match *self {
            Self::Default => frequency,
            Self::Linear { factor } => frequency / factor,
            // Pairs that turned many times within the original context are left alone.
            Self::Llama3 { factor, low_freq_factor, high_freq_factor, original_max_position_embeddings } => {
                let turns = original_max_position_embeddings * frequency / TAU;
                let kept = ((turns - low_freq_factor) / (high_freq_factor - low_freq_factor)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            }
            Self::Yarn(ref yarn) => yarn.stretch(frequency, pair, dim, theta),
        }
    }
}

/// How far each pair of a head turns for one position.
#[derive(Clone)]
pub struct Rope {
    frequencies: Vec<f32>,
    /// What the rotated queries and keys are multiplied by.
    scale: f32,
    /// The positions that it is made for.
    pub context: usize,
}

impl Rope {
    /// `parameters` is `rope_parameters`, or the `rope_scaling` of transformers 4, which kept `theta` apart.
    pub fn new(
        parameters: Option<&Value>,
        theta: Option<&Value>,
        dim: usize,
        context: usize,
    ) -> Result<Self> {
        let given = parameters.and_then(Value::as_object).cloned().unwrap_or_default();
        let kind = given.get("type").cloned().unwrap_or("default".into());
        let fields = Fields::new(given).or_defaults(json!({
            "rope_type": kind,
            "rope_theta": theta,
            "original_max_position_embeddings": context,
        }));
        fields.assume(&[
            ("rope_type", &["default", "linear", "llama3", "yarn"]),
            ("partial_rotary_factor", &["1", "1.0"]),
        ])?;
        let Parameters { rope_theta, scaling } = fields.parse().map_err(|error| error.within("RoPE"))?;
        require!(dim.is_multiple_of(2), "a head's size must be even to be rotated");
        let frequencies = (0..dim / 2).map(|pair| scaling.apply(pair, dim, rope_theta)).collect();
        Ok(match scaling {
            RopeScaling::Yarn(yarn) => {
                Self { frequencies, scale: yarn.scale(), context: context.max(yarn.context()) }
            }
            _ => Self { frequencies, scale: 1.0, context },
        })
    }

    /// For each row of the pass: the cosines, and then the sines.
    pub fn angles<K: Kernels>(&self, pass: &Pass) -> Rows<K> {
        let row = |position: usize| {
            let angles = self.frequencies.iter().map(move |frequency| position as f32 * frequency);
            angles.clone().map(f32::cos).chain(angles.map(f32::sin)).map(|value| value * self.scale)
        };
        let data = TensorData::new(
            pass.positions().flat_map(row).collect(),
            [pass.rows(), 2 * self.frequencies.len()],
        );
        Tensor::from_data(data, &Default::default())
    }
}
