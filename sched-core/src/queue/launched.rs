//! How far the worker has got with a queue's deferred commands, and waiting for it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::xqueue::XQueue;
use crate::model::time::{NEVER, Nanos};
use crate::os::sync::lock;

/// Set by the process's first deferred command.
pub(super) static ANY: AtomicBool = AtomicBool::new(false);

impl XQueue {
    /// Whether this process has ever deferred a command.
    #[inline]
    pub fn any_deferred() -> bool {
        ANY.load(Relaxed)
    }

    /// How many commands the queue has taken, whatever has become of them.
    pub fn taken(&self) -> u64 {
        self.inline_commands() + self.deferred_count()
    }

    /// How many commands have been deferred.
    #[inline]
    pub fn deferred_count(&self) -> u64 {
        self.deferred.deferred.load(Acquire)
    }

    /// How many of those have been launched or dropped.
    #[inline]
    pub fn launched_count(&self) -> u64 {
        self.deferred.launched.load(Acquire)
    }

    /// Whether the driver has yet to get a deferred command.
    #[inline]
    pub fn has_deferred(&self) -> bool {
        self.launched_count() < self.deferred_count()
    }

    /// Returns once the driver has every command that was deferred before this call.
    #[inline]
    pub fn await_deferred(&self) {
        if self.has_deferred() {
            self.await_deferred_until(NEVER);
        }
    }

    /// The same, but gives up at `deadline`, and then returns `false`.
    pub fn await_deferred_until(&self, deadline: Nanos) -> bool {
        let wanted = self.deferred_count();
        self.await_worker(deadline, || self.launched_count() >= wanted)
    }

    pub(super) fn await_worker(&self, deadline: Nanos, is_over: impl Fn() -> bool) -> bool {
        if self.is_launching_here() {
            return true;
        }
        let mut line = lock(&self.deferred.line);
        line.waiters += 1;
        self.deferred.note_change(&line);
        self.deferred.sleep_while(line, deadline, |_| !is_over()).waiters -= 1;
        is_over()
    }
}
