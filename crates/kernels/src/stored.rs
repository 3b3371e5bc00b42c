//! Weights as a checkpoint holds them.

use std::fs::File;
use std::io;
use std::path::Path;

use half::{bf16, f16};
use memmap2::Mmap;

/// The number format of stored weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// bfloat16: the upper half of an f32.
    Bf16,
}

impl Element {
    /// The value at `index` of little-endian `bytes`.
    #[inline(always)]
    pub fn read(self, bytes: &[u8], index: usize) -> f32 {
        match self {
            Self::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]),
            Self::F16 => f16::from_le_bytes(bytes.as_chunks().0[index]).to_f32_const(),
            Self::Bf16 => {
                f32::from_bits(u32::from(bf16::from_le_bytes(bytes.as_chunks().0[index]).to_bits()) << 16)
            }
        }
    }
}

/// A linear layer's weights, not yet packed.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    /// Little-endian values, row after row.
    pub bytes: &'a [u8],
    /// The format of each value.
    pub element: Element,
    /// The width of the rows that the layer gives.
    pub outputs: usize,
    /// The width of the rows that it takes.
    pub inputs: usize,
    /// Whether a stored row belongs to an input, as in GPT-2, rather than to an output.
    pub transposed: bool,
}

impl Stored<'_> {
    /// The weights, output by output.
    pub(crate) fn values(&self) -> impl Iterator<Item = f32> {
        (0..self.outputs).flat_map(move |output| {
            (0..self.inputs).map(move |input| self.element.read(self.bytes, self.index(output, input)))
        })
    }

    /// Fills `values` with one output's weights, from the input `first` on.
    #[inline(always)]
    pub(crate) fn read_into(&self, values: &mut [f32], output: usize, first: usize) {
        // Most checkpoints are like this, and here the compiler can use vectors.
        if self.element == Element::Bf16 && !self.transposed {
            for (value, &half) in
                values.iter_mut().zip(&self.bytes.as_chunks().0[self.index(output, first)..])
            {
                *value = f32::from_bits(u32::from(u16::from_le_bytes(half)) << 16);
            }
            return;
        }
        for (value, input) in values.iter_mut().zip(first..) {
            *value = self.element.read(self.bytes, self.index(output, input));
        }
    }

    #[inline(always)]
    pub(crate) fn index(&self, output: usize, input: usize) -> usize {
        if self.transposed { input * self.outputs + output } else { output * self.inputs + input }
    }
}

/// A file, read through the page cache without a copy.
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps the file read-only. It must not be cut short while it is mapped.
    pub fn open(path: &Path) -> io::Result<Self> {
        // SAFETY: the map is only read, and only while loading. Like every loader that maps its
        // weights, we rely on nobody cutting the file short meanwhile.
        unsafe { Mmap::map(&File::open(path)?) }.map(Self)
    }

    /// The whole file. A page is read from the disk when it is first touched.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Stops what has been read so far from counting towards the process's memory.
    pub fn release(&self) {
        #[cfg(unix)]
        // SAFETY: the map is shared and read-only, so a released page is read again from the file.
        let _ = unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}
