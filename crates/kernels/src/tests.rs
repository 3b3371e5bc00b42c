//! Each set of kernels against the plain ones, on random shapes, odd sizes included.

use burn_flex::Flex;
use burn_tensor::backend::Backend;
use burn_tensor::{Tensor, TensorData};
use half::{bf16, f16};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const ELEMENTS: [Element; 3] = [Element::F32, Element::F16, Element::Bf16];

/// One random trial of some kernels.
struct Trial<'a, K> {
    rng: ChaCha8Rng,
    fast: &'a K,
    plain: Plain<Flex>,
    /// `Bf16` stands for any 16-bit arithmetic that 16-bit weights bring.
    arithmetic: Arithmetic,
    /// Whether to use sizes that fill a GPU's largest tiles.
    is_large: bool,
}

fn tensor<B: Backend, const D: usize>(data: &TensorData) -> Tensor<B, D> {
    Tensor::from_data(data.clone(), &Default::default())
}

#[track_caller]
fn assert_close<A: Backend, B: Backend>(fast: Tensor<A, 2>, plain: Tensor<B, 2>, tolerance: f32) {
    assert_eq!(fast.dims(), plain.dims());
    for (fast, plain) in fast.into_data().iter::<f32>().zip(plain.into_data().iter::<f32>()) {
        assert!((fast - plain).abs() <= tolerance * (1.0 + plain.abs()), "{fast} against {plain}");
    }
}

