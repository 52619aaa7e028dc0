//! The thread sanitizer sees what we copy, which files we use and what we have a driver do, but not our locks.
//! So it would report races in all of that.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use super::detect;
use crate::interpose::c_library::ITERATE;
use crate::interpose::loader::Library;
use crate::interpose::{imports, objects};

const WATCHED: [&CStr; 11] = [
    c"memcpy",
    c"memmove",
    c"memset",
    c"memcmp",
    c"bcmp",
    c"strlen",
    c"open64",
    c"close",
    c"fstat64",
    c"pread64",
    c"pwrite64",
];

/// The sanitizer's functions between which it takes no note of a thread's reads and writes.
static BEGIN: AtomicUsize = AtomicUsize::new(0);
static END: AtomicUsize = AtomicUsize::new(0);

/// Has our calls go straight to the C library. To be called before any hook.
pub fn hide_ourselves() {
    if !detect::is_watching() || detect::function(c"__lsan_ignore_object").is_some() {
        return;
    }
    if let [Some(begin), Some(end)] =
        [c"AnnotateIgnoreWritesBegin", c"AnnotateIgnoreWritesEnd"].map(detect::function)
    {
        END.store(end, Relaxed);
        BEGIN.store(begin, Relaxed);
    }
    sched_core::contain(|| {
        let (ours, c_library) = (objects::here()?, Library::containing(ITERATE.address())?);
        for name in WATCHED {
            // SAFETY: the sanitizer's function leads to this one, and we have been relocated.
            c_library.symbol(name).map(|function| unsafe { imports::rebind(ours, name, function) });
        }
        Some(())
    });
}

/// Makes a driver's call that is ours, and not the program's.
#[inline]
pub fn unwatched<T>(call: impl FnOnce() -> T) -> T {
    #[cold]
    fn annotate(function: &AtomicUsize) {
        type Annotation = unsafe extern "C" fn(*const c_char, c_int);
        // SAFETY: both functions have been found. They take a place in the source, which may be null.
        unsafe { mem::transmute::<usize, Annotation>(function.load(Relaxed))(ptr::null(), 0) }
    }
    if BEGIN.load(Relaxed) == 0 {
        return call();
    }
    annotate(&BEGIN);
    let result = call();
    annotate(&END);
    result
}
