//! The share of texts that pass the experiment's `check`.

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    vec![Metric::rate("correct", Goal::Higher, |text| text.is_correct).of_whole_text().vital()]
}

register_metric!(metrics);
