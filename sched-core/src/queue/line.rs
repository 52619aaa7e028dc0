//! The deferred commands of one queue that its worker has yet to launch.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use crate::os::Thread;
use crate::os::clock::{self, Nanos};
use crate::os::sync::{self, AtomicU32, lock};

/// Gives a command to the driver, and notes the id of its entry if it gets one of its own.
pub(super) type Launch = Box<dyn FnOnce(&Cell<Option<u64>>) + Send>;

/// Follows one deferred command.
#[derive(Clone, Default)]
pub struct Ticket(pub(super) Arc<OnceLock<Place>>);

/// Where a command is on record, once it has left the line.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Dropped,
    /// The id of its entry.
    Single(u64),
    /// How many commands had been batched with it.
    Batch(u64),
}

#[derive(Default)]
pub(super) struct Deferred {
    pub line: Mutex<Line>,
    /// Grows under the lock whenever a sleeper may have to go on.
    changes: AtomicU32,
    /// How many have been deferred, and how many have left the line. Both change under the lock.
    pub deferred: AtomicU64,
    pub launched: AtomicU64,
    pub taken_by_driver: AtomicU64,
}

#[derive(Default)]
pub(super) struct Line {
    /// A command that has been dropped keeps its place.
    pub commands: VecDeque<Option<(Launch, Ticket)>>,
    pub has_worker: bool,
    /// The last one, which may have ended.
    pub worker: Option<Thread>,
    pub worker_id: libc::pid_t,
    /// The threads that wait for the worker, and all that sleep on `changes`.
    pub waiters: u32,
    sleepers: u32,
}

impl Deferred {
    pub fn note_change(&self, line: &Line) {
        if line.sleepers > 0 {
            self.changes.fetch_add(1, SeqCst);
            sync::wake_all(&self.changes);
        }
    }

    /// Gives up the lock for as long as `goes_on`, or until `deadline`.
    pub fn sleep_while<'a>(
        &'a self,
        mut line: MutexGuard<'a, Line>,
        deadline: Nanos,
        goes_on: impl Fn(&Line) -> bool,
    ) -> MutexGuard<'a, Line> {
        while goes_on(&line) && clock::now() < deadline {
            let seen = self.changes.load(SeqCst);
            line.sleepers += 1;
            drop(line);
            sync::sleep_while(&self.changes, seen, deadline);
            line = lock(&self.line);
            line.sleepers -= 1;
        }
        line
    }
}
