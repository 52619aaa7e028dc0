//! Our own threads.

use std::ffi::{CStr, c_void};
use std::io;
use std::ptr::{null, null_mut};

use super::masks::with_signals_blocked;

/// One of our threads. It goes on when this is dropped.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Waits for its end, but only for a second or two: its destructors may need a lock that the caller holds.
    pub fn join_briefly(self) {
        // SAFETY: the thread has been neither joined nor detached, and the deadline is valid.
        let has_ended = super::interruptibly(|| unsafe {
            let deadline = libc::timespec { tv_sec: libc::time(null_mut()) + 2, tv_nsec: 0 };
            libc::pthread_timedjoin_np(self.0, null_mut(), &deadline) == 0
        });
        if has_ended {
            std::mem::forget(self);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// Starts a thread that takes none of the program's signals. `body` must not panic.
///
/// A thread of `std` takes the dynamic loader's lock as it starts, so it could not release work that a
/// library's constructor is waiting for.
pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    type Start = (&'static CStr, Box<dyn FnOnce() + Send>);
    extern "C" fn run(start: *mut c_void) -> *mut c_void {
        // SAFETY: `start` is the box made below, and this thread alone has it.
        let (name, body) = *unsafe { Box::from_raw(start.cast::<Start>()) };
        // SAFETY: the name is a C string.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        body();
        null_mut()
    }
    let start = Box::into_raw(Box::<Start>::new((name, Box::new(body))));
    let mut thread = 0;
    // SAFETY: `run` takes over `start`; if it is never called, the box leaks.
    match with_signals_blocked(|| unsafe { libc::pthread_create(&mut thread, null(), run, start.cast()) }) {
        0 => Ok(Thread(thread)),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}