impl<K: Kernels> Trial<'_, K> {
    fn random<const D: usize>(&mut self, shape: [usize; D], size: f32) -> TensorData {
        TensorData::new(
            (0..shape.iter().product()).map(|_| self.rng.random_range(-size..size)).collect(),
            shape,
        )
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    /// How far the kernels may be from the plain ones. From themselves in another batch, they may not differ.
    fn tolerance(&self, element: Element) -> f32 {
        let rounding =
            if self.arithmetic == Arithmetic::Bf16 && element != Element::F32 { 0.04 } else { 2e-5 };
        if self.is_large { 3.0 * rounding } else { rounding }
    }

    fn linear_layers_and_embeddings(mut self) {
        let sizes = if self.is_large { [140, 600, 7000] } else { [20, 90, 150] };
        let [rows, mut inputs, outputs]: [usize; 3] = sizes.map(|most| self.rng.random_range(1..most));
        if self.rng.random() {
            // Tensor cores take no other size.
            inputs = inputs.next_multiple_of(32);
        }
        let element = self.pick(&ELEMENTS);
        let transposed = self.rng.random();
        let sizes = [outputs, 7];
        let encode = |value: f32| match element {
            Element::F32 => value.to_le_bytes().to_vec(),
            Element::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            Element::Bf16 => bf16::from_f32(value).to_le_bytes().to_vec(),
        };
        let bytes = sizes
            .map(|outputs| self.random([outputs * inputs], 1.0).iter().flat_map(encode).collect::<Vec<_>>());
        let parts = [0, 1].map(|part| Stored {
            bytes: &bytes[part],
            element,
            outputs: sizes[part],
            inputs,
            transposed,
        });
        let (x, bias) = (self.random([rows, inputs], 1.0), self.random([outputs + 7], 1.0));
        let bias = self.rng.random::<bool>().then_some(&bias);
        let is_int8 = self.arithmetic == Arithmetic::Int8;
        let (weight_rounding, rounding) =
            if is_int8 { (0.5 / 127.0, 5e-4) } else { (1e-7, self.tolerance(element)) };
        let Self { fast, plain, .. } = self;
        let (packed, matrix) = (fast.matrix(&parts).unwrap(), plain.matrix(&parts).unwrap());
        let [first, last] = [0, outputs as u32 - 1];
        assert_close(
            fast.embed(&fast.matrix(&parts[..1]).unwrap(), &[first, last]),
            plain.embed(&matrix, &[first, last]),
            weight_rounding,
        );

        let ids: Vec<u32> = (0..outputs as u32 + 7).collect();
        let held = fast.embed(&packed, &ids);
        assert_close(held.clone(), matrix, weight_rounding);
        // The product is judged on the weights as they are held.
        let matrix = tensor(&held.into_data());
        let together = fast.linear(tensor(&x), &packed, bias.map(tensor).as_ref());
        assert_close(
            together.clone(),
            plain.linear(tensor(&x), &matrix, bias.map(tensor).as_ref()),
            rounding,
        );
        let alone = tensor(&x)
            .split(1, 0)
            .into_iter()
            .map(|row| fast.linear(row, &packed, bias.map(tensor).as_ref()));
        assert_close(Tensor::cat(alone.collect(), 0), together.clone(), 0.0);

        let (x, bias) = (tensor::<_, 2>(&x), bias.map(tensor));
        let norm = Norm { weight: x.clone().narrow(0, 0, 1).reshape([inputs]), bias: None, epsilon: 1e-3 };
        let doubled = x.clone().repeat_dim(1, 2);
        let inputs = [
            (Input::Normed(x.clone(), &norm), fast.norm(x.clone(), &norm)),
            (Input::Activated(x.clone(), Activation::Gelu), fast.activate(x, Activation::Gelu)),
            (Input::Gated(doubled.clone(), Activation::Silu), fast.gate(doubled, Activation::Silu)),
        ];
        for (input, prepared) in inputs {
            let apart = fast.add(together.clone(), fast.linear(prepared, &packed, bias.as_ref()));
            assert_close(
                fast.fused_linear(input, &packed, bias.as_ref(), Some(together.clone())),
                apart,
                0.0,
            );
        }
    }

    fn rowwise_operations(mut self) {
        let shape = [self.rng.random_range(1..9), 2 * self.rng.random_range(1..160)];
        let size = self.pick(&[2.0, 120.0]);
        let heads = Heads { queries: 4, keys: 2, dim: shape[1] };
        let [x, y, qkv] = [(shape, size), (shape, 1.0), ([shape[0], heads.qkv_width()], 2.0)]
            .map(|(shape, size)| self.random(shape, size));
        let [weight, bias] = [(); 2].map(|_| self.random([shape[1]], 2.0));
        let bias = self.rng.random::<bool>().then_some(&bias);
        let Self { fast, plain, .. } = self;

        for activation in [Activation::Gelu, Activation::Silu] {
            assert_close(fast.activate(tensor(&x), activation), plain.activate(tensor(&x), activation), 2e-6);
            assert_close(fast.gate(tensor(&x), activation), plain.gate(tensor(&x), activation), 1e-4);
        }
        assert_close(
            fast.norm(tensor(&x), &Norm { weight: tensor(&weight), bias: bias.map(tensor), epsilon: 1e-3 }),
            plain.norm(tensor(&x), &Norm { weight: tensor(&weight), bias: bias.map(tensor), epsilon: 1e-3 }),
            1e-5,
        );
        let norms = |scale: f32| (tensor::<Flex, 1>(&weight) * scale).into_data();
        fn norm<K: Kernels>(weight: TensorData) -> Norm<K> {
            Norm { weight: tensor(&weight), bias: None, epsilon: 1e-3 }
        }
        assert_close(
            fast.norm_heads(tensor(&qkv), heads, &[1.0, 2.0].map(norms).map(norm)),
            plain.norm_heads(tensor(&qkv), heads, &[1.0, 2.0].map(norms).map(norm)),
            1e-5,
        );
        assert_close(fast.add(tensor(&x), tensor(&y)), plain.add(tensor(&x), tensor(&y)), 0.0);
    }

    fn attention(mut self) {
        let keys = self.rng.random_range(1..3);
        let dims: &[usize] = if self.is_large { &[32, 64, 96, 128, 256] } else { &[5, 16, 24, 64, 80] };
        let heads = Heads { queries: keys * self.rng.random_range(1..4), keys, dim: self.pick(dims) };
        let attention =
            Attention { window: self.pick(&[1, 5, 32, 33, 300, usize::MAX]), ..Attention::full(1, heads) };
        let shape = [self.rng.random_range(1..if self.is_large { 700 } else { 110 }), heads.qkv_width()];
        let element = self.pick(&ELEMENTS);
        let angles = self.random([shape[0], heads.dim], 0.8);
        let rotates = heads.dim.is_multiple_of(2) && self.rng.random();
        let layer = (heads, element, attention, rotates.then_some(&angles));
        let texts = [(); 2].map(|_| self.random(shape, 2.0));
        let rounding = self.tolerance(element);

        let prefilled = attend(self.fast, layer, &texts, 100);
        assert_close(prefilled.clone(), attend(&self.plain, layer, &texts, 40), rounding);
        for chunk in [1, 7] {
            assert_close(attend(self.fast, layer, &texts, chunk), prefilled.clone(), 0.0);
        }
    }
}

/// Attends over two texts on interleaved pages, `chunk` tokens at a time. Returns their rows in order.
fn attend<K: Kernels>(
    kernels: &K,
    (heads, element, attention, angles): (Heads, Element, Attention, Option<&TensorData>),
    texts: &[TensorData; 2],
    chunk: usize,
) -> Rows<K> {
    let mut pool = kernels.pool(2, heads, element);
    let texts = texts.each_ref().map(tensor::<_, 2>);
    let len = texts[0].dims()[0];
    let mut outputs = [Vec::new(), Vec::new()];
    for past in (0..len).step_by(chunk) {
        let new = chunk.min(len - past);
        let pages = |text| {
            (0..(past + new).div_ceil(PAGE_TOKENS) as PageId).map(|page| 2 * page + 1 - text).collect()
        };
        let pass = Pass::new([0, 1].map(|text| Sequence { pages: pages(text), past, new }).into());
        kernels.prepare(&mut pool, &pass).unwrap();
        let qkv = Tensor::cat(texts.iter().map(|text| text.clone().narrow(0, past, new)).collect(), 0);
        let angles = angles.map(|angles| tensor::<_, 2>(angles).narrow(0, past, new).repeat_dim(0, 2));
        let rows = kernels.attend(qkv, angles.as_ref(), &mut pool, attention, &pass).split(new, 0);
        for (output, rows) in outputs.iter_mut().zip(rows) {
            output.push(rows);
        }
    }
    Tensor::cat(outputs.concat(), 0)
}

