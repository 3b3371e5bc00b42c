//! Linear layers: our own kernel for a few rows, and burn's tiled product for more.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::cast;
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{Gpu, array, dims};

/// Up to this many rows, a product waits on the weights' memory, and a tiled one would waste most of a tile.
const FEW_ROWS: usize = 8;
/// The units that share one output.
const LANES: usize = 32;
const OUTPUTS_IN_A_CUBE: usize = 8;

pub type MatmulFn<R> = fn(CubeTensor<R>, CubeTensor<R>, CubeTensor<R>);

/// burn's tiled product, on tensor cores where there are any.
pub fn product<R: CubeRuntime>(x: CubeTensor<R>, mut weight: CubeTensor<R>, output: CubeTensor<R>) {
    weight.meta.swap(0, 1);
    matmul(cast(x, weight.dtype), weight, Some(output), MatmulStrategy::Cube, DType::F32)
        .expect("the shapes agree");
}

pub fn linear<R: CubeRuntime>(gpu: &Gpu<R>, x: CubeTensor<R>, weight: &CubeTensor<R>) -> CubeTensor<R> {
    let [rows, _] = dims(&x);
    let [outputs, inputs] = dims(weight);
    let output = gpu.empty([rows, outputs], DType::F32);
    if rows > FEW_ROWS {
        (gpu.product)(x, weight.clone(), output.clone());
        return output;
    }
    let width = if inputs % 4 == 0 { 4 } else { 1 };
    let dim = CubeDim::new_2d(LANES as u32, OUTPUTS_IN_A_CUBE as u32);
    let count = cubecl::calculate_cube_count_elemwise(&gpu.client, outputs * LANES, dim);
    let (x, weights, out) = (array(&x), array(weight), array(&output));
    few_rows::launch(
        &gpu.client,
        count,
        dim,
        width,
        x,
        weights,
        out,
        outputs,
        inputs / width,
        rows,
        weight.dtype.into(),
    );
    output
}

/// Each weight is read once, for all the rows.
#[cube(launch)]
fn few_rows<W: Float, N: Size>(
    x: &Array<Vector<f32, N>>,
    weights: &Array<Vector<W, N>>,
    out: &mut Array<f32>,
    outputs: usize,
    steps: usize,
    #[comptime] rows: usize,
    #[define(W)] _dtype: StorageType,
) {
    let (lane, unit) = (UNIT_POS_X as usize, UNIT_POS as usize);
    let output = CUBE_POS * OUTPUTS_IN_A_CUBE + UNIT_POS_Y as usize;
    let mut sums = Array::<f32>::new(rows);
    #[unroll]
    for row in 0..rows {
        sums[row] = 0.0;
    }
    if output < outputs {
        for step in range_stepped(lane, steps, LANES) {
            let weight = Vector::<f32, N>::cast_from(weights[output * steps + step]);
            #[unroll]
            for row in 0..rows {
                let terms = weight * x[row * steps + step];
                #[unroll]
                for term in 0..terms.size() {
                    sums[row] += terms[term];
                }
            }
        }
    }

    let mut shared = SharedMemory::<f32>::new(comptime!(rows * LANES * OUTPUTS_IN_A_CUBE));
    #[unroll]
    for row in 0..rows {
        shared[unit * rows + row] = sums[row];
    }
    sync_cube();
    if output < outputs && lane < rows {
        let mut total = 0.0f32;
        for other in 0..LANES {
            total += shared[(unit - lane + other) * rows + lane];
        }
        out[lane * outputs + output] = total;
    }
}
