//! What a chain needs of a row that is on a device, and whether a shortlist turned out to hold it.

use super::Edit;
use super::recording::Recording;
use crate::text::Token;

/// A filter that keeps tokens by their probability is tried on this many. It seldom keeps more.
pub(super) const LIKELY_ENOUGH: usize = 64;
/// A device's sum of probabilities is within this of the host's.
const SUM_TOLERANCE: f64 = 1e-4;

/// Asks a device for the `count` best tokens once `edits` have been applied. Ties go to the lower id.
#[derive(Clone, Debug)]
pub struct Narrowing {
    /// In the order that they apply.
    pub edits: Vec<(Token, Edit)>,
    /// How many tokens to keep.
    pub count: usize,
    /// Also asks for the log-normaliser of the edited logits, at this temperature.
    pub normaliser_at: Option<f32>,
}

/// How much of a row some candidates stand for.
#[derive(Clone)]
pub(crate) enum Extent {
    /// All that matters.
    Whole,
    /// None: this is a dry run, and nothing has read the logits yet. A temperature may have divided them,
    /// after so many edits.
    Unread { divided: Option<(f32, usize)> },
    /// A dry run found that the first filter can work on this. It may be sure to, or have to be tried.
    Wanted { narrowing: Narrowing, is_sure: bool },
    /// A shortlist that is yet to be filtered. No token outside it has a greater logit than its least.
    Shortlist { log_normaliser: Option<f64> },
    /// The filter might have kept a token outside the shortlist.
    TooShort,
    /// None: this is a dry run for a server.
    Recorded(Recording),
}

/// How many of a shortlist's logits are in the nucleus of `mass`, unless the host might count otherwise.
pub(super) fn nucleus_len(logits: &[f32], log_normaliser: f64, mass: f64) -> Option<usize> {
    let mut logits = logits.to_vec();
    logits.sort_by(|a, b| b.total_cmp(a));
    // The host rounds each logit once it is divided by the temperature, and a device does not.
    let tolerance = SUM_TOLERANCE + 4.0 * f64::from(f32::EPSILON) * log_normaliser.abs();
    let mut sum = 0.0;
    let last = logits.iter().position(|&logit| {
        sum += (f64::from(logit) - log_normaliser).exp();
        sum >= mass - tolerance
    })?;
    (sum >= mass + tolerance).then_some(last + 1)
}