fn check<K: Kernels>(fast: &K, trials: u64, arithmetic: Arithmetic, is_large: bool) {
    for seed in 0..trials {
        let trial = || Trial {
            rng: ChaCha8Rng::seed_from_u64(seed),
            fast,
            plain: Plain::default(),
            arithmetic,
            is_large,
        };
        fast.run(|| {
            trial().linear_layers_and_embeddings();
            trial().rowwise_operations();
            trial().attention();
        });
    }
}

#[test]
fn each_cpu_path_matches_and_ignores_the_batch() {
    for arithmetic in [Arithmetic::F32, Arithmetic::Bf16, Arithmetic::Int8] {
        for cpu in Cpu::all(arithmetic) {
            check(&cpu, 40, arithmetic, false);
        }
    }
}

#[test]
fn a_linear_layer_has_the_same_bits_on_each_instruction_set() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let [outputs, inputs] = [70, 131];
    // Any two bytes below 0x40 are a small bf16, and any four a small f32.
    let bytes: Vec<u8> = (0..4 * outputs * inputs).map(|_| rng.random_range(0x3a..0x40)).collect();
    let formats = [
        (Arithmetic::F32, Element::F32),
        (Arithmetic::F32, Element::Bf16),
        (Arithmetic::Int8, Element::Bf16),
    ];
    for (arithmetic, element) in formats {
        for rows in [1, 2, 3, 4, 5, 6, 13] {
            let x = TensorData::new(
                (0..rows * inputs).map(|_| rng.random_range(-1f32..1.0)).collect(),
                [rows, inputs],
            );
            let product = |cpu: Cpu| {
                let stored = Stored { bytes: &bytes, element, outputs, inputs, transposed: false };
                cpu.linear(tensor(&x), &cpu.matrix(&[stored]).unwrap(), None)
            };
            for cpu in Cpu::all(arithmetic) {
                println!("{rows} rows on {}", cpu.name());
                assert_close(product(cpu), product(Cpu::new(arithmetic)), 0.0);
            }
        }
    }
}

#[test]
fn int8_keeps_the_neighbours_of_an_outlier_and_passes_a_nan_on() {
    // The first input has no weight, and each of the others has a weight of 1.
    let bytes: Vec<u8> = (0..100).flat_map(|input| f32::from(input > 0).to_le_bytes()).collect();
    let stored = Stored { bytes: &bytes, element: Element::F32, outputs: 1, inputs: 100, transposed: false };
    for cpu in Cpu::all(Arithmetic::Int8) {
        let matrix = cpu.matrix(&[stored]).unwrap();
        let sum = |first: f32, others: f32| {
            let row = (0..100).map(|input| if input == 0 { first } else { others }).collect();
            cpu.linear(tensor(&TensorData::new(row, [1, 100])), &matrix, None).into_scalar()
        };
        assert!((sum(1000.0, 1.0) - 99.0).abs() < 1.0);
        assert_eq!(sum(0.0, 0.0), 0.0);
        assert!(sum(f32::NAN, 1.0).is_nan());
    }
}

#[cfg(feature = "gpu")]
#[test]
#[ignore = "needs a GPU, or Mesa's software Vulkan"]
fn gpu_kernels_match_and_ignore_the_batch() {
    for arithmetic in [Arithmetic::F32, Arithmetic::Bf16] {
        check(&gpu::for_tests(arithmetic == Arithmetic::Bf16), 10, arithmetic, false);
    }
}

#[cfg(all(feature = "cuda", not(feature = "wgpu")))]
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn gpu_kernels_match_and_ignore_the_batch_on_large_inputs() {
    check(&gpu::for_tests(true), 30, Arithmetic::Bf16, true);
}

#[test]
#[should_panic(expected = "two writers")]
fn a_pass_refuses_a_shared_page() {
    Pass::new(vec![Sequence { pages: vec![0], past: 3, new: 1 }; 2]);
}

#[test]
#[should_panic = "each key head must serve as many query heads"]
fn heads_that_do_not_divide_are_refused_before_any_output_is_left_unwritten() {
    let heads = Heads { queries: 3, keys: 2, dim: 16 };
    let texts = [(); 2].map(|_| TensorData::zeros::<f32, _>([1, heads.qkv_width()]));
    attend(&Cpu::new(Arithmetic::F32), (heads, Element::F32, Attention::full(0, heads), None), &texts, 1);
}
