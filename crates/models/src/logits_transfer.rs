//! How logits get from the kernels to the scheduler.

#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;

use rayon::prelude::*;
use unloop_core::{Result, Row};
use unloop_kernels::{Cpu, Kernels, Plain, Rows};

pub trait LogitsTransfer: Kernels {
    /// Whether the logits stay on a device, and the pass may still be running.
    const IS_ASYNCHRONOUS: bool = false;

    fn transfer(&self, logits: Rows<Self>) -> Vec<Row> {
        to_host::<Self, _>(logits, |row| Row::Host(row.to_vec().into()))
    }

    /// Waits for the work so far, and fails if any of it has.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// Waits for `rows`, and gives each to `keep`.
pub fn to_host<K: Kernels, T: Send>(rows: Rows<K>, keep: impl Fn(&[f32]) -> T + Send + Sync) -> Vec<T> {
    let width = rows.dims()[1];
    let data = rows.into_data().convert::<f32>();
    data.as_slice().expect("they were just made f32").par_chunks(width).map(keep).collect()
}

impl LogitsTransfer for Cpu {}

impl<B: burn_tensor::backend::Backend> LogitsTransfer for Plain<B> {}
