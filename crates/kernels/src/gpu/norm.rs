//! Layer norms and RMS norms, of whole rows and of single heads.

use std::ops::Range;

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::DType;
use cubecl::prelude::*;

use super::{Gpu, LANES, PLANES, UNITS, array, dense, dims, rowwise};
use crate::{Heads, Norm};

pub fn norm<R: CubeRuntime>(
    gpu: &Gpu<R>,
    x: CubeTensor<R>,
    norm: &Norm<Gpu<R>>,
    dtype: DType,
) -> CubeTensor<R> {
    let output = gpu.empty(dims(&x), dtype);
    norm_parts(gpu, &x, 0..1, norm, &output);
    output
}

pub fn norm_heads<R: CubeRuntime>(
    gpu: &Gpu<R>,
    qkv: CubeTensor<R>,
    heads: Heads,
    [of_queries, of_keys]: &[Norm<Gpu<R>>; 2],
) -> CubeTensor<R> {
    // The values pass through as they are.
    let output = rowwise::convert(gpu, &qkv, DType::F32);
    norm_parts(gpu, &qkv, 0..heads.queries, of_queries, &output);
    norm_parts(gpu, &qkv, heads.queries..heads.queries + heads.keys, of_keys, &output);
    output
}

/// Cuts each row into parts as wide as the norm, and normalises these.
fn norm_parts<R: CubeRuntime>(
    gpu: &Gpu<R>,
    x: &CubeTensor<R>,
    parts: Range<usize>,
    norm: &Norm<Gpu<R>>,
    output: &CubeTensor<R>,
) {
    let [rows, row_len] = dims(x);
    let weight = dense(norm.weight.clone());
    let bias = norm.bias.clone().map_or(weight.clone(), dense);
    normalise::launch(
        &gpu.client,
        CubeCount::new_2d(rows as u32, parts.len() as u32),
        CubeDim::new_1d(UNITS as u32),
        array(x),
        array(&weight),
        array(&bias),
        array(output),
        row_len,
        parts.start,
        norm.epsilon,
        weight.meta.num_elements(),
        norm.bias.is_some(),
        output.dtype.into(),
    );
}

/// The sum of every unit's `own`.
#[cube]
pub fn total(own: f32) -> f32 {
    let (mut of_units, mut of_lanes) = (SharedMemory::<f32>::new(UNITS), SharedMemory::<f32>::new(LANES));
    let unit = UNIT_POS as usize;
    of_units[unit] = own;
    sync_cube();
    if unit < LANES {
        let mut sum = 0.0f32;
        #[unroll]
        for plane in 0..PLANES {
            sum += of_units[plane * LANES + unit];
        }
        of_lanes[unit] = sum;
    }
    sync_cube();
    let mut sum = 0.0f32;
    #[unroll]
    for lane in 0..LANES {
        sum += of_lanes[lane];
    }
    sum
}

/// A cube for each part. Each unit reads its columns once, and keeps them in registers.
#[cube(launch)]
fn normalise<E: Float>(
    x: &Array<f32>,
    weight: &Array<f32>,
    bias: &Array<f32>,
    out: &mut Array<E>,
    row_len: usize,
    first_part: usize,
    epsilon: f32,
    #[comptime] width: usize,
    #[comptime] centres: bool,
    #[define(E)] _dtype: StorageType,
) {
    let unit = UNIT_POS as usize;
    let start = CUBE_POS_X as usize * row_len + (first_part + CUBE_POS_Y as usize) * width;
    let steps = comptime!(width.div_ceil(UNITS));
    let mut values = Array::<f32>::new(steps);
    let mut sum = 0.0f32;
    #[unroll]
    for step in 0..steps {
        let column = step * UNITS + unit;
        values[step] = select(column < width, x[start + usize::min(column, comptime!(width - 1))], 0.0);
        sum += values[step];
    }
    let mut mean = 0.0f32;
    if centres {
        mean = total(sum) / width as f32;
    }
    let mut squares = 0.0f32;
    #[unroll]
    for step in 0..steps {
        values[step] -= mean;
        squares += select(step * UNITS + unit < width, values[step] * values[step], 0.0);
    }
    let size = f32::sqrt(total(squares) / width as f32 + epsilon);
    #[unroll]
    for step in 0..steps {
        let column = usize::min(step * UNITS + unit, comptime!(width - 1));
        values[step] = values[step] / size * weight[column];
        if centres {
            values[step] += bias[column];
        }
    }
    #[unroll]
    for step in 0..steps {
        if step * UNITS + unit < width {
            out[start + step * UNITS + unit] = E::cast_from(values[step]);
        }
    }
}
