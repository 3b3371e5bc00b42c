//! Operations that take each row on its own. Each is one launch.

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::DType;
use cubecl::prelude::*;

use super::{Gpu, array, dims, vector_size};
use crate::Activation;

/// The rows `ids` of `table`, in f32.
pub fn take_rows<R: CubeRuntime>(gpu: &Gpu<R>, table: &CubeTensor<R>, ids: &[u32]) -> CubeTensor<R> {
    let width = dims(table)[1];
    let output = gpu.empty([ids.len(), width], DType::F32);
    let (count, dim) = gpu.spread(ids.len() * width);
    let [from, ids, out] = [table, &gpu.upload(ids), &output].map(array);
    take::launch(&gpu.client, count, dim, from, ids, out, width, table.dtype.into());
    output
}

#[cube(launch)]
fn take<E: Float>(
    table: &Array<E>,
    ids: &Array<u32>,
    out: &mut Array<f32>,
    width: usize,
    #[define(E)] _dtype: StorageType,
) {
    if ABSOLUTE_POS < out.len() {
        let row = ids[ABSOLUTE_POS / width] as usize;
        out[ABSOLUTE_POS] = f32::cast_from(table[row * width + ABSOLUTE_POS % width]);
    }
}

/// A copy of f32 rows, as `dtype`.
pub fn convert<R: CubeRuntime>(gpu: &Gpu<R>, x: &CubeTensor<R>, dtype: DType) -> CubeTensor<R> {
    let output = gpu.empty(dims(x), dtype);
    let size = vector_size(dims(x)[1]);
    let (count, dim) = gpu.spread(x.meta.num_elements() / size);
    copy_as::launch(&gpu.client, count, dim, size, array(x), array(&output), dtype.into());
    output
}

#[cube(launch)]
fn copy_as<E: Float, N: Size>(
    x: &Array<Vector<f32, N>>,
    out: &mut Array<Vector<E, N>>,
    #[define(E)] _dtype: StorageType,
) {
    if ABSOLUTE_POS < x.len() {
        out[ABSOLUTE_POS] = Vector::cast_from(x[ABSOLUTE_POS]);
    }
}

pub fn add<R: CubeRuntime>(gpu: &Gpu<R>, x: CubeTensor<R>, y: CubeTensor<R>) -> CubeTensor<R> {
    let output = gpu.empty(dims(&x), DType::F32);
    let (count, dim) = gpu.spread(x.meta.num_elements());
    sum::launch(&gpu.client, count, dim, array(&x), array(&y), array(&output));
    output
}

#[cube(launch)]
fn sum(x: &Array<f32>, y: &Array<f32>, out: &mut Array<f32>) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = x[ABSOLUTE_POS] + y[ABSOLUTE_POS];
    }
}

pub fn activate<R: CubeRuntime>(
    gpu: &Gpu<R>,
    x: CubeTensor<R>,
    activation: Activation,
    is_gated: bool,
    dtype: DType,
) -> CubeTensor<R> {
    let [rows, width] = dims(&x);
    let width = if is_gated { width / 2 } else { width };
    let output = gpu.empty([rows, width], dtype);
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
        dtype.into(),
    );
    output
}

#[cube(launch)]
fn activation<E: Float>(
    x: &Array<f32>,
    out: &mut Array<E>,
    width: usize,
    #[comptime] is_gelu: bool,
    #[comptime] is_gated: bool,
    #[define(E)] _dtype: StorageType,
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
        out[ABSOLUTE_POS] = E::cast_from(value);
    }
}
