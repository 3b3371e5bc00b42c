//! Operations that take each row on its own.

use std::f32::consts::{FRAC_2_PI, LOG2_E};

use fearless_simd::{Level, dispatch, f32x16, prelude::*, u32x16};
use rayon::prelude::*;

use super::tile::LANES;
use crate::{Activation, Heads};

/// Fewer values than this are not worth handing to another thread.
pub const LEAST_SHARE: usize = 8192;

/// Has `fill` write each row of the output, given its index and the input's row. `widths` are those of
/// the input and the output.
fn by_row(x: &[f32], widths: [usize; 2], fill: impl Fn(usize, &[f32], &mut [f32]) + Sync) -> Vec<f32> {
    let mut output = vec![0.0; x.len() / widths[0] * widths[1]];
    let rows = x
        .par_chunks(widths[0])
        .zip(output.par_chunks_mut(widths[1]))
        .with_min_len(LEAST_SHARE.div_ceil(widths[0]));
    rows.enumerate().for_each(|(index, (row, output))| fill(index, row, output));
    output
}

/// A vector of the values from `at` on, padded with `filler`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize, filler: f32) -> f32x16<S> {
    match values[at..].first_chunk() {
        Some(whole) => f32x16::load_array_ref(simd, whole),
        None => f32x16::from_fn(simd, |lane| values.get(at + lane).copied().unwrap_or(filler)),
    }
}

#[inline(always)]
fn store<S: Simd>(vector: f32x16<S>, values: &mut [f32], at: usize) {
    match values[at..].first_chunk_mut() {
        Some(whole) => vector.store_array(whole),
        None => {
            for (value, lane) in values[at..].iter_mut().zip(vector.to_array()) {
                *value = lane;
            }
        }
    }
}

/// e^x to within rounding. It saturates near the ends of f32's normal range.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // ln 2 in two parts, the first with few enough bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = x.clamp(-87.0, 87.0);
    let power = (x * LOG2_E).round_ties_even();
    let rest = power.mul_add(-LN_2[1], power.mul_add(-LN_2[0], x));
    let mut series = f32x16::splat(x.simd, 1.0 / 5040.0);
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(rest, 1.0 / factorial);
    }
    series * f32x16::from_bits((power + 127.0).to_int::<u32x16<S>>() << 23)
}

/// Cuts each row into segments as wide as a norm. Each `(count, norm)` of `parts` normalises the next `count`
/// of them, and the rest of the row stays as it is.
pub(super) fn norm(level: Level, x: &[f32], width: usize, parts: &[(usize, super::NormValues)]) -> Vec<f32> {
    let parts =
        parts.iter().map(|(count, part)| (*count, (&*part.weight, part.bias.as_deref(), part.epsilon)));
    let segments: Vec<_> = parts.flat_map(|(count, part)| std::iter::repeat_n(part, count)).collect();
    by_row(x, [width; 2], |_, row, output| {
        output.copy_from_slice(row);
        for (row, &(weight, bias, epsilon)) in output.chunks_mut(segments[0].0.len()).zip(&segments) {
            normalise(level, row, weight, bias, epsilon);
        }
    })
}

fn normalise(level: Level, row: &mut [f32], weight: &[f32], bias: Option<&[f32]>, epsilon: f32) {
    let width = weight.len();
    dispatch!(level, simd => {
        let [mut sum, mut squares] = [f32x16::splat(simd, 0.0); 2];
        for at in (0..width).step_by(LANES) {
            sum += load(simd, row, at, 0.0);
        }
        let mean = if bias.is_some() { sum.reduce_sum() / width as f32 } else { 0.0 };
        for at in (0..width).step_by(LANES) {
            let centred = load(simd, row, at, mean) - mean;
            squares = centred.mul_add(centred, squares);
        }
        let scale = (squares.reduce_sum() / width as f32 + epsilon).sqrt().recip();
        for (value, weight) in row.iter_mut().zip(weight) {
            *value = (*value - mean) * scale * weight;
        }
        for (value, bias) in row.iter_mut().zip(bias.unwrap_or(&[])) {
            *value += bias;
        }
    })
}

/// Where a row of the input is wider than one of the output, its second half multiplies the result.
pub fn activate(level: Level, x: &[f32], widths: [usize; 2], activation: Activation) -> Vec<f32> {
    by_row(x, widths, |_, row, output| {
        let (row, factors) = row.split_at(output.len());
        dispatch!(level, simd => for at in (0..row.len()).step_by(LANES) {
            // Both are x times a sigmoid, as (1 + tanh y) / 2 is the sigmoid of 2y.
            let x = load(simd, row, at, 0.0);
            let inner = match activation {
                Activation::Gelu => (x * x).mul_add(0.044715, 1.0) * x * (2.0 * FRAC_2_PI.sqrt()),
                Activation::Silu => x,
            };
            let y = x / (exp(-inner) + 1.0);
            store(if factors.is_empty() { y } else { y * load(simd, factors, at, 0.0) }, output, at);
        })
    })
}

pub fn rotate(level: Level, qkv: &[f32], heads: Heads, angles: &[f32]) -> Vec<f32> {
    by_row(qkv, [heads.qkv_width(); 2], |index, row, output| {
        let (cos, sin) = angles[index * heads.dim..][..heads.dim].split_at(heads.dim / 2);
        output.copy_from_slice(row);
        dispatch!(level, simd => for head in output.chunks_mut(heads.dim).take(heads.queries + heads.keys) {
            let (xs, ys) = head.split_at_mut(heads.dim / 2);
            for at in (0..xs.len()).step_by(LANES) {
                let (x, y) = (load(simd, xs, at, 0.0), load(simd, ys, at, 0.0));
                let (cos, sin) = (load(simd, cos, at, 0.0), load(simd, sin, at, 0.0));
                store(x * cos - y * sin, xs, at);
                store(y * cos + x * sin, ys, at);
            }
        })
    })
}
