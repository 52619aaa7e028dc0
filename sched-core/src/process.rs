//! Living inside someone else's process: forks, signals, threads and nested calls.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::io;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that changes in the child of a `fork`, once any [`PerProcess`] has a value.
#[inline]
pub fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// A lazy static that starts empty again in the child of a `fork`. The parent's value is abandoned
/// there, never dropped: its locks may be held by threads that the child does not have.
pub struct PerProcess<T>(AtomicPtr<(u32, OnceLock<T>)>, PhantomData<OnceLock<T>>);

impl<T: 'static> PerProcess<T> {
    #[allow(clippy::new_without_default, reason = "only used in statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    #[inline]
    fn current(entry: *mut (u32, OnceLock<T>)) -> Option<&'static OnceLock<T>> {
        // SAFETY: a published entry is null or comes from `Box::into_raw`, and is never freed.
        let (born, cell) = unsafe { entry.as_ref() }?;
        (*born == generation()).then_some(cell)
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        Self::current(self.0.load(Acquire))?.get()
    }

    #[inline]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &'static T {
        self.get().unwrap_or_else(|| self.cell().get_or_init(init))
    }

    #[cold]
    fn cell(&self) -> &'static OnceLock<T> {
        count_forks();
        loop {
            let old = self.0.load(Acquire);
            if let Some(cell) = Self::current(old) {
                return cell;
            }
            // The loser of a race leaks one empty cell.
            let new = Box::into_raw(Box::new((generation(), OnceLock::new())));
            let _ = self.0.compare_exchange(old, new, AcqRel, Acquire);
        }
    }
}

fn count_forks() {
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    if !COUNTING.swap(true, Relaxed) {
        // SAFETY: the handler only touches an atomic, which is allowed between fork and exec.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Marks this thread as being in a scheduled call. What the driver or another interposer submits
/// from within that call is part of the same command.
pub struct Inside(PhantomData<*const ()>);

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

impl Inside {
    /// `None` in a nested call.
    #[inline]
    pub fn enter() -> Option<Self> {
        (!INSIDE.replace(true)).then(|| Self(PhantomData))
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> i32) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `fill` is sigemptyset or sigfillset, and both initialise the set.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let mut before = signal_set(libc::sigemptyset);
    // SAFETY: both sets are initialised, and only this thread's mask changes.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &signal_set(libc::sigfillset), &mut before) };
    let result = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    result
}

/// One of our threads. It goes on when this is dropped.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Waits for its end, but only for a second or two: its destructors may need a lock that the caller holds.
    pub fn join_briefly(self) {
        // SAFETY: the thread has been neither joined nor detached, and the deadline is valid.
        let has_ended = unsafe {
            let deadline = libc::timespec { tv_sec: libc::time(null_mut()) + 2, tv_nsec: 0 };
            libc::pthread_timedjoin_np(self.0, null_mut(), &deadline) == 0
        };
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
        ask_to_wake_promptly();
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

/// Our threads work for microseconds, often on cores that the program keeps busy. Since Linux 6.12, a thread
/// that asks for short CPU slices may cut in when it wakes. It gets no more time, and needs no privilege.
fn ask_to_wake_promptly() {
    const SLICE_NS: u64 = 100_000;
    // SAFETY: all zeros is a valid `sched_attr`, both calls are told its size, and only this thread changes.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let is_read =
            libc::syscall(libc::SYS_sched_getattr, 0, &mut attributes, size_of::<libc::sched_attr>(), 0) == 0;
        if is_read && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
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

/// Minus the process's nice value, or 100 plus its real-time priority.
pub fn cpu_priority() -> i32 {
    let pid = std::process::id();
    let mut param = libc::sched_param { sched_priority: 0 };
    // SAFETY: `param` is a valid place for the result. The pid names the main thread, which `renice` acts on.
    let nice = unsafe {
        libc::sched_getparam(pid.cast_signed(), &mut param);
        libc::getpriority(libc::PRIO_PROCESS, pid)
    };
    if param.sched_priority > 0 { 100 + param.sched_priority } else { -nice }
}

/// The launcher in the high half, told apart by its PID namespace, and the process in the low half.
pub fn job() -> u64 {
    /// The inode of the first PID namespace.
    const HOST: u32 = 0xefff_fffc;
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(HOST, |found| found.ino() as u32);
    // An odd factor keeps namespaces apart.
    let launcher =
        std::os::unix::process::parent_id().wrapping_add((namespace ^ HOST).wrapping_mul(0x9e37_79b1));
    u64::from(launcher) << 32 | u64::from(std::process::id())
}
