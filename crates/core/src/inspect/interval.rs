//! The confidence interval of a share.

/// Wilson's interval for a share of `samples`, reaching `errors` standard errors each way. Unlike the
/// plain one, it does not shrink to nothing at a share of 0.
pub fn wilson_interval(share: f64, samples: f64, errors: f64) -> [f64; 2] {
    let squared = errors * errors / samples;
    let spread = (squared * share * (1.0 - share) + squared * squared / 4.0).sqrt();
    [-spread, spread].map(|spread| ((share + squared / 2.0 + spread) / (1.0 + squared)).clamp(0.0, 1.0))
}
