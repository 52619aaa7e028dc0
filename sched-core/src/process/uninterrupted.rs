//! Our code on a thread of the program's.

use std::ffi::c_int;

unsafe extern "C-unwind" {
    /// Enabling may act on a cancellation at once, by unwinding.
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}
const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Runs `work` so that the thread is not cancelled in it, and keeps its `errno`. `work` must not unwind.
#[inline]
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let mut state = 0;
    // SAFETY: only this thread's state changes, and its `errno` lives as long as it does.
    unsafe {
        let (errno, before) = (libc::__errno_location(), *libc::__errno_location());
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state);
        let result = work();
        pthread_setcancelstate(state, &mut state);
        *errno = before;
        result
    }
}

/// Lets the program's signal handlers run during `wait`. None of our locks may be held.
#[inline]
pub fn interruptibly<T>(wait: impl FnOnce() -> T) -> T {
    wait()
}
