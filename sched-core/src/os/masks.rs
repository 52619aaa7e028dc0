//! Keeping signals away from a thread.

use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

pub(super) fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> i32) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeros is a valid set, and `fill` only writes to it.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// A thread brings these about itself, and they end the process if it has them blocked. The program's callbacks run on
/// our threads, and may count on its handlers for them.
const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// Blocks all but [`FAULTS`].
pub(super) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut before, mut blocked) = (signal_set(libc::sigemptyset), signal_set(libc::sigfillset));
    // SAFETY: both sets are initialised, and only this thread's mask changes.
    unsafe {
        FAULTS.into_iter().for_each(|signal| _ = libc::sigdelset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
    }
    let result = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    result
}

/// Runs a write whose failure would otherwise end the program: a closed pipe, a file size limit.
pub fn without_fatal_signal<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    with_signals_blocked(|| {
        let result = write();
        let signal = match result.as_ref().err().and_then(io::Error::raw_os_error) {
            Some(libc::EPIPE) => libc::SIGPIPE,
            Some(libc::EFBIG) => libc::SIGXFSZ,
            _ => return result,
        };
        let mut raised = signal_set(libc::sigemptyset);
        // SAFETY: the set and the zero timeout are valid; this takes the signal that `write` raised.
        unsafe {
            libc::sigaddset(&mut raised, signal);
            libc::sigtimedwait(&raised, null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        result
    })
}
