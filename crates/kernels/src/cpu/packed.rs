use rayon::prelude::*;

use super::memory::Block;
use super::tile::LANES;
use crate::{Element, Stored};

/// A matrix cut into panels of outputs, each laid out in the order that a tile reads it.
///
/// A step of a panel holds one word for each of its outputs: an f32 weight, or the bf16 weights of
/// two neighbouring inputs.
pub struct Packed {
    pub(super) outputs: usize,
    pub(super) inputs: usize,
    /// A panel's width, in vectors.
    pub(super) vectors: usize,
    pub(super) is_bf16: bool,
    pub(super) words: Block,
}

/// Steps packed together, so that the transposition stays in the first-level cache.
const STEPS_AT_ONCE: usize = 32;

impl Packed {
    pub(super) fn new(parts: &[Stored], vectors: usize) -> std::io::Result<Self> {
        let (inputs, outputs) = (parts[0].inputs, parts.iter().map(|part| part.outputs).sum::<usize>());
        assert!(parts.iter().all(|part| part.inputs == inputs));
        let is_bf16 = parts.iter().all(|part| part.element == Element::Bf16);
        let (steps, width) = (if is_bf16 { inputs.div_ceil(2) } else { inputs }, vectors * LANES);
        let mut words = Block::zeroed(outputs.next_multiple_of(width) * steps * 4)?;

        let columns: Vec<_> =
            parts.iter().flat_map(|part| (0..part.outputs).map(move |output| (part, output))).collect();
        words.view_mut::<u32>().par_chunks_mut(steps * width).zip(columns.par_chunks(width)).for_each(
            |(panel, columns)| {
                for (index, block) in panel.chunks_mut(STEPS_AT_ONCE * width).enumerate() {
                    for (column, &(part, output)) in columns.iter().enumerate() {
                        let slots = (index * STEPS_AT_ONCE..).zip(block[column..].iter_mut().step_by(width));
                        let bits = |element: Element, input| {
                            element.read(part.bytes, part.index(output, input)).to_bits()
                        };
                        let or_zero = |input| if input < inputs { bits(Element::Bf16, input) } else { 0 };
                        match part.element {
                            _ if is_bf16 => slots.for_each(|(step, slot)| {
                                *slot = bits(Element::Bf16, 2 * step) >> 16 | or_zero(2 * step + 1)
                            }),
                            Element::F32 => slots.for_each(|(step, slot)| *slot = bits(Element::F32, step)),
                            other => slots.for_each(|(step, slot)| *slot = bits(other, step)),
                        }
                    }
                }
            },
        );
        Ok(Self { outputs, inputs, vectors, is_bf16, words })
    }

    pub(super) fn steps(&self) -> usize {
        if self.is_bf16 { self.inputs.div_ceil(2) } else { self.inputs }
    }

    /// One output's weights, in the order of the inputs.
    pub(super) fn weights_of(&self, output: usize) -> impl Iterator<Item = f32> {
        assert!(output < self.outputs);
        let width = self.vectors * LANES;
        let column = &self.words.view::<u32>()[output / width * width * self.steps() + output % width..];
        (0..self.inputs)
            .map(move |input| match (self.is_bf16, input % 2) {
                (false, _) => column[input * width],
                (true, 0) => column[input / 2 * width] << 16,
                (true, _) => column[input / 2 * width] & 0xffff_0000,
            })
            .map(f32::from_bits)
    }
}
