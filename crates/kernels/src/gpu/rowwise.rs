//! Operations that take each row on its own. Each is one launch.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{Gpu, UNITS, array, dense, dims};
use crate::{Activation, Heads, Norm};

pub fn norm<R: CubeRuntime>(gpu: &Gpu<R>, x: CubeTensor<R>, norm: &Norm<Gpu<R>>) -> CubeTensor<R> {
    let output = gpu.empty(dims(&x), DType::F32);
    let weight = dense(norm.weight.clone());
    let bias = norm.bias.clone().map_or(weight.clone(), dense);
    let (count, dim) = gpu.spread(dims(&x)[0] * UNITS);
    let [x, weight, bias, out] = [&x, &weight, &bias, &output].map(array);
    normalise::launch(&gpu.client, count, dim, x, weight, bias, out, norm.epsilon, norm.bias.is_some());
    output
}

/// The sum of every unit's `own`.
#[cube]
fn total(own: f32) -> f32 {
    let (mut shared, unit) = (SharedMemory::<f32>::new(UNITS), UNIT_POS as usize);
    shared[unit] = own;
    sync_cube();
    #[unroll]
    for level in 0..comptime!(UNITS.ilog2() as usize) {
        let half = comptime!(UNITS >> (level + 1));
        if unit < half {
            shared[unit] += shared[unit + half];
        }
        sync_cube();
    }
    shared[0]
}

#[cube(launch)]
fn normalise(
    x: &Array<f32>,
    weight: &Array<f32>,
    bias: &Array<f32>,
    out: &mut Array<f32>,
    epsilon: f32,
    #[comptime] centres: bool,
) {
    let (width, unit) = (weight.len(), UNIT_POS as usize);
    let start = CUBE_POS * width;
    if start >= x.len() {
        terminate!();
    }
    let mut mean = 0.0f32;
    if centres {
        for at in range_stepped(unit, width, UNITS) {
            mean += x[start + at];
        }
        mean = total(mean) / width as f32;
    }
    let mut squares = 0.0f32;
    for at in range_stepped(unit, width, UNITS) {
        squares += (x[start + at] - mean) * (x[start + at] - mean);
    }
    let size = f32::sqrt(total(squares) / width as f32 + epsilon);
    for at in range_stepped(unit, width, UNITS) {
        let mut value = (x[start + at] - mean) / size * weight[at];
        if centres {
            value += bias[at];
        }
        out[start + at] = value;
    }
}

pub fn activate<R: CubeRuntime>(
    gpu: &Gpu<R>,
    x: CubeTensor<R>,
    activation: Activation,
    is_gated: bool,
) -> CubeTensor<R> {
    let [rows, width] = dims(&x);
    let width = if is_gated { width / 2 } else { width };
    let output = gpu.empty([rows, width], DType::F32);
    let (count, dim) = gpu.spread(rows * width);
    activation::launch(
        &gpu.client,
        count,
        dim,
        array(&x),
        array(&output),
        width,
        activation == Activation::Gelu,
        is_gated,
    );
    output
}

#[cube(launch)]
fn activation(
    x: &Array<f32>,
    out: &mut Array<f32>,
    width: usize,
    #[comptime] is_gelu: bool,
    #[comptime] is_gated: bool,
) {
    if ABSOLUTE_POS < out.len() {
        let at = if is_gated { ABSOLUTE_POS + ABSOLUTE_POS / width * width } else { ABSOLUTE_POS };
        let mut inner = x[at];
        if is_gelu {
            inner *= (inner * inner * 0.044715 + 1.0) * comptime!(2.0 * std::f32::consts::FRAC_2_PI.sqrt());
        }
        let mut value = x[at] / (f32::exp(f32::min(-inner, 87.0)) + 1.0);
        if is_gated {
            value *= x[at + width];
        }
        out[ABSOLUTE_POS] = value;
    }
}

pub fn rotate<R: CubeRuntime>(
    gpu: &Gpu<R>,
    qkv: CubeTensor<R>,
    heads: Heads,
    angles: CubeTensor<R>,
) -> CubeTensor<R> {
    let [rows, width] = dims(&qkv);
    let output = gpu.empty([rows, width], DType::F32);
    let (count, dim) = gpu.spread(rows * width);
    let rotated = (heads.queries + heads.keys) * heads.dim;
    rope::launch(
        &gpu.client,
        count,
        dim,
        array(&qkv),
        array(&angles),
        array(&output),
        width,
        rotated,
        heads.dim / 2,
    );
    output
}

#[cube(launch)]
fn rope(
    qkv: &Array<f32>,
    angles: &Array<f32>,
    out: &mut Array<f32>,
    width: usize,
    rotated: usize,
    half: usize,
) {
    let at = ABSOLUTE_POS;
    if at < out.len() {
        let mut value = qkv[at];
        if at % width < rotated {
            let angle = at / width * 2 * half + at % half;
            value *= angles[angle];
            if at % (2 * half) < half {
                value -= qkv[at + half] * angles[angle + half];
            } else {
                value += qkv[at - half] * angles[angle + half];
            }
        }
        out[at] = value;
    }
}
