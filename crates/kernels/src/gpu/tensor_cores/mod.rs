//! Products of 16-bit values on NVIDIA's tensor cores, from Ampere on.
//!
//! One `mma` instruction multiplies a plane's 16 lines by its 8 lines, and sums in f32. The plane is eight
//! quads of four lanes. Quad `q` holds lines `q` and `q + 8` of the first operand and line `q` of the second,
//! and its lanes hold a run of each. The order of a sum's terms is free if both operands agree on it, so a
//! run is simply 16 neighbouring bytes, and operands go from memory to registers with no staging.

mod attention;
mod linear;

use burn_cubecl::CubeRuntime;
use burn_tensor::DType;
use cubecl::ir::features::MmaConfig;
use cubecl::prelude::*;

pub use self::attention::{attend, query_tiles};
pub use self::linear::linear;
use super::{Gpu, LANES};

const QUADS: usize = 8;
const QUAD_LANES: usize = 4;
/// The values that a lane holds of a line.
const RUN: usize = 8;
/// The values that a quad holds of a line.
const CHUNK: usize = QUAD_LANES * RUN;

type Run<E> = Vector<E, Const<RUN>>;
type Pair<E> = Vector<E, Const<2>>;

/// Whether the device can multiply lines of `len` values of `dtype`.
pub fn can_multiply<R: CubeRuntime>(gpu: &Gpu<R>, dtype: DType, len: usize) -> bool {
    let (a_type, b_type, cd_type) = (dtype.into(), dtype.into(), DType::F32.into());
    let properties = gpu.client.properties();
    len.is_multiple_of(CHUNK)
        && properties.hardware.plane_size_max as usize == LANES
        && properties.features.matmul.mma.contains(&MmaConfig { a_type, b_type, cd_type, m: 16, n: 8, k: 16 })
}

#[cube]
fn pair<E: Float>(run: Run<E>, #[comptime] nth: usize) -> Pair<E> {
    let mut pair = Pair::<E>::empty();
    pair[0] = run[comptime!(2 * nth)];
    pair[1] = run[comptime!(2 * nth + 1)];
    pair
}

/// Multiplies a chunk of 16 lines by a chunk of 8, and adds to the two pairs of `sums` at `block`.
///
/// A lane's pairs are for its `upper` and its `lower` line, each with the `other` lines `2n` and `2n + 1`,
/// where `n` is its place in its quad.
#[cube]
fn add_chunk<E: Float>(
    upper: Run<E>,
    lower: Run<E>,
    other: Run<E>,
    sums: &mut Array<Pair<f32>>,
    #[comptime] block: usize,
) {
    let mma = cmma::MmaDefinition::<E, E, f32>::new(16usize, 8usize, 16usize);
    let mut a = Array::<Pair<E>>::new(4usize);
    let mut b = Array::<Pair<E>>::new(2usize);
    let mut c = Array::<Pair<f32>>::new(2usize);
    c[0] = sums[comptime!(2 * block)];
    c[1] = sums[comptime!(2 * block + 1)];
    #[unroll]
    for half in 0..2usize {
        #[unroll]
        for quarter in 0..2usize {
            let nth = comptime!(2 * half + quarter);
            a[2 * quarter] = pair::<E>(upper, nth);
            a[2 * quarter + 1] = pair::<E>(lower, nth);
            b[quarter] = pair::<E>(other, nth);
        }
        mma.execute_inplace(&a, &b, &mut c);
    }
    sums[comptime!(2 * block)] = c[0];
    sums[comptime!(2 * block + 1)] = c[1];
}

/// Sums for [`add_chunk`].
#[cube]
fn zero_sums(#[comptime] blocks: usize) -> Array<Pair<f32>> {
    let mut sums = Array::<Pair<f32>>::new(comptime!(2 * blocks));
    #[unroll]
    for index in 0..comptime!(2 * blocks) {
        sums[index] = Pair::<f32>::new(0.0);
    }
    sums
}
