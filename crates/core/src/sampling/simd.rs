//! The passes over a whole row of logits, in SIMD.

use std::f32::consts::LOG2_E;

use fearless_simd::{Level, dispatch, f32x16, prelude::*, u32x16};

const LANES: usize = 16;

/// Runs `$body` on each vector of `$logits`, the last one padded with removed tokens.
macro_rules! each_vector {
    ($simd:ident, $logits:expr, |$base:pat_param, $vector:ident| $body:block) => {{
        let (whole, rest) = $logits.as_chunks::<LANES>();
        let mut last = [f32::NEG_INFINITY; LANES];
        last[..rest.len()].copy_from_slice(rest);
        for (first, part) in [(0, whole), (whole.len(), &[last][..])] {
            for (index, chunk) in part.iter().enumerate() {
                let ($base, $vector) = ((first + index) * LANES, f32x16::load_array_ref($simd, chunk));
                $body
            }
        }
    }};
}

/// The lanes that a mask's bits name.
#[inline(always)]
fn lanes(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

pub fn max(logits: &[f32]) -> f32 {
    dispatch!(Level::new(), simd => {
        let mut max = f32x16::splat(simd, f32::NEG_INFINITY);
        each_vector!(simd, logits, |_, vector| { max = max.max(vector) });
        max.reduce_max()
    })
}

/// The first index of the greatest logit, unless all are removed.
pub fn argmax(logits: &[f32]) -> Option<usize> {
    let (mut best, mut at) = (f32::NEG_INFINITY, None);
    dispatch!(Level::new(), simd => each_vector!(simd, logits, |base, vector| {
        for lane in lanes(vector.simd_gt(best).to_bitmask()) {
            if logits[base + lane] > best {
                (best, at) = (logits[base + lane], Some(base + lane));
            }
        }
    }));
    at
}

/// Whether every logit is a number, or minus infinity for a removed token.
pub fn all_valid(logits: &[f32]) -> bool {
    dispatch!(Level::new(), simd => {
        let mut valid = f32x16::splat(simd, 0.0).simd_lt(1.0);
        each_vector!(simd, logits, |_, vector| { valid &= vector.simd_lt(f32::INFINITY) });
        valid.all_true()
    })
}

/// The indices of the logits that reach `floor` and are not removed.
pub fn at_least(logits: &[f32], floor: f32) -> Vec<u32> {
    let floor = floor.max(f32::MIN);
    let mut kept = Vec::new();
    dispatch!(Level::new(), simd => each_vector!(simd, logits, |base, vector| {
        for lane in lanes(vector.simd_ge(floor).to_bitmask()) {
            kept.push((base + lane) as u32);
        }
    }));
    kept
}

/// Below this, e^x is too small to add anything to a sum that includes 1.
const NEGLIGIBLE: f32 = -60.0;

/// e^x for x from `NEGLIGIBLE` to 0, as a power of two times a Taylor series.
#[inline(always)]
fn exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    let power = (x * LOG2_E).round_ties_even();
    let rest = power.mul_add(-std::f32::consts::LN_2, x);
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    series * f32x16::from_bits((power + 127.0).to_int::<u32x16<S>>() << 23)
}

/// With x = logit - `max`: the sums of e^x and of x e^x.
pub fn exp_sums(logits: &[f32], max: f32) -> (f64, f64) {
    let (mut total, mut weighted) = (0.0, 0.0);
    // Short stretches keep the f32 sums accurate.
    dispatch!(Level::new(), simd => for stretch in logits.chunks(64 * LANES) {
        let [mut sum, mut weighted_sum] = [f32x16::splat(simd, 0.0); 2];
        each_vector!(simd, stretch, |_, vector| {
            let x = (vector - max).max(NEGLIGIBLE);
            let weight = exp(simd, x);
            sum += weight;
            weighted_sum = weight.mul_add(x, weighted_sum);
        });
        total += f64::from(sum.reduce_sum());
        weighted += f64::from(weighted_sum.reduce_sum());
    });
    (total, weighted)
}

/// Turns token ids into uniform bits under a key.
#[inline(always)]
fn scramble<S: Simd>(mut bits: u32x16<S>, key: u64) -> u32x16<S> {
    for half in [key as u32, (key >> 32) as u32] {
        bits ^= half;
        bits = (bits ^ (bits >> 16)) * 0x7feb_352d;
        bits = (bits ^ (bits >> 15)) * 0x846c_a68b;
    }
    bits ^ (bits >> 16)
}

