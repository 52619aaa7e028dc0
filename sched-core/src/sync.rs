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

/// A condition variable whose timeouts are on [`clock::now`].
#[derive(Default)]
pub struct Condition {
    notices: AtomicU32,
    sleepers: AtomicU32,
}

impl Condition {
    /// To be called after a change that was made under the mutex.
    pub fn notify_all(&self) {
        self.notices.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            wake_all(&self.notices);
        }
    }

    /// Sleeps, with `mutex` unlocked, for as long as `goes_on`, but not past `deadline`. `guard` is that mutex's.
    pub fn wait_while<'a, T>(
        &self,
        mutex: &'a Mutex<T>,
        mut guard: MutexGuard<'a, T>,
        deadline: Nanos,
        mut goes_on: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        loop {
            let seen = self.notices.load(SeqCst);
            if !goes_on(&mut guard) || clock::now() >= deadline {
                return guard;
            }
            self.sleepers.fetch_add(1, SeqCst);
            drop(guard);
            sleep_while(&self.notices, seen, deadline);
            self.sleepers.fetch_sub(1, SeqCst);
            guard = lock(mutex);
        }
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_condition_ends_a_wait_by_a_notice_or_by_its_deadline() {
        let (is_done, changed) = (Mutex::new(false), Condition::default());
        let wait = |deadline| *changed.wait_while(&is_done, lock(&is_done), deadline, |is_done| !*is_done);
        let deadline = clock::now() + MILLISECOND;
        assert!(!wait(deadline) && clock::now() >= deadline);
        std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| wait(NEVER));
            while changed.sleepers.load(SeqCst) == 0 {
                std::thread::yield_now();
            }
            *lock(&is_done) = true;
            changed.notify_all();
            assert!(sleeper.join().unwrap());
        });
    }
}
