//! The share of words that equal the word before them.

use unloop::metrics::prelude::*;

fn metrics(_: &Setting) -> Vec<Metric> {
    let stutter = |text: &Text| share(text.words().windows(2).map(|pair| pair[0] == pair[1]));
    vec![Metric::share("stutter", Goal::Lower, stutter)]
}

register_metric!(metrics);
