//! The repair that changes nothing.

use crate::prelude::*;

/// Makes the draw again, with new noise. Under `greedy` that gives the same text.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Resample {}

impl Repair for Resample {
    fn apply(&self, _: &Path, _: &mut Site) {}
}

impl Settings for Resample {}

register_repair!(resample: Resample, example "seqrep:3:flag_rewind_mode:repair=resample");