/// The first index of the greatest logit plus Gumbel noise. A token's noise depends on `key` and on
/// its id, which is its index unless `tokens` lists the ids.
///
/// The noise is -ln(-ln(1 - u)) for a uniform u, so a token beats the best score so far only if
/// u < e^(logit - best). A crude bound on that rules out nearly every token without a logarithm.
pub fn gumbel_argmax(logits: &[f32], tokens: Option<&[u32]>, key: u64) -> Option<usize> {
    let max = max(logits);
    let (mut best, mut at) = (f64::NEG_INFINITY, None);
    if max == f32::NEG_INFINITY {
        return None;
    }
    dispatch!(Level::new(), simd => each_vector!(simd, logits, |base, vector| {
        let ids = match tokens {
            Some(tokens) => u32x16::from_fn(simd, |lane| tokens.get(base + lane).copied().unwrap_or(0)),
            None => u32x16::from_fn(simd, |lane| lane as u32) + base as u32,
        };
        let bits = scramble(ids, key);
        // Read as a float's bits, this is the chord above 2^32 e^(logit - best).
        let exponent = ((vector - max).max(-1e30) - best as f32).mul_add(LOG2_E, 127.0 + 32.01).clamp(0.0, 200.0);
        let bound = f32x16::from_bits((exponent * (1 << 23) as f32).to_int::<u32x16<_>>());
        let hopeful = bits.to_float::<f32x16<_>>().simd_le(bound) & vector.simd_gt(f32::NEG_INFINITY);
        for lane in lanes(hopeful.to_bitmask()) {
            let score = f64::from(logits[base + lane] - max) + gumbel(bits[lane]);
            if score > best {
                (best, at) = (score, Some(base + lane));
            }
        }
    }));
    at
}

fn gumbel(bits: u32) -> f64 {
    let uniform = (f64::from(bits) + 0.5) / 2f64.powi(32);
    -(-(-uniform).ln_1p()).ln()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::testkit::seeded;

    fn plain_argmax(scores: impl Iterator<Item = f64>) -> Option<usize> {
        let finite = scores.enumerate().filter(|(_, score)| score.is_finite());
        finite.min_by(|a, b| b.1.total_cmp(&a.1)).map(|(index, _)| index)
    }

    #[test]
    fn simd_agrees_with_plain_loops() {
        for seed in 0..500 {
            let mut rng = seeded(seed);
            let (len, key): (usize, u64) = (rng.random_range(1..1500), rng.random());
            let logit = |_| {
                if rng.random_bool(0.2) { f32::NEG_INFINITY } else { rng.random_range(-40..40) as f32 / 4.0 }
            };
            let logits: Vec<f32> = (0..len).map(logit).collect();
            let wide = || logits.iter().map(|&logit| f64::from(logit));
            assert_eq!(argmax(&logits), plain_argmax(wide()));

            let noise = |id: usize| {
                gumbel(dispatch!(Level::new(), simd => scramble(u32x16::splat(simd, id as u32), key)[0]))
            };
            let drawn = plain_argmax(wide().enumerate().map(|(id, logit)| logit + noise(id)));
            assert_eq!(gumbel_argmax(&logits, None, key), drawn, "seed {seed}");

            let total: f64 = wide().map(|logit| (logit - 10.0).exp()).sum();
            assert!((exp_sums(&logits, 10.0).0 - total).abs() <= 2e-6 * total + 1e-20, "seed {seed}");
        }
    }

    #[test]
    fn draws_follow_the_softmax() {
        let chances = [0.5, 0.25, 0.125, 0.0, 0.1, 0.025];
        let (mut rng, mut counts) = (seeded(0), [0.0f32; 6]);
        for _ in 0..200_000 {
            counts[gumbel_argmax(&chances.map(f32::ln), None, rng.random()).unwrap()] += 1.0;
        }
        assert!(
            counts.iter().zip(chances).all(|(count, chance)| (count / 2e5 - chance).abs() < 0.004),
            "{counts:?}"
        );
    }

    #[test]
    fn nan_and_infinity_are_invalid() {
        assert!(all_valid(&[0.0, f32::NEG_INFINITY]));
        assert!(!all_valid(&[0.0, f32::NAN]) && !all_valid(&[f32::INFINITY; 40]));
    }
}
