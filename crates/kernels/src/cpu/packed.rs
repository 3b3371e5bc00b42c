//! Weight matrices, packed into the order that the inner loop reads them.

use rayon::prelude::*;

use super::memory::AlignedBuffer;
use super::tile::LANES;
use super::{Arithmetic, Cpu, int8};
use crate::{Element, Stored};

/// What a step of a panel holds for each of its outputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// One weight.
    F32,
    /// The weights of two neighbouring inputs.
    Bf16,
    /// The same, with a scale after each block of steps.
    Int8,
}

/// A matrix cut into panels of outputs, each laid out in the order that a tile reads it.
pub struct Packed {
    pub(super) outputs: usize,
    pub(super) inputs: usize,
    /// A panel's width, in vectors.
    pub(super) vectors: usize,
    pub(super) format: Format,
    panel_bytes: usize,
    panels: AlignedBuffer,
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

/// Writes the weights of `columns`, each a part and one of its outputs, to a panel of `width`.
fn pack_words(panel: &mut [u32], width: usize, columns: &[(&Stored, usize)], is_bf16: bool) {
    let (part, first) = columns[0];
    // GPT-2's rows are in the order of a panel's steps already.
    if part.transposed && part.element == Element::F32 && first + columns.len() <= part.outputs {
        for (slots, row) in panel.chunks_mut(width).zip(part.bytes.as_chunks().0.chunks(part.outputs)) {
            for (slot, &word) in slots.iter_mut().zip(&row[first..]) {
                *slot = u32::from_le_bytes(word);
            }
        }
        return;
    }
    for (index, block) in panel.chunks_mut(STEPS_AT_ONCE * width).enumerate() {
        for (column, &(part, output)) in columns.iter().enumerate() {
            let slots = block.chunks_exact_mut(width).map(|step| &mut step[column]);
            fill(slots, part, output, index * STEPS_AT_ONCE, is_bf16);
        }
    }
}

impl Packed {
    pub(super) fn new(cpu: Cpu, parts: &[Stored]) -> std::io::Result<Self> {
        let inputs = parts[0].inputs;
        let outputs = parts.iter().map(|part| part.outputs).sum::<usize>();
        assert!(parts.iter().all(|part| part.inputs == inputs));
        let width = cpu.vectors() * LANES;
        let (format, panel_bytes) = if cpu.arithmetic == Arithmetic::Int8 {
            (Format::Int8, int8::panel_bytes(width, inputs))
        } else if parts.iter().all(|part| part.element == Element::Bf16) {
            (Format::Bf16, width * inputs.div_ceil(2) * size_of::<u32>())
        } else {
            (Format::F32, width * inputs * size_of::<u32>())
        };
        let mut panels = AlignedBuffer::zeroed(outputs.div_ceil(width) * panel_bytes)?;

        let columns: Vec<_> =
            parts.iter().flat_map(|part| (0..part.outputs).map(move |output| (part, output))).collect();
        let work = panels.view_mut::<u8>().par_chunks_mut(panel_bytes).zip(columns.par_chunks(width));
        work.for_each(|(panel, columns)| match format {
            Format::Int8 => int8::pack(cpu.level, panel, width, columns),
            _ => pack_words(bytemuck::cast_slice_mut(panel), width, columns, format == Format::Bf16),
        });
        Ok(Self { outputs, inputs, vectors: cpu.vectors(), format, panel_bytes, panels })
    }

    #[inline(always)]
    pub(super) fn panel(&self, index: usize) -> &[u8] {
        &self.panels.view()[index * self.panel_bytes..][..self.panel_bytes]
    }

    /// One output's weights, in the order of the inputs.
    pub(super) fn weights_of(&self, output: usize) -> impl Iterator<Item = f32> {
        assert!(output < self.outputs);
        let width = self.vectors * LANES;
        let (panel, column) = (self.panel(output / width), output % width);
        let word = move |step: usize| bytemuck::cast_slice::<_, u32>(panel)[step * width + column];
        (0..self.inputs).map(move |input| match (self.format, input % 2) {
            (Format::F32, _) => f32::from_bits(word(input)),
            (Format::Bf16, 0) => f32::from_bits(word(input / 2) << 16),
            (Format::Bf16, _) => f32::from_bits(word(input / 2) & 0xffff_0000),
            (Format::Int8, _) => int8::weight(panel, width, column, input),
        })
    }
}
