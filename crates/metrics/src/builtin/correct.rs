//! The share of texts that pass the experiment's `check`.

use crate::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "The share of texts that pass the experiment's check.";
    let metric = Metric::rate("correct", Goal::Higher, |text| text.is_correct).of_whole_text().vital();
    vec![metric.described("accuracy", about).main(0)]
}

register_metric!(metrics);
