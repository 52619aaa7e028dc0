//! Our own threads.

use std::ffi::{CStr, c_void};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use super::fork::PerProcess;
use super::masks::{signal_set, with_signals_blocked};
use super::stat::Stat;
use super::uninterrupted::pause;

/// Each thread counts itself, so one that counts as alive is so to the kernel too.
#[derive(Default)]
struct Census {
    started: AtomicU32,
    ended: AtomicU32,
    is_ending: AtomicBool,
}

fn census() -> &'static Census {
    static CENSUS: PerProcess<Census> = PerProcess::new();
    CENSUS.get_or_init(Census::default)
}

/// For one of our threads: whether we have another.
pub fn has_other_threads() -> bool {
    census().started.load(SeqCst).wrapping_sub(census().ended.load(SeqCst)) > 1
}

/// A process ends with its last thread. If `main` has called `pthread_exit`, and only our threads are left, this does
/// what the C library would have done without them, unless we still `work_for_program`. Returns what it has read.
pub fn end_if_deserted(work_for_program: impl FnOnce() -> bool) -> Option<Stat> {
    let Census { started, ended, is_ending } = census();
    let started = started.load(SeqCst);
    let stat = Stat::read()?;
    let is_deserted = stat.threads == started.wrapping_sub(ended.load(SeqCst));
    if is_deserted && !work_for_program() && !is_ending.swap(true, SeqCst) {
        // On a thread of its own, since exit handlers may use the device.
        // SAFETY: the set is initialised, and no thread of the program's is left to race with `exit`.
        let exit = spawn(c"xsched-exit", || unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &signal_set(libc::sigemptyset), null_mut());
            libc::exit(0)
        });
        is_ending.store(exit.is_ok(), SeqCst);
    }
    Some(stat)
}

/// One of our threads. It goes on when this is dropped.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Waits for its end, but only for two seconds: its destructors may need a lock that the caller holds.
    pub fn join_briefly(self) {
        let (deadline, mut nap) = (clock::now() + 2 * SECOND, 20 * MICROSECOND);
        // SAFETY: the thread has been neither joined nor detached.
        while unsafe { libc::pthread_tryjoin_np(self.0, null_mut()) } != 0 {
            if clock::now() > deadline {
                return;
            }
            pause(nap);
            nap = (2 * nap).min(10 * MILLISECOND);
        }
        std::mem::forget(self);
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
        census().started.fetch_add(1, SeqCst);
        body();
        census().ended.fetch_add(1, SeqCst);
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
