//! The few operations that a transformer spends its time in.
//!
//! An architecture is written once, on burn tensors, against [`Kernels`]. [`Plain`] implements them
//! with burn's stock operations and is the oracle. [`Cpu`] is the fast path, and gives a row the same
//! bits whatever else is in its batch and however many threads there are.

#![allow(unsafe_code, reason = "this crate is where the workspace keeps it")]
#![warn(clippy::undocumented_unsafe_blocks)]

mod cpu;
mod pass;
mod plain;
mod stored;
#[cfg(test)]
mod tests;

use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

pub use cpu::Cpu;
pub use pass::{Heads, PAGE_TOKENS, PageId, Pass, Sequence};
pub use plain::Plain;
pub use stored::{Element, MappedFile, Stored};

/// A row for each token of a pass.
pub type Rows<K> = Tensor<<K as Kernels>::Backend, 2>;
pub type Vector<K> = Tensor<<K as Kernels>::Backend, 1>;

/// Scales each row to unit size. With a `bias` it is a layer norm, and without, an RMS norm.
pub struct Norm<K: Kernels> {
    pub weight: Vector<K>,
    pub bias: Option<Vector<K>>,
    pub epsilon: f32,
}

pub trait Kernels: Sized + Send + Sync + 'static {
    type Backend: Backend;
    /// A weight matrix, in whatever layout suits the hardware.
    type Matrix: Send + Sync;
    /// Every layer's keys and values, in pages of [`PAGE_TOKENS`] tokens.
    type Pool: Send;

    /// Names the arithmetic: equal names give equal results.
    fn name(&self) -> String;

    /// Packs one matrix from `parts`, with their outputs side by side.
    fn matrix(&self, parts: &[Stored]) -> Self::Matrix;

    /// The weights of the outputs `ids`, a row each: an embedding.
    fn embed(&self, table: &Self::Matrix, ids: &[u32]) -> Rows<Self>;

    fn linear(&self, x: Rows<Self>, weight: &Self::Matrix, bias: Option<&Vector<Self>>) -> Rows<Self>;

    fn norm(&self, x: Rows<Self>, norm: &Norm<Self>) -> Rows<Self>;

    /// By the tanh approximation.
    fn gelu(&self, x: Rows<Self>) -> Rows<Self>;

    /// The SiLU of each row's first half, times its second half.
    fn swiglu(&self, x: Rows<Self>) -> Rows<Self>;

    /// Turns the queries and keys of `qkv`. A row of `angles` holds a half head of cosines, then of sines.
    fn rotate(&self, qkv: Rows<Self>, heads: Heads, angles: &Rows<Self>) -> Rows<Self>;

    fn pool(&self, layers: usize, heads: Heads) -> Self::Pool;

    /// The memory that a page takes.
    fn page_bytes(&self, pool: &Self::Pool) -> usize;

    /// Makes the pages below `count` usable.
    fn reserve(&self, pool: &mut Self::Pool, count: usize) -> std::io::Result<()>;

    fn copy_page(&self, pool: &mut Self::Pool, from: PageId, to: PageId);

    /// Stores the keys and values of `qkv` in the pool, and attends causally with its queries.
    fn attend(&self, qkv: Rows<Self>, pool: &mut Self::Pool, layer: usize, pass: &Pass) -> Rows<Self>;
}
