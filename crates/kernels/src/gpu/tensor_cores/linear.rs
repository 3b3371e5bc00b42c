//! Linear layers on tensor cores.

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::DType;
use cubecl::prelude::*;

use super::{QUAD_LANES, QUADS, RUN, Run, add_chunk, zero_sums};
use crate::gpu::linear::Addends;
use crate::gpu::{Gpu, LANES, PLANES, UNITS, array, dims, rowwise};

const BLOCK_OUTPUTS: usize = 2 * QUADS;
const BLOCK_ROWS: usize = QUADS;

/// What one cube computes. Its size changes the speed, and never a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    output_blocks: usize,
    row_blocks: usize,
    /// The chunks that a plane asks memory for before it waits for any.
    prefetch: usize,
}

const TILES: [Tile; 4] = [
    Tile { output_blocks: 1, row_blocks: 1, prefetch: 4 },
    Tile { output_blocks: 1, row_blocks: 2, prefetch: 4 },
    Tile { output_blocks: 2, row_blocks: 4, prefetch: 2 },
    Tile { output_blocks: 4, row_blocks: 8, prefetch: 1 },
];

impl Tile {
    /// The largest that the rows fill more than half of, and that leaves work for most of the device.
    fn choose(rows: usize, outputs: usize, processors: usize) -> Self {
        let suits = |tile: &Self| {
            2 * rows > tile.row_blocks * BLOCK_ROWS && 4 * tile.cubes(rows, outputs) >= 3 * processors
        };
        TILES.into_iter().rfind(suits).unwrap_or(TILES[0])
    }

    fn cubes(self, rows: usize, outputs: usize) -> usize {
        rows.div_ceil(self.row_blocks * BLOCK_ROWS) * outputs.div_ceil(self.output_blocks * BLOCK_OUTPUTS)
    }
}

pub fn linear<R: CubeRuntime>(
    gpu: &Gpu<R>,
    mut x: CubeTensor<R>,
    weights: &CubeTensor<R>,
    Addends { bias, residual }: &Addends<R>,
) -> CubeTensor<R> {
    let ([rows, _], [outputs, inputs]) = (dims(&x), dims(weights));
    let processors = gpu.client.properties().hardware.num_streaming_multiprocessors.unwrap_or(1);
    let tile = Tile::choose(rows, outputs, processors as usize);
    // Many cubes read each row. Only for a few rows is rounding them again cheaper than a launch.
    if rows > BLOCK_ROWS && x.dtype != weights.dtype {
        x = rowwise::convert(gpu, &x, weights.dtype);
    }
    let output = gpu.empty([rows, outputs], DType::F32);
    // SAFETY: the kernel clamps every row, output and run to these sizes, which are the buffers' own.
    unsafe {
        multiply_on_tensor_cores::launch_unchecked(
            &gpu.client,
            CubeCount::new_1d(tile.cubes(rows, outputs) as u32),
            CubeDim::new_1d(UNITS as u32),
            array(&x),
            array(weights),
            array(bias.as_ref().unwrap_or(&x)),
            array(residual.as_ref().unwrap_or(&x)),
            array(&output),
            rows,
            outputs,
            inputs / RUN,
            bias.is_some(),
            residual.is_some(),
            tile,
            [x.dtype.into(), weights.dtype.into()],
        );
    }
    output
}

/// The planes of a cube take turns at the chunks of the inputs, and their sums are added in order.
#[cube(launch_unchecked)]
fn multiply_on_tensor_cores<X: Float, W: Float>(
    x: &Array<Run<X>>,
    weights: &Array<Run<W>>,
    bias: &Array<f32>,
    residual: &Array<f32>,
    out: &mut Array<f32>,
    rows: usize,
    outputs: usize,
    runs: usize,
    #[comptime] has_bias: bool,
    #[comptime] has_residual: bool,
    #[comptime] tile: Tile,
    #[define(X, W)] _dtypes: [StorageType; 2],
) {
    let unit = UNIT_POS as usize;
    let (plane, quad, place) = (unit / LANES, unit % LANES / QUAD_LANES, unit % QUAD_LANES);
    let tile_rows = comptime!(tile.row_blocks * BLOCK_ROWS);
    let lines = comptime!(2 * tile.output_blocks);
    // Neighbouring cubes read the same weights.
    let row_tiles = (rows - 1) / tile_rows + 1;
    let first_row = CUBE_POS_X as usize % row_tiles * tile_rows;
    let first_output = CUBE_POS_X as usize / row_tiles * comptime!(tile.output_blocks * BLOCK_OUTPUTS);

    let mut sums = zero_sums(comptime!(tile.output_blocks * tile.row_blocks));
    let mut weight_runs = Array::<Run<W>>::new(comptime!(tile.prefetch * lines));
    let mut row_runs = Array::<Run<W>>::new(comptime!(tile.prefetch * tile.row_blocks));
    let stride = comptime!(PLANES * QUAD_LANES);
    for first_run in range_stepped(plane * QUAD_LANES, runs, comptime!(tile.prefetch * stride)) {
        #[unroll]
        for chunk in 0..tile.prefetch {
            let run = usize::min(first_run + chunk * stride + place, runs - 1);
            #[unroll]
            for line in 0..lines {
                let output = usize::min(first_output + line * QUADS + quad, outputs - 1);
                weight_runs[chunk * lines + line] = weights[output * runs + run];
            }
            #[unroll]
            for block in 0..tile.row_blocks {
                let row = usize::min(first_row + block * BLOCK_ROWS + quad, rows - 1);
                row_runs[chunk * tile.row_blocks + block] = Run::<W>::cast_from(x[row * runs + run]);
            }
        }
        #[unroll]
        for chunk in 0..tile.prefetch {
            if first_run + chunk * stride < runs {
                #[unroll]
                for block in 0..comptime!(tile.output_blocks * tile.row_blocks) {
                    let line = comptime!(chunk * lines + block / tile.row_blocks * 2);
                    let row_run = row_runs[comptime!(chunk * tile.row_blocks + block % tile.row_blocks)];
                    add_chunk::<W>(weight_runs[line], weight_runs[line + 1], row_run, &mut sums, block);
                }
            }
        }
    }

    // The padding spreads a plane's writes over the banks.
    let row_len = comptime!(BLOCK_OUTPUTS + 4);
    let mut shared = SharedMemory::<f32>::new(comptime!(PLANES * tile_rows * row_len));
    #[unroll]
    for output_block in 0..tile.output_blocks {
        sync_cube();
        #[unroll]
        for index in 0..comptime!(2 * tile.row_blocks) {
            let pair = sums[comptime!(2 * output_block * tile.row_blocks + index)];
            let (row, output) = (index / 2 * BLOCK_ROWS + 2 * place, index % 2 * QUADS + quad);
            shared[(plane * tile_rows + row) * row_len + output] = pair[0];
            shared[(plane * tile_rows + row + 1) * row_len + output] = pair[1];
        }
        sync_cube();
        let output = first_output + output_block * BLOCK_OUTPUTS + unit % BLOCK_OUTPUTS;
        for row in range_stepped(unit / BLOCK_OUTPUTS, tile_rows, comptime!(UNITS / BLOCK_OUTPUTS)) {
            if first_row + row < rows && output < outputs {
                let mut total = 0.0f32;
                #[unroll]
                for other in 0..PLANES {
                    total += shared[(other * tile_rows + row) * row_len + unit % BLOCK_OUTPUTS];
                }
                if has_bias {
                    total += bias[output];
                }
                if has_residual {
                    total += residual[(first_row + row) * outputs + output];
                }
                out[(first_row + row) * outputs + output] = total;
            }
        }
    }
}
