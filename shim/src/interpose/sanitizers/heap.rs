//! Our allocations. A forked child abandons those of its parent's scheduler, which a sanitizer would call leaks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::mem;
use std::sync::atomic::AtomicUsize;

use super::detect;
use crate::interpose::c_library::{Function, remember};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

enum Heap {
    /// The program's `malloc`.
    Plain,
    /// The same, and this function tells the leak sanitizer to take a block, and what it points to, as in use.
    Ignored(unsafe extern "C" fn(*mut u8)),
    /// The C library's own, of which a sanitizer knows nothing.
    Unwatched,
}

static MEMALIGN: Function = Function::new(c"memalign");
static FREE: Function = Function::new(c"free");

/// It is the same for the life of the process.
fn heap() -> Heap {
    const PLAIN: usize = 1;
    const UNWATCHED: usize = 2;
    static CHOICE: AtomicUsize = AtomicUsize::new(0);
    let otherwise = || if detect::is_watching() { UNWATCHED } else { PLAIN };
    match remember(&CHOICE, || detect::function(c"__lsan_ignore_object").unwrap_or_else(otherwise)) {
        PLAIN => Heap::Plain,
        UNWATCHED => Heap::Unwatched,
        // SAFETY: that function takes a pointer.
        ignore => Heap::Ignored(unsafe { mem::transmute::<usize, unsafe extern "C" fn(_)>(ignore) }),
    }
}

// SAFETY: each block goes back to the heap that it came from, and the functions have the C library's signatures.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        type Memalign = unsafe extern "C" fn(usize, usize) -> *mut u8;
        // SAFETY: as above.
        unsafe {
            match heap() {
                Heap::Plain => System.alloc(layout),
                Heap::Ignored(ignore) => {
                    let block = System.alloc(layout);
                    ignore(block);
                    block
                }
                Heap::Unwatched => {
                    mem::transmute::<usize, Memalign>(MEMALIGN.address())(layout.align(), layout.size())
                }
            }
        }
    }

    /// `calloc` leaves new pages untouched.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above, and a new block has the layout's size.
        unsafe {
            if matches!(heap(), Heap::Plain) {
                return System.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match heap() {
                Heap::Unwatched => {
                    mem::transmute::<usize, unsafe extern "C" fn(*mut u8)>(FREE.address())(block)
                }
                _ => System.dealloc(block, layout),
            }
        }
    }
}
