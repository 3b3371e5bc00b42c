//! Arithmetic on hidden states and whole distributions.

/// Summed in lanes, so that the compiler can use SIMD.
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// The greatest cosine between `state` and any of `others`, or -1 if there are none.
pub(crate) fn greatest_cosine<'a>(state: &[f32], others: impl Iterator<Item = &'a [f32]>) -> f32 {
    let length = dot(state, state).sqrt();
    others.map(|other| dot(state, other) / (length * dot(other, other).sqrt())).fold(-1.0, f32::max)
}

#[test]
fn the_closest_vector_is_judged_by_its_direction_alone() {
    let [along, across] =
        [|_| 3.0, |index| (index % 2) as f32].map(|value| Vec::from_iter((0..70).map(value)));
    assert!((greatest_cosine(&[1.0; 70], [&*across].into_iter()) - 0.5f32.sqrt()).abs() < 1e-6);
    assert!((greatest_cosine(&[1.0; 70], [&*across, &*along].into_iter()) - 1.0).abs() < 1e-6);
}
