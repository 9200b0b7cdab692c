//! The system's allocator, with a count for each thread.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

/// What the system's allocator adds to a block, with its rounding.
const BLOCK_OVERHEAD: usize = 16;

thread_local! {
    /// It never falls below zero, so that freeing what another thread allocated earns no credit.
    pub(crate) static HELD: Cell<usize> = const { Cell::new(0) };
}

/// Make it the `#[global_allocator]`.
pub struct Allocator;

fn count(taken: usize, freed: usize) {
    HELD.set(HELD.get().saturating_add(taken).saturating_sub(freed));
}

// SAFETY: each method passes its arguments to the system's allocator unchanged. The count is a thread-local with no
// destructor and a constant start, so using it neither allocates nor unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() + BLOCK_OVERHEAD, 0);
        // SAFETY: the caller's promises are those that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() + BLOCK_OVERHEAD, 0);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: as above, and the block came from the system's allocator.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size() + BLOCK_OVERHEAD);
        // SAFETY: as above, and the block came from the system's allocator.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Sets the allocator up for a process that lives long. Call it before any thread is started.
///
/// By default glibc gives each thread a heap of its own, so that what one plan frees is of no use to the next. It also
/// stops mapping large blocks by themselves once it has seen one freed, and then cannot return them.
pub fn keep_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (parameter, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 256 << 10)] {
        // SAFETY: it takes no pointer, and locks the heap while it sets the parameter.
        unsafe { libc::mallopt(parameter, value) };
    }
}

/// Returns free pages to the kernel. Left alone, glibc returns only those at the end of its heap.
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}
