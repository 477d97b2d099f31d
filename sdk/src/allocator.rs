//! An allocator for an instance that lives for one call.
//!
//! A long listing makes thousands of short strings. Here each costs a few instructions: it comes
//! off the free list for its size, or else off the end of a chunk. Large blocks are the system's,
//! so that a plugin that reads many pages reuses their memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// The step between size classes, and the alignment of every small block.
const GRAIN: usize = 8;
const CLASSES: usize = 32;
const CHUNK: Layout = Layout::new::<[u64; 4096]>();

struct Pools {
    /// The first free block of each class. A free block holds the address of the next.
    free: [Cell<*mut u8>; CLASSES],
    /// The unused end of the newest chunk, and its length.
    spare: Cell<(*mut u8, usize)>,
}

// SAFETY: this target has one thread.
#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
unsafe impl Sync for Pools {}

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static POOLS: Pools = Pools::new();

impl Pools {
    const fn new() -> Self {
        Self { free: [const { Cell::new(null_mut()) }; CLASSES], spare: Cell::new((null_mut(), 0)) }
    }

    /// The free list for a small block.
    #[inline]
    fn list(&self, layout: Layout) -> Option<&Cell<*mut u8>> {
        self.free.get(layout.size().wrapping_sub(1) / GRAIN).filter(|_| layout.align() <= GRAIN)
    }

    #[inline]
    fn carve(&self, size: usize) -> *mut u8 {
        let (mut start, mut length) = self.spare.get();
        if length < size {
            // SAFETY: `CHUNK` is not empty.
            (start, length) = (unsafe { System.alloc(CHUNK) }, CHUNK.size());
            if start.is_null() {
                return start;
            }
        }
        self.spare.set((start.wrapping_add(size), length - size));
        start
    }
}

// SAFETY: a small block is a multiple of `GRAIN` long and so aligned, which has room for a pointer.
// It is carved once, and then is either in use or on the one list that its layout selects.
unsafe impl GlobalAlloc for Pools {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.list(layout) {
            None => unsafe { System.alloc(layout) },
            Some(list) if list.get().is_null() => self.carve(layout.size().next_multiple_of(GRAIN)),
            Some(list) => list.replace(unsafe { list.get().cast::<*mut u8>().read() }),
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.list(layout) {
            None => unsafe { System.dealloc(block, layout) },
            Some(list) => unsafe { block.cast::<*mut u8>().write(list.replace(block)) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            let resized = Layout::from_size_align_unchecked(size, layout.align());
            if self.list(layout).is_none() && self.list(resized).is_none() {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(resized);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes() {
        let pools = Pools::new();
        let mut random = fastrand::Rng::with_seed(1);
        let mut live: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for _ in 0..20_000 {
            let size = random.usize(1..400);
            let (block, layout) = if live.is_empty() || random.u8(..5) < 2 {
                let layout = Layout::from_size_align(size, 1 << random.u8(..6)).unwrap();
                (unsafe { pools.alloc(layout) }, layout)
            } else {
                let (block, layout, fill) = live.swap_remove(random.usize(..live.len()));
                let holds =
                    |block: *mut u8, size| (0..size).all(|i| unsafe { *block.add(i) } == fill);
                assert!(holds(block, layout.size()));
                if random.bool() {
                    unsafe { pools.dealloc(block, layout) };
                    continue;
                }
                let block = unsafe { pools.realloc(block, layout, size) };
                assert!(holds(block, size.min(layout.size())));
                (block, Layout::from_size_align(size, layout.align()).unwrap())
            };
            assert_eq!(block.addr() % layout.align(), 0);
            let fill = random.u8(..);
            unsafe { block.write_bytes(fill, size) };
            live.push((block, layout, fill));
        }
    }

    #[test]
    fn a_freed_block_is_used_again() {
        let (pools, layout) = (Pools::new(), Layout::new::<[u8; 20]>());
        let block = unsafe { pools.alloc(layout) };
        unsafe { pools.dealloc(block, layout) };
        assert_eq!(unsafe { pools.alloc(layout) }, block);
    }
}
