//! Aligned buffers, and slices that several threads write at once.

use std::io;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use fearless_simd::{f32x16, prelude::*};
use memmap2::MmapMut;

use super::tile::LANES;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, aligned memory straight from the system, on huge pages where it offers them. Streaming
/// through weights on small pages spends much of its time on address translation.
pub struct AlignedBuffer {
    map: MmapMut,
    start: usize,
    len: usize,
}

impl AlignedBuffer {
    pub fn zeroed(len: usize) -> io::Result<Self> {
        let map = MmapMut::map_anon(len + HUGE_PAGE)?;
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        // A last, partly used huge page would be all resident, so the advice stops short of it.
        #[cfg(target_os = "linux")]
        let _ =
            map.advise_range(memmap2::Advice::HugePage, start, (len + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE);
        Ok(Self { map, start, len })
    }

    pub fn view<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[self.start..][..self.len])
    }

    pub fn view_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[self.start..][..self.len])
    }
}

/// A slice whose disjoint parts are written by several threads, in a pattern that chunks cannot express.
pub struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the only access is through `part` and `view`, whose callers let no thread use what another writes.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start + len <= self.len);
        // SAFETY: it is in bounds, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }

    /// # Safety
    /// Nothing may write these elements while the result lives.
    #[inline(always)]
    pub unsafe fn view(&self, start: usize, len: usize) -> &'a [T] {
        assert!(start + len <= self.len);
        // SAFETY: it is in bounds, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts(self.start.add(start), len) }
    }
}

/// Values that several threads write. They are not zeroed first, as one thread would have to do it.
pub struct Output<'a>(Shared<'a, MaybeUninit<f32>>);

impl Output<'_> {
    /// # Safety
    /// `fill` must write every one of the `len` values.
    pub unsafe fn collect(len: usize, fill: impl FnOnce(Output)) -> Vec<f32> {
        let mut values = Vec::with_capacity(len);
        fill(Output(Shared::new(&mut values.spare_capacity_mut()[..len])));
        // SAFETY: the caller vouches that they are all written.
        unsafe { values.set_len(len) };
        values
    }

    /// Writes the first `len` lanes of `vectors`, from `start` on.
    ///
    /// # Safety
    /// No other thread may write there.
    #[inline(always)]
    pub unsafe fn write<S: Simd, const V: usize>(&self, start: usize, len: usize, vectors: [f32x16<S>; V]) {
        // SAFETY: the caller vouches for it.
        let target = unsafe { self.0.part(start, len) };
        let mut lanes = [[0.0; LANES]; V];
        for v in 0..V {
            vectors[v].store_array(&mut lanes[v]);
        }
        // With the length known, the usual case compiles to plain stores.
        if len == V * LANES {
            target[..V * LANES].write_copy_of_slice(lanes.as_flattened());
        } else {
            target.write_copy_of_slice(&lanes.as_flattened()[..len]);
        }
    }
}
