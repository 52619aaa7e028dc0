//! Atomics, locks and the futex, behind one import point so that loom can replace the atomics.

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::sync::atomic::Ordering::SeqCst;
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use rustix::thread::futex::{self, Flags};

use crate::clock::{self, MILLISECOND, NEVER, Nanos};
use crate::process::interruptibly;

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

/// Wakes one sleeper, in this process or another. A ring is never lost, and rings that come before
/// the sleeper has looked cost one system call together.
#[derive(Default)]
#[repr(transparent)]
pub struct Bell(AtomicU32);

impl Bell {
    pub fn ring(&self) {
        if self.0.swap(1, SeqCst) == 0 {
            wake_all(&self.0);
        }
    }

    /// Sleeps until a ring or `deadline`. Look at the state after this returns, not before.
    pub fn wait(&self, deadline: Nanos) {
        sleep_while(&self.0, 0, deadline);
        self.0.swap(0, SeqCst);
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
