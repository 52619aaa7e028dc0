//! Atomics, locks and the futex, behind one import point so that loom can replace the atomics.

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use rustix::thread::futex::{self, Flags};

use super::clock::{self, MILLISECOND, NEVER, Nanos};
use super::uninterrupted::interruptibly;

/// Locks, poisoned or not: after a panic the locks are needed once more, to release every hold.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Locks, or gives up. For the exit path, which a signal handler may enter with the lock held.
pub fn lock_within<T>(mutex: &Mutex<T>, patience: Nanos) -> Option<MutexGuard<'_, T>> {
    for _ in 0..=patience / MILLISECOND {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => clock::sleep(MILLISECOND),
        }
    }
    None
}

/// Wakes one thread, in this process or another. No wake-up is lost, and those that come before the thread has
/// looked cost one system call together.
#[derive(Default)]
#[repr(transparent)]
pub struct Wakeup(AtomicU32);

impl Wakeup {
    pub fn wake(&self) {
        if self.0.swap(1, SeqCst) == 0 {
            wake_all(&self.0);
        }
    }

    /// Sleeps until it is woken, which it then reports, or until `deadline`. Look at the state after this, not before.
    pub fn wait(&self, deadline: Nanos) -> bool {
        sleep_while(&self.0, 0, deadline);
        self.0.swap(0, SeqCst) != 0
    }
}

/// One of several reasons to wake a thread. The thread can tell which of them came up.
pub struct WakeFlag {
    is_woken: AtomicBool,
    thread: &'static Wakeup,
}

impl WakeFlag {
    pub(crate) fn new(thread: &'static Wakeup) -> Self {
        Self { is_woken: AtomicBool::new(false), thread }
    }

    /// Never blocks, and never enters a driver.
    pub fn wake(&self) {
        self.is_woken.store(true, SeqCst);
        self.thread.wake();
    }

    /// Whether [`Self::wake`] has been called since the last call of this.
    pub(crate) fn take(&self) -> bool {
        self.is_woken.load(SeqCst) && self.is_woken.swap(false, SeqCst)
    }
}

/// Sleeps until `deadline` or a [`wake_all`], unless `word` differs from `value`. May return early.
pub(crate) fn sleep_while(word: &AtomicU32, value: u32, deadline: Nanos) {
    let left = deadline.saturating_sub(clock::now());
    if left > 0 {
        let timeout = (deadline != NEVER).then(|| clock::timespec(left));
        _ = interruptibly(|| futex::wait(plain(word), Flags::empty(), value, timeout.as_ref()));
    }
}

pub(crate) fn wake_all(word: &AtomicU32) {
    _ = futex::wake(plain(word), Flags::empty(), i32::MAX as u32);
}

#[cfg(not(loom))]
fn plain(word: &AtomicU32) -> &AtomicU32 {
    word
}

/// The kernel cannot see loom's words.
#[cfg(loom)]
fn plain(_: &AtomicU32) -> &'static std::sync::atomic::AtomicU32 {
    static UNUSED: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(u32::MAX);
    &UNUSED
}
