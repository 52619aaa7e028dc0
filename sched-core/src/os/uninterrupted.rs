//! Our code on a thread of the program's, which must not notice it.
//!
//! A signal handler may call `exit`, and exit handlers call the driver. If that happened while the thread had one of
//! our locks, they would wait for it for ever. Blocking signals would cost each call two system calls. So a signal that
//! arrives in our code is put aside, and raised again as the thread leaves it.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, compiler_fence};

use super::clock::{self, Nanos};

unsafe extern "C-unwind" {
    /// Enabling may act on a cancellation at once, by unwinding.
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    /// It runs the program's handler, which may unwind.
    fn raise(signal: c_int) -> c_int;
}
const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// The part of a `siginfo_t` that the kernel fills in.
pub type Details = [u64; 6];

/// The fields are atomics for the sake of the thread's own handlers. No other thread sees them.
struct State {
    is_in_our_code: AtomicBool,
    /// The program has called `exit` from the middle of our code.
    is_abandoned: AtomicBool,
    is_registered: AtomicBool,
    has_postponed: AtomicBool,
    postponed: [Postponed; 4],
}

struct Postponed {
    /// Zero if the place is free, and negative while the signal is being raised again.
    signal: AtomicI32,
    details: [AtomicU64; 6],
}

thread_local! {
    static STATE: State = const {
        State {
            is_in_our_code: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
            is_registered: AtomicBool::new(false),
            has_postponed: AtomicBool::new(false),
            postponed: [const { Postponed { signal: AtomicI32::new(0), details: [const { AtomicU64::new(0) }; 6] } }; 4],
        }
    };
}

/// Leads a signal handler to its thread's state. Looking up a thread-local of a shared library may allocate.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// Must come before [`postpone`] can succeed.
pub fn prepare_to_postpone() {
    let mut key = 0;
    // SAFETY: `key` is a valid place for the result.
    if unsafe { libc::pthread_key_create(&mut key, None) } == 0 {
        let _ = KEY.set(key);
    }
}

impl State {
    fn in_handler<T>(look: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        // SAFETY: the key holds null or the address of this thread's state, which has no destructor.
        unsafe { libc::pthread_getspecific(*KEY.get()?).cast::<Self>().as_ref() }.and_then(look)
    }

    #[cold]
    fn register(&self) {
        // SAFETY: the key has been made, and the state lives as long as the thread.
        KEY.get().map(|key| unsafe { libc::pthread_setspecific(*key, std::ptr::from_ref(self).cast()) });
        self.is_registered.store(true, Relaxed);
    }

    #[inline]
    fn during<T>(&self, is_in_our_code: bool, work: impl FnOnce() -> T) -> T {
        let before = self.is_in_our_code.load(Relaxed);
        self.set(is_in_our_code);
        let result = work();
        self.set(before);
        result
    }

    #[inline]
    fn set(&self, is_in_our_code: bool) {
        compiler_fence(SeqCst);
        self.is_in_our_code.store(is_in_our_code, Relaxed);
        compiler_fence(SeqCst);
        if !is_in_our_code && self.has_postponed.load(Relaxed) {
            self.raise_postponed();
        }
    }

    /// It starts afresh for each signal, since a handler may enter our code, or never return.
    #[cold]
    fn raise_postponed(&self) {
        while let Some(place) = self.postponed.iter().find(|place| place.signal.load(SeqCst) > 0) {
            let signal = place.signal.load(SeqCst);
            if signal > 0 && place.signal.compare_exchange(signal, -signal, SeqCst, SeqCst).is_ok() {
                // SAFETY: the signal was sent to this thread, which would have taken it by now.
                unsafe { raise(signal) };
                // It is still there if the program has taken its handler away meanwhile.
                let _ = place.signal.compare_exchange(-signal, 0, SeqCst, SeqCst);
            }
        }
        self.has_postponed.store(false, SeqCst);
    }
}

/// For a signal handler: puts the signal aside if this thread is in our code, and says whether it has.
pub fn postpone(signal: c_int, details: Details) -> bool {
    let put_aside = |state: &State| {
        let mut places = state.postponed.iter().filter(|_| state.is_in_our_code.load(SeqCst));
        // As in the kernel, a signal that is pending already counts once.
        if places.clone().all(|place| place.signal.load(SeqCst) != signal) {
            let place =
                places.find(|place| place.signal.compare_exchange(0, signal, SeqCst, SeqCst).is_ok())?;
            place.details.iter().zip(details).for_each(|(word, value)| word.store(value, SeqCst));
            state.has_postponed.store(true, SeqCst);
        }
        Some(())
    };
    State::in_handler(put_aside).is_some()
}

/// For the handler of a signal that this thread has raised: what it came with at first, if it was put aside.
pub fn take_postponed(signal: c_int) -> Option<Details> {
    State::in_handler(|state| {
        let place = state.postponed.iter().find(|place| place.signal.load(SeqCst) == -signal)?;
        let details = place.details.each_ref().map(|word| word.load(SeqCst));
        place.signal.store(0, SeqCst);
        Some(details)
    })
}

/// Runs `work` so that the thread is not cancelled in it, and keeps its `errno`. Safe in a signal handler.
/// `work` must not unwind.
#[inline]
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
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

/// As [`unnoticed`], and the program's signal handlers wait until `work` has ended. After [`abandon`] it does nothing.
#[inline]
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> Option<T> {
    unnoticed(|| {
        STATE.with(|state| {
            if !state.is_registered.load(Relaxed) {
                state.register();
            }
            (!state.is_abandoned.load(Relaxed)).then(|| state.during(true, work))
        })
    })
}

/// Lets the program's signal handlers run during `wait`. None of our locks may be held.
#[inline]
pub fn interruptibly<T>(wait: impl FnOnce() -> T) -> T {
    STATE.with(|state| state.during(false, wait))
}

/// A sleep in which the program's signal handlers may run.
pub fn pause(length: Nanos) {
    interruptibly(|| clock::sleep(length));
}

/// For an exit handler. If `exit` was called from the middle of our code, as by the handler of a signal that cannot be
/// postponed, this keeps the thread out of our code from now on, and returns `true`.
pub fn abandon() -> bool {
    STATE.with(|state| {
        state.is_abandoned.fetch_or(state.is_in_our_code.swap(false, SeqCst), SeqCst);
        state.is_abandoned.load(SeqCst)
    })
}
