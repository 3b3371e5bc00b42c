//! A text's size over its deflated size (after Shaib et al.).

use std::cell::RefCell;

use flate2::{Compress, Compression, FlushCompress};

use crate::prelude::*;

thread_local! {
    // Setting a compressor up costs more than running it on a short text.
    static DEFLATE: RefCell<Compress> = RefCell::new(Compress::new(Compression::best(), false));
}

fn compression_ratio(text: &Text) -> Option<f64> {
    let bytes = text.text.as_bytes();
    if bytes.is_empty() {
        return None;
    }
    let mut deflated = Vec::with_capacity(2 * bytes.len() + 64);
    DEFLATE.with_borrow_mut(|deflate| {
        deflate.reset();
        deflate.compress_vec(bytes, &mut deflated, FlushCompress::Finish).ok()
    })?;
    Some(bytes.len() as f64 / deflated.len() as f64)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    let about = "A text's size over its deflated size. It rises with repeats in disguise too.";
    let metric = Metric::per_text("compression_ratio", Goal::Lower, compression_ratio);
    vec![metric.described("compression ratio", about).never_negative().main(1)]
}

register_metric!(metrics);

#[test]
fn a_loop_compresses_and_a_sentence_does_not() {
    let value = |text: &str| crate::testing::value("compression_ratio", &[text]).unwrap();
    assert!(value("The quick brown fox.") < 1.0 && value(&"The quick brown fox.".repeat(20)) > 10.0);
}
