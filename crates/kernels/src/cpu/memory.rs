use std::io;
use std::marker::PhantomData;

use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, aligned memory straight from the system, on huge pages where it offers them. Streaming
/// through weights on small pages spends much of its time on address translation.
pub struct Block {
    map: MmapMut,
    start: usize,
    len: usize,
}

impl Block {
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

// SAFETY: the only access is through `part`, whose callers keep threads to their own parts.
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
