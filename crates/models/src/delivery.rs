//! How logits get from the kernels to the controller.

use rayon::prelude::*;
use unloop_core::Logits;
use unloop_kernels::{Cpu, Kernels, Plain, Rows};

pub trait Delivery: Kernels {
    /// Whether the logits stay on a device, and the pass may still be running.
    const IS_ASYNCHRONOUS: bool = false;

    fn deliver(&self, logits: Rows<Self>) -> Vec<Logits> {
        let (width, data) = (logits.dims()[1], logits.into_data().convert::<f32>());
        data.as_slice()
            .expect("they were just made f32")
            .par_chunks(width)
            .map(|row| row.to_vec().into())
            .collect()
    }
}

impl Delivery for Cpu {}

impl<B: burn::tensor::backend::Backend> Delivery for Plain<B> {}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
