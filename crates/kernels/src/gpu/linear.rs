//! Linear layers in f32, for any device and any size.

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::DType;
use cubecl::prelude::*;

use super::{Gpu, LANES, array, dims, vector_size};

/// With more, a cube's sums would not fit in every device's shared memory.
const PLANES: usize = 4;

/// The rows and outputs that one plane computes. Each has no more sums than a plane has lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    rows: usize,
    outputs: usize,
}

/// What is added to the products: a value for each output, and then one for each row and output.
pub struct Addends<R: CubeRuntime> {
    pub bias: Option<CubeTensor<R>>,
    pub residual: Option<CubeTensor<R>>,
}

pub fn linear<R: CubeRuntime>(
    gpu: &Gpu<R>,
    x: CubeTensor<R>,
    weights: &CubeTensor<R>,
    Addends { bias, residual }: &Addends<R>,
) -> CubeTensor<R> {
    let ([rows, _], [outputs, inputs]) = (dims(&x), dims(weights));
    let tile = match rows {
        1 => Tile { rows: 1, outputs: 1 },
        2..=4 => Tile { rows: 4, outputs: 2 },
        _ => Tile { rows: 8, outputs: 4 },
    };
    let output = gpu.empty([rows, outputs], DType::F32);
    let cubes = rows.div_ceil(tile.rows) * outputs.div_ceil(PLANES * tile.outputs);
    let dim = CubeDim::new_2d(LANES as u32, PLANES as u32);
    multiply_in_f32::launch(
        &gpu.client,
        cubecl::calculate_cube_count_elemwise(&gpu.client, cubes * PLANES * LANES, dim),
        dim,
        vector_size(inputs),
        array(&x),
        array(weights),
        array(bias.as_ref().unwrap_or(&x)),
        array(residual.as_ref().unwrap_or(&x)),
        array(&output),
        rows,
        outputs,
        inputs / vector_size(inputs),
        bias.is_some(),
        residual.is_some(),
        tile,
        weights.dtype.into(),
    );
    output
}

/// Fused by hand, so that no compiler rounds one tile's sums unlike another's.
#[cube]
pub fn add_products<N: Size>(sum: f32, a: Vector<f32, N>, b: Vector<f32, N>) -> f32 {
    let mut sum = sum;
    #[unroll]
    for index in 0..a.size() {
        sum = fma(a[index], b[index], sum);
    }
    sum
}

/// The lanes of a plane share out the inputs. Then each adds up all their sums for one place in the tile.
#[cube(launch)]
fn multiply_in_f32<W: Float, N: Size>(
    x: &Array<Vector<f32, N>>,
    weights: &Array<Vector<W, N>>,
    bias: &Array<f32>,
    residual: &Array<f32>,
    out: &mut Array<f32>,
    rows: usize,
    outputs: usize,
    steps: usize,
    #[comptime] has_bias: bool,
    #[comptime] has_residual: bool,
    #[comptime] tile: Tile,
    #[define(W)] _dtype: StorageType,
) {
    let (lane, plane) = (UNIT_POS_X as usize, UNIT_POS_Y as usize);
    let places = comptime!(tile.rows * tile.outputs);
    // Neighbouring cubes read the same weights.
    let row_tiles = (rows - 1) / tile.rows + 1;
    let first_row = CUBE_POS % row_tiles * tile.rows;
    let first_output = (CUBE_POS / row_tiles * PLANES + plane) * tile.outputs;

    let mut sums = Array::<f32>::new(places);
    #[unroll]
    for place in 0..places {
        sums[place] = 0.0;
    }
    let mut inputs = Array::<Vector<f32, N>>::new(tile.rows);
    for step in range_stepped(lane, steps, LANES) {
        #[unroll]
        for row in 0..tile.rows {
            inputs[row] = x[usize::min(first_row + row, rows - 1) * steps + step];
        }
        #[unroll]
        for output in 0..tile.outputs {
            let weight = weights[usize::min(first_output + output, outputs - 1) * steps + step];
            #[unroll]
            for row in 0..tile.rows {
                let place = row * tile.outputs + output;
                sums[place] = add_products::<N>(sums[place], Vector::cast_from(weight), inputs[row]);
            }
        }
    }

    // One more than the lanes, so that they read from different banks.
    let stride = comptime!(LANES + 1);
    let mut shared = SharedMemory::<f32>::new(comptime!(PLANES * places * stride));
    #[unroll]
    for place in 0..places {
        shared[(plane * places + place) * stride + lane] = sums[place];
    }
    sync_cube();
    let (row, output) = (first_row + lane / tile.outputs, first_output + lane % tile.outputs);
    if lane < places && row < rows && output < outputs {
        let mut total = 0.0f32;
        #[unroll]
        for other in 0..LANES {
            total += shared[(plane * places + lane) * stride + other];
        }
        if has_bias {
            total += bias[output];
        }
        if has_residual {
            total += residual[row * outputs + output];
        }
        out[row * outputs + output] = total;
    }
}
