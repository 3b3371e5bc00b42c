//! The CPU's kernels against the plain ones, on random shapes, odd sizes included.

use burn::tensor::{Tensor, TensorData};
use burn_flex::Flex;
use half::{bf16, f16};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn random<const D: usize>(rng: &mut ChaCha8Rng, shape: [usize; D]) -> Tensor<Flex, D> {
    let values = (0..shape.iter().product()).map(|_| rng.random_range(-2.0..2.0f32)).collect();
    Tensor::from_data(TensorData::new(values, shape), &Default::default())
}

fn values<const D: usize>(tensor: Tensor<Flex, D>) -> Vec<f32> {
    tensor.into_data().into_vec().unwrap()
}

#[track_caller]
fn assert_close(fast: Tensor<Flex, 2>, plain: Tensor<Flex, 2>, tolerance: f32) {
    assert_eq!(fast.dims(), plain.dims());
    for (fast, plain) in values(fast).into_iter().zip(values(plain)) {
        assert!((fast - plain).abs() <= tolerance * (1.0 + plain.abs()), "{fast} against {plain}");
    }
}

/// Runs `check` on many seeds, for each path that this machine can take.
fn for_each_case(check: impl Fn(&mut ChaCha8Rng, Cpu, Plain<Flex>)) {
    for cpu in [Cpu::new(false), Cpu::new(true)].into_iter().chain(Cpu::avx2()) {
        (0..40).for_each(|seed| check(&mut ChaCha8Rng::seed_from_u64(seed), cpu, Plain::default()));
    }
}

#[test]
fn linear_layers_and_embeddings_match_at_any_batch_size() {
    for_each_case(|rng, cpu, plain| {
        let (rows, inputs, sizes) =
            (rng.random_range(1..20), rng.random_range(1..90), [rng.random_range(1..150), 7]);
        let (element, transposed) =
            (*[Element::F32, Element::F16, Element::Bf16].choose(rng).unwrap(), rng.random());
        let encode = |value: f32| match element {
            Element::F32 => value.to_le_bytes().to_vec(),
            Element::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            Element::Bf16 => bf16::from_f32(value).to_le_bytes().to_vec(),
        };
        let bytes = sizes.map(|outputs| {
            values(random(rng, [outputs * inputs])).into_iter().flat_map(encode).collect::<Vec<_>>()
        });
        let parts = [0, 1].map(|part| Stored {
            bytes: &bytes[part],
            element,
            outputs: sizes[part],
            inputs,
            transposed,
        });
        let (packed, matrix) = (cpu.matrix(&parts), plain.matrix(&parts));
        let ids = [0, sizes[0] as u32 + 6, 3];
        assert_close(cpu.embed(&packed, &ids), plain.embed(&matrix, &ids), 0.0);

        let (x, bias) =
            (random(rng, [rows, inputs]), rng.random::<bool>().then(|| random(rng, [sizes[0] + 7])));
        let together = cpu.linear(x.clone(), &packed, bias.as_ref());
        let rounds_inputs = element == Element::Bf16 && cpu.name().contains("bf16");
        let seen =
            values(x.clone()).into_iter().map(|x| if rounds_inputs { bf16::from_f32(x).to_f32() } else { x });
        let seen = Tensor::from_data(TensorData::new(seen.collect(), [rows, inputs]), &Default::default());
        assert_close(together.clone(), plain.linear(seen, &matrix, bias.as_ref()), 2e-5);

        let alone = x.split(1, 0).into_iter().map(|row| cpu.linear(row, &packed, bias.as_ref()));
        assert_close(Tensor::cat(alone.collect(), 0), together, 0.0);
    });
}

#[test]
fn rowwise_operations_match() {
    for_each_case(|rng, cpu, plain| {
        let shape = [rng.random_range(1..9), 2 * rng.random_range(1..60)];
        let x = random(rng, shape) * *[1.0, 60.0].choose(rng).unwrap();
        assert_close(cpu.gelu(x.clone()), plain.gelu(x.clone()), 2e-6);
        assert_close(cpu.swiglu(x.clone()), plain.swiglu(x.clone()), 2e-6);

        let (weight, bias) = (random(rng, [shape[1]]), rng.random::<bool>().then(|| random(rng, [shape[1]])));
        let fast = cpu.norm(x.clone(), &Norm { weight: weight.clone(), bias: bias.clone(), epsilon: 1e-3 });
        assert_close(fast, plain.norm(x, &Norm { weight, bias, epsilon: 1e-3 }), 1e-5);

        let heads = Heads { queries: 4, keys: 2, dim: shape[1] };
        let (qkv, angles) = (random(rng, [shape[0], heads.qkv_width()]), random(rng, shape));
        assert_close(cpu.rotate(qkv.clone(), heads, &angles), plain.rotate(qkv, heads, &angles), 1e-6);
    });
}

/// Attends over two texts on interleaved pages, `chunk` tokens at a time. Returns their rows in order.
fn attend<K: Kernels<Backend = Flex>>(
    kernels: &K,
    heads: Heads,
    texts: &[Rows<K>; 2],
    chunk: usize,
) -> Rows<K> {
    let mut pool = kernels.pool(2, heads);
    kernels.reserve(&mut pool, 8).unwrap();
    let (len, mut outputs) = (texts[0].dims()[0], [Vec::new(), Vec::new()]);
    for past in (0..len).step_by(chunk) {
        let new = chunk.min(len - past);
        let pages = |text| {
            (0..(past + new).div_ceil(PAGE_TOKENS) as PageId).map(|page| 7 - 2 * page - text).collect()
        };
        let pass = Pass::new([0, 1].map(|text| Sequence { pages: pages(text), past, new }).into());
        let qkv = Tensor::cat(texts.iter().map(|text| text.clone().narrow(0, past, new)).collect(), 0);
        let rows = kernels.attend(qkv, &mut pool, 1, &pass).split(new, 0);
        outputs.iter_mut().zip(rows).for_each(|(output, rows)| output.push(rows));
    }
    Tensor::cat(outputs.concat(), 0)
}

#[test]
fn attention_matches_and_prefill_equals_decode() {
    for_each_case(|rng, cpu, plain| {
        let keys = rng.random_range(1..3);
        let heads = Heads {
            queries: keys * rng.random_range(1..4),
            keys,
            dim: *[5, 16, 24, 64, 80].choose(rng).unwrap(),
        };
        let shape = [rng.random_range(1..75), heads.qkv_width()];
        let texts = [random(rng, shape), random(rng, shape)];
        let prefilled = attend(&cpu, heads, &texts, 100);
        assert_close(prefilled.clone(), attend(&plain, heads, &texts, 40), 1e-5);
        for chunk in [1, 7] {
            assert_close(attend(&cpu, heads, &texts, chunk), prefilled.clone(), 0.0);
        }
    });
}

#[test]
#[should_panic(expected = "two writers")]
fn a_pass_refuses_a_shared_page() {
    Pass::new(vec![Sequence { pages: vec![0], past: 3, new: 1 }; 2]);
}
