//! A process may load a second copy of this library, from another folder and under another name. The copy
//! that the program's symbols are bound to serves all, and the other only passes calls on.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::loader::{self, Library};
use super::objects::Object;

/// An export that no other library has.
pub const MARK: &CStr = c"xsched_thin_attach";

impl Library {
    /// Whether this is a copy of `libxsched.so`, or needs one, as a thin library does.
    pub fn is_ours(&self) -> bool {
        self.symbol(MARK).is_some()
    }
}

impl Object {
    /// Whether this is a copy of `libxsched.so`.
    pub fn is_ours(&self) -> bool {
        self.defines(MARK)
    }
}

/// Whether another copy does the work.
#[inline]
pub fn is_spare() -> bool {
    const UNKNOWN: u8 = 0;
    const WORKING: u8 = 1;
    const SPARE: u8 = 2;
    static ROLE: AtomicU8 = AtomicU8::new(UNKNOWN);
    #[cold]
    fn find_out() -> bool {
        if ROLE.load(Relaxed) == UNKNOWN {
            sched_core::contain(|| {
                // SAFETY: `RTLD_DEFAULT` is a valid handle.
                let first = unsafe { loader::lookup(libc::RTLD_DEFAULT, MARK) };
                let is_another = first.is_some_and(|first| !loader::is_here(first));
                ROLE.store(if is_another { SPARE } else { WORKING }, Relaxed);
            });
        }
        ROLE.load(Relaxed) == SPARE
    }
    ROLE.load(Relaxed) != WORKING && find_out()
}

/// Our own function of the C API, if `name` is one and `handle` would lead to another copy's.
///
/// # Safety
/// `handle` must be one that `dlopen` has returned.
pub unsafe fn own_function(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the caller's promise, and `RTLD_DEFAULT` is a valid handle.
    unsafe {
        let copy = loader::lookup(handle, MARK).filter(|mark| !loader::is_here(*mark))?;
        let is_in_copy = loader::file_of(loader::lookup(handle, name)?) == loader::file_of(copy);
        loader::lookup(libc::RTLD_DEFAULT, name).filter(|own| is_in_copy && loader::is_here(*own))
    }
}
