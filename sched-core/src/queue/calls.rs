//! Knowing on which side of a gate each command lies, though several threads launch on one queue.
//!
//! A thread that waits for a suspended queue must tell work that runs from work behind a gate. The driver does not say
//! in which order it took calls that overlap, so on a managed queue a gate is put in only between the program's calls.
//!
//! A call may last for ever, as a blocking copy does that waits for the very thread with the gate. After a while it
//! is overtaken, and a marker goes right before the gate. The marker then covers the call's command if that came first.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};

use crate::os::clock::{self, MILLISECOND, Nanos};
use crate::os::interruptibly;
use crate::os::sync::{AtomicU32, lock, sleep_while, wake_all};

const PATIENCE: Nanos = 50 * MILLISECOND;

#[derive(Default)]
pub(super) struct Calls {
    inserting: Mutex<()>,
    /// The threads whose calls are in the driver and have not been overtaken, and their number.
    callers: Mutex<Vec<libc::pthread_t>>,
    count: AtomicU32,
    has_waiter: AtomicU32,
}

/// While it lives, no other thread puts a gate or a marker in the queue, or begins a call.
pub(super) struct Inserting<'a>(
    &'a Calls,
    #[expect(dead_code, reason = "kept for its drop")] MutexGuard<'a, ()>,
);

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Calls {
    pub fn lock(&self) -> Inserting<'_> {
        // Its holder may be waiting for room in the driver's queue.
        let guard = self.inserting.try_lock().ok().unwrap_or_else(|| interruptibly(|| lock(&self.inserting)));
        Inserting(self, guard)
    }

    fn change(&self, change: impl FnOnce(&mut Vec<libc::pthread_t>)) {
        let mut callers = lock(&self.callers);
        change(&mut callers);
        self.count.store(callers.len() as u32, SeqCst);
    }

    /// Does nothing if this thread has no call on record.
    pub fn end_call(&self) {
        if self.count.load(SeqCst) > 0 {
            self.change(|callers| callers.retain(|thread| *thread != this_thread()));
            if self.has_waiter.load(SeqCst) != 0 {
                wake_all(&self.count);
            }
        }
    }
}

impl Inserting<'_> {
    /// Returns once the calls of other threads have ended, or are overtaken.
    pub fn await_calls(&self) {
        let Calls { count, has_waiter, .. } = self.0;
        self.0.end_call();
        if count.load(SeqCst) == 0 {
            return;
        }
        let deadline = clock::now() + PATIENCE;
        has_waiter.store(1, SeqCst);
        while let left @ 1.. = count.load(SeqCst)
            && clock::now() < deadline
        {
            sleep_while(count, left, deadline);
        }
        has_waiter.store(0, SeqCst);
        self.0.change(Vec::clear);
    }

    pub fn begin_call(self) {
        self.0.change(|callers| callers.push(this_thread()));
    }
}
