//! The few operations that a transformer spends its time in.
//!
//! An architecture is written once, on burn tensors, against [`Kernels`]. [`Plain`] implements them
//! with burn's stock operations and is the oracle. [`Cpu`] is the fast path, and `gpu::Gpu` runs on CUDA and
//! wgpu. Both give a row the same bits whatever else is in its batch and however many threads there are.

#![allow(unsafe_code, reason = "this crate is where the workspace keeps it")]
#![warn(missing_docs)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
mod pass;
mod plain;
mod stored;
#[cfg(test)]
mod tests;

use std::io;

use burn_tensor::Tensor;
use burn_tensor::backend::Backend;

pub use cpu::{Arithmetic, Cpu};
pub use pass::{Attention, Heads, PAGE_TOKENS, PageId, Pass, Sequence};
pub use plain::Plain;
pub use stored::{Element, MappedFile, Stored};

/// A row for each token of a pass.
pub type Rows<K> = Tensor<<K as Kernels>::Backend, 2>;
/// A value for each column, such as a bias.
pub type Vector<K> = Tensor<<K as Kernels>::Backend, 1>;

/// Scales each row to unit size. With a `bias` it is a layer norm, and without, an RMS norm.
pub struct Norm<K: Kernels> {
    /// Multiplies each column after the scaling.
    pub weight: Vector<K>,
    /// Is added last. With one, each row's mean is subtracted first.
    pub bias: Option<Vector<K>>,
    /// Is added to the mean square, so that a row of zeros is not divided by zero.
    pub epsilon: f32,
}

/// The nonlinearity in an MLP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// By the tanh approximation.
    Gelu,
    /// `x * sigmoid(x)`, also called swish.
    Silu,
}

/// Rows on their way into a linear layer, and what is done to them first.
pub enum Input<'a, K: Kernels> {
    /// As they are.
    Rows(Rows<K>),
    /// After [`Kernels::norm`].
    Normed(Rows<K>, &'a Norm<K>),
    /// After [`Kernels::activate`].
    Activated(Rows<K>, Activation),
    /// After [`Kernels::gate`].
    Gated(Rows<K>, Activation),
}

/// What a kind of hardware must provide to run every architecture.
pub trait Kernels: Sized + Send + Sync + 'static {
    /// The burn back end that holds the rows between kernels.
    type Backend: Backend;
    /// A weight matrix, in whatever layout suits the hardware.
    type Matrix: Send + Sync;
    /// Every layer's keys and values, in pages of [`PAGE_TOKENS`] tokens.
    type Pool: Send;

    /// Names the arithmetic: equal names give equal results.
    fn name(&self) -> String;

    /// Runs `work`, which calls these kernels, where they are best called from.
    fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        work()
    }

    /// Packs one matrix from `parts`, with their outputs side by side.
    fn matrix(&self, parts: &[Stored]) -> io::Result<Self::Matrix>;

    /// About the memory that weights of `stored_bytes` take once they are packed.
    fn packed_bytes(&self, stored_bytes: u64) -> u64 {
        stored_bytes
    }

    /// The weights of the outputs `ids`, a row each: an embedding.
    fn embed(&self, table: &Self::Matrix, ids: &[u32]) -> Rows<Self>;

    /// Each row times the matrix, plus any bias.
    fn linear(&self, x: Rows<Self>, weight: &Self::Matrix, bias: Option<&Vector<Self>>) -> Rows<Self>;

    /// A linear layer with what comes just before it, added to any `residual`. A GPU takes fewer launches
    /// for these together than one by one.
    fn fused_linear(
        &self,
        input: Input<Self>,
        weight: &Self::Matrix,
        bias: Option<&Vector<Self>>,
        residual: Option<Rows<Self>>,
    ) -> Rows<Self> {
        let x = match input {
            Input::Rows(x) => x,
            Input::Normed(x, norm) => self.norm(x, norm),
            Input::Activated(x, activation) => self.activate(x, activation),
            Input::Gated(x, activation) => self.gate(x, activation),
        };
        let y = self.linear(x, weight, bias);
        match residual {
            Some(residual) => self.add(residual, y),
            None => y,
        }
    }

    /// Normalises each row on its own.
    fn norm(&self, x: Rows<Self>, norm: &Norm<Self>) -> Rows<Self>;

    /// Normalises each query head by the first norm, and each key head by the second.
    fn norm_heads(&self, qkv: Rows<Self>, heads: Heads, norms: &[Norm<Self>; 2]) -> Rows<Self> {
        let mut parts =
            qkv.split_with_sizes([heads.queries, heads.keys, heads.keys].map(|n| n * heads.dim).into(), 1);
        for (part, norm) in parts.iter_mut().zip(norms) {
            let [rows, width] = part.dims();
            *part = self
                .norm(part.clone().reshape([rows * width / heads.dim, heads.dim]), norm)
                .reshape([rows, width]);
        }
        Tensor::cat(parts, 1)
    }

    /// The sum, value by value: a residual connection.
    fn add(&self, x: Rows<Self>, y: Rows<Self>) -> Rows<Self> {
        x + y
    }

    /// Applies the activation to every value.
    fn activate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self>;

    /// The activation of each row's first half, times its second half.
    fn gate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self>;

    /// An empty pool, for a model whose weights are of `element`.
    fn pool(&self, layers: usize, heads: Heads, element: Element) -> Self::Pool;

    /// The memory that a page takes.
    fn page_bytes(&self, pool: &Self::Pool) -> usize;

    /// Up to this many rows, a pass waits on memory rather than on arithmetic.
    fn cheap_rows(&self) -> usize {
        8
    }

    /// The most that the pool can grow to, if the device sets a limit.
    fn most_bytes(&self, _pool: &Self::Pool) -> usize {
        usize::MAX
    }

    /// Makes the pool ready for a pass, before anything else touches its pages.
    fn prepare(&self, pool: &mut Self::Pool, pass: &Pass) -> io::Result<()>;

    /// Copies each `(from, to)` in every layer, so that a fork or a rewind can write to its own page.
    fn copy_pages(&self, pool: &mut Self::Pool, copies: &[(PageId, PageId)]);

    /// Stores the keys and values of `qkv` in the pool, and attends causally with its queries. With `angles`,
    /// RoPE is first applied to the queries and keys. Their rows hold a half head of cosines, then of sines.
    fn attend(
        &self,
        qkv: Rows<Self>,
        angles: Option<&Rows<Self>>,
        pool: &mut Self::Pool,
        attention: Attention,
        pass: &Pass,
    ) -> Rows<Self>;
}

/// This crate's code, so that a run notices an edit to it.
#[doc(hidden)]
pub static SOURCE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
