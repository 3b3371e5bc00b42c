//! Weight matrices, packed into the order that the inner loop reads them.

use rayon::prelude::*;

use super::memory::AlignedBuffer;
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
    pub(super) words: AlignedBuffer,
}

/// Steps packed together, so that the transposition stays in the first-level cache.
const STEPS_AT_ONCE: usize = 32;

/// Writes one output's words, from the step `first` on.
#[inline(always)]
fn fill<'a>(
    slots: impl Iterator<Item = &'a mut u32>,
    part: &Stored,
    output: usize,
    first: usize,
    is_bf16: bool,
) {
    let bits = |input| {
        if input < part.inputs {
            part.element.read(part.bytes, part.index(output, input)).to_bits()
        } else {
            0
        }
    };
    let is_stored_as_words =
        if is_bf16 { part.inputs.is_multiple_of(2) } else { part.element == Element::F32 };
    if is_stored_as_words && !part.transposed {
        let per_word = if is_bf16 { 2 } else { 1 };
        let words = &part.bytes.as_chunks().0[output * part.inputs / per_word + first..];
        for (slot, &word) in slots.zip(words) {
            *slot = u32::from_le_bytes(word);
        }
    } else if is_bf16 {
        for (slot, step) in slots.zip(first..) {
            *slot = bits(2 * step) >> 16 | bits(2 * step + 1);
        }
    } else {
        for (slot, step) in slots.zip(first..) {
            *slot = bits(step);
        }
    }
}

impl Packed {
    pub(super) fn new(parts: &[Stored], vectors: usize) -> std::io::Result<Self> {
        let inputs = parts[0].inputs;
        let outputs = parts.iter().map(|part| part.outputs).sum::<usize>();
        assert!(parts.iter().all(|part| part.inputs == inputs));
        let is_bf16 = parts.iter().all(|part| part.element == Element::Bf16);
        let steps = if is_bf16 { inputs.div_ceil(2) } else { inputs };
        let width = vectors * LANES;
        let mut words = AlignedBuffer::zeroed(outputs.next_multiple_of(width) * steps * 4)?;

        let columns: Vec<_> =
            parts.iter().flat_map(|part| (0..part.outputs).map(move |output| (part, output))).collect();
        let panels = words.view_mut::<u32>().par_chunks_mut(steps * width).zip(columns.par_chunks(width));
        panels.for_each(|(panel, columns)| match columns[0] {
            // GPT-2's rows are in the order of a panel's steps already.
            (part, first) if parts.len() == 1 && part.transposed && part.element == Element::F32 => {
                for (slots, row) in panel.chunks_mut(width).zip(part.bytes.as_chunks().0.chunks(outputs)) {
                    for (slot, &word) in slots.iter_mut().zip(&row[first..]) {
                        *slot = u32::from_le_bytes(word);
                    }
                }
            }
            _ => {
                for (index, block) in panel.chunks_mut(STEPS_AT_ONCE * width).enumerate() {
                    for (column, &(part, output)) in columns.iter().enumerate() {
                        fill(
                            block.chunks_exact_mut(width).map(|step| &mut step[column]),
                            part,
                            output,
                            index * STEPS_AT_ONCE,
                            is_bf16,
                        );
                    }
                }
            }
        });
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
