//! Keeping a thread's `errno` and `dlerror` across our own calls of the dynamic loader.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;

use super::c_library::{self, remember};

/// Forgets the last error, as a call that succeeds does.
pub fn clear_error() {
    // SAFETY: `dlerror` has no preconditions. The call after the one that gives a message frees it.
    while !unsafe { libc::dlerror() }.is_null() {}
}

/// This thread's pointer to its last error. No interface keeps or sets that, but since glibc 2.34 it is a
/// thread-local variable in the symbol table, as `errno` is.
fn last_error() -> Option<*mut usize> {
    const STT_TLS: u8 = 6;
    const UNKNOWN: usize = 1;
    static FROM_ERRNO: AtomicUsize = AtomicUsize::new(0);
    let find = || {
        let library = c_library::defining(c"errno")?.dynamic();
        let offset = |name: &CStr, bytes| {
            let symbol = library.entries(name).next()?;
            (symbol.st_info & 0xf == STT_TLS && symbol.st_size == bytes).then_some(symbol.st_value as usize)
        };
        Some(offset(c"__libc_dlerror_result", 8)?.wrapping_sub(offset(c"errno", 4)?))
    };
    let distance = remember(&FROM_ERRNO, || find().unwrap_or(UNKNOWN));
    // SAFETY: `__errno_location` has no preconditions.
    (distance != UNKNOWN).then(|| unsafe { libc::__errno_location() }.wrapping_byte_add(distance).cast())
}

/// Unlike `contain`, this suits code that a starting allocator or sanitizer may call.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this thread's `errno` lives as long as it does.
    unsafe {
        let (errno, before) = (libc::__errno_location(), *libc::__errno_location());
        let result = work();
        *errno = before;
        result
    }
}

/// Runs `work`, which calls the loader. The program finds no error of ours afterwards, and keeps an error that
/// it has yet to ask for, or a message that it has been given. Before glibc 2.34 it loses those.
pub fn keeping_dlerror<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the variable is this thread's, and null is its state before any error.
    keeping_errno(|| unsafe {
        let programs = last_error().map(|place| (place, place.replace(0)));
        let result = work();
        clear_error();
        if let Some((place, error)) = programs {
            *place = error;
        }
        result
    })
}
