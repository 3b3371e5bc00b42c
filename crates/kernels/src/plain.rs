//! The reference kernels, which the fast ones are tested against.

use burn_tensor::activation::{silu, softmax};
use burn_tensor::backend::Backend;
use burn_tensor::{Int, Tensor, TensorData};

use crate::{
    Activation, Attention, Element, Heads, Kernels, Norm, PAGE_TOKENS, PageId, Pass, Rows, Stored, Vector,
};

/// The kernels in burn's stock operations: slow, and plainly right.
#[derive(Default)]
pub struct Plain<B: Backend>(B::Device);

/// A KV pool with a tensor for each page and layer.
pub struct PlainPool<B: Backend> {
    heads: Heads,
    layers: usize,
    /// By page and layer: a row of keys and values for each token.
    pages: Vec<Vec<Tensor<B, 2>>>,
}

impl<B: Backend> Kernels for Plain<B> {
    type Backend = B;
    /// A row for each output.
    type Matrix = Tensor<B, 2>;
    type Pool = PlainPool<B>;

    fn name(&self) -> String {
        format!("burn {}", B::name(&self.0))
    }

    fn matrix(&self, parts: &[Stored]) -> std::io::Result<Tensor<B, 2>> {
        let shape = [parts.iter().map(|part| part.outputs).sum(), parts[0].inputs];
        Ok(Tensor::from_data(
            TensorData::new(parts.iter().flat_map(Stored::values).collect(), shape),
            &self.0,
        ))
    }

    fn embed(&self, table: &Tensor<B, 2>, ids: &[u32]) -> Rows<Self> {
        table.clone().select(0, Tensor::<B, 1, Int>::from_data(ids, &self.0))
    }

    fn linear(&self, x: Rows<Self>, weight: &Tensor<B, 2>, bias: Option<&Vector<Self>>) -> Rows<Self> {
        let product = x.matmul(weight.clone().transpose());
        if let Some(bias) = bias { product + bias.clone().unsqueeze() } else { product }
    }

    fn norm(&self, x: Rows<Self>, norm: &Norm<Self>) -> Rows<Self> {
        let x = if norm.bias.is_some() { x.clone() - x.mean_dim(1) } else { x };
        let scaled =
            x.clone() / (x.square().mean_dim(1) + norm.epsilon).sqrt() * norm.weight.clone().unsqueeze();
        if let Some(bias) = &norm.bias { scaled + bias.clone().unsqueeze() } else { scaled }
    }

    fn activate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        if activation == Activation::Silu {
            return silu(x);
        }
        let inner =
            (x.clone() + x.clone().square() * x.clone() * 0.044715) * std::f32::consts::FRAC_2_PI.sqrt();
        x * (inner.tanh() + 1.0) * 0.5
    }

    fn gate(&self, x: Rows<Self>, activation: Activation) -> Rows<Self> {
        let [gate, up] = halves(x, 1);
        self.activate(gate, activation) * up
    }

    fn pool(&self, layers: usize, heads: Heads, _: Element) -> PlainPool<B> {
        PlainPool { heads, layers, pages: Vec::new() }
    }

    fn page_bytes(&self, pool: &PlainPool<B>) -> usize {
        pool.layers * PAGE_TOKENS * 2 * pool.heads.keys * pool.heads.dim * size_of::<B::FloatElem>()
    }

    fn prepare(&self, pool: &mut PlainPool<B>, pass: &Pass) -> std::io::Result<()> {
        let blank = Tensor::zeros([PAGE_TOKENS, 2 * pool.heads.keys * pool.heads.dim], &self.0);
        pool.pages.resize(pass.pages_needed().max(pool.pages.len()), vec![blank; pool.layers]);
        Ok(())
    }

    fn copy_pages(&self, pool: &mut PlainPool<B>, copies: &[(PageId, PageId)]) {
        for &(from, to) in copies {
            pool.pages[to as usize] = pool.pages[from as usize].clone();
        }
    }

    fn attend(
        &self,
        mut qkv: Rows<Self>,
        angles: Option<&Rows<Self>>,
        pool: &mut PlainPool<B>,
        attention: Attention,
        pass: &Pass,
    ) -> Rows<Self> {
        if let Some(angles) = angles {
            qkv = rotate(qkv, pool.heads, angles);
        }
        let Heads { queries, keys, dim } = pool.heads;
        let layer = attention.layer;
        let mut outputs = Vec::new();
        for (first_row, sequence) in pass.sequences() {
            let (past, new, len) = (sequence.past, sequence.new, sequence.past + sequence.new);
            let rows = qkv.clone().narrow(0, *first_row, new);
            let cache = Tensor::cat(
                sequence.pages.iter().map(|&id| pool.pages[id as usize][layer].clone()).collect(),
                0,
            );
            let cache = cache.slice_assign(
                [past..len, 0..2 * keys * dim],
                rows.clone().narrow(1, queries * dim, 2 * keys * dim),
            );
            for (&id, page) in
                sequence.pages.iter().zip(cache.clone().split(PAGE_TOKENS, 0)).skip(past / PAGE_TOKENS)
            {
                pool.pages[id as usize][layer] = page;
            }

            let by_head = |x: Tensor<B, 2>| {
                let grouped = x.reshape([len, keys, 1, dim]).repeat_dim(2, queries / keys);
                grouped.reshape([len, queries, dim]).swap_dims(0, 1)
            };
            let [k, v] = halves(cache.narrow(0, 0, len), 1).map(by_head);
            let q = rows.narrow(1, 0, queries * dim).reshape([new, queries, dim]).swap_dims(0, 1);
            let mask = (0..new * len).map(|at| {
                if attention.seen(past + at / len).contains(&(at % len)) { 0.0 } else { f32::NEG_INFINITY }
            });
            let mask = Tensor::from_data(TensorData::new(mask.collect(), [1, new, len]), &self.0);
            let weights = softmax(q.matmul(k.transpose()) * attention.scale + mask, 2);
            outputs.push(weights.matmul(v).swap_dims(0, 1).reshape([new, queries * dim]));
        }
        Tensor::cat(outputs, 0)
    }
}

fn halves<B: Backend, const D: usize>(x: Tensor<B, D>, dim: usize) -> [Tensor<B, D>; 2] {
    let half = x.dims()[dim] / 2;
    [x.clone().narrow(dim, 0, half), x.narrow(dim, half, half)]
}

fn rotate<B: Backend>(qkv: Tensor<B, 2>, heads: Heads, angles: &Tensor<B, 2>) -> Tensor<B, 2> {
    let rows = qkv.dims()[0];
    let rotated = heads.queries + heads.keys;
    let [cos, sin] = halves(angles.clone().unsqueeze_dim::<3>(1), 2);
    let [x, y] = halves(qkv.clone().narrow(1, 0, rotated * heads.dim).reshape([rows, rotated, heads.dim]), 2);
    let parts = vec![x.clone() * cos.clone() - y.clone() * sin.clone(), y * cos + x * sin];
    qkv.slice_assign([0..rows, 0..rotated * heads.dim], Tensor::cat(parts, 2).flatten(1, 2))
}
