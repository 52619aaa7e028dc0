//! Deferred commands: they wait in their queue until a worker admits them like inline ones.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::command::Command;
use super::launched::ANY;
use super::ledger::Entry;
use super::line::{Deferred, Launch, Line, Place, Ticket};
use super::permit::{Permit, Tracking};
use super::worker;
use super::xqueue::{WORKS_FOR, XQueue};
use crate::backend::Gating;
use crate::os::clock::{self, NEVER};
use crate::os::sync::lock;
use crate::os::{self, Inside};

/// Lets the worker admit one command.
pub struct Launcher<'a> {
    queue: &'a XQueue,
    single: &'a Cell<Option<u64>>,
}

impl<'a> Launcher<'a> {
    /// For a command that cannot be given a one-shot gate: waits until it needs none.
    pub fn admit_ungated(self) -> Permit<'a> {
        loop {
            let permit = Self { ..self }.admit(Command::default());
            if permit.gate().is_none() || permit.latch().is_some() {
                return permit;
            }
            drop(permit);
            while !self.queue.await_room_to_launch() {}
        }
    }

    pub fn admit(self, command: Command) -> Permit<'a> {
        let permit = self.queue.admit_now(command);
        if let Tracking::Single { id, .. } = permit.tracking {
            self.single.set(Some(id));
        }
        permit
    }
}

impl XQueue {
    /// Queues a command without waiting. `launch` is later called on a worker thread, in order, to give
    /// it to the driver; what it submits through a hook is part of this one command.
    pub fn defer(self: &Arc<Self>, launch: impl FnOnce(Launcher) + Send + 'static) -> io::Result<Ticket> {
        let (mut line, ticket) = (lock(&self.deferred.line), Ticket::default());
        if self.is_closed() {
            return Err(io::ErrorKind::NotFound.into());
        } else if !line.has_worker {
            let queue = self.clone();
            line.worker = Some(os::spawn(c"xsched-worker", move || os::unnoticed(|| queue.work()))?);
            line.has_worker = true;
        }
        ANY.store(true, Relaxed);
        let queue = self.clone();
        let launch: Launch = Box::new(move |single| launch(Launcher { queue: &queue, single }));
        line.commands.push_back(Some((launch, ticket.clone())));
        self.with_ledger(|ledger| ledger.deferred += 1);
        self.deferred.deferred.fetch_add(1, Release);
        self.deferred.note_change(&line);
        drop(line);
        self.activate();
        Ok(ticket)
    }

    /// Drops the deferred commands that the worker has not come to.
    pub fn drop_deferred(&self) {
        let dropped: Vec<_> =
            lock(&self.deferred.line).commands.iter_mut().filter_map(Option::take).collect();
        for (launch, ticket) in dropped {
            drop(launch);
            self.with_ledger(|ledger| ledger.deferred -= 1);
            let _ = ticket.0.set(Place::Dropped);
        }
        self.deferred.note_change(&lock(&self.deferred.line));
        self.link().wake_watcher();
    }

    /// Runs `close` at a moment when no command is being deferred. The worker ends once it has none left.
    pub(super) fn refuse_deferred(&self, close: impl FnOnce()) {
        let line = lock(&self.deferred.line);
        close();
        self.deferred.note_change(&line);
    }

    /// To be called once no command is left or can come. What callbacks have kept in their thread is destroyed there,
    /// and the program may be about to tear down what that needs.
    pub(super) fn join_worker(&self) {
        let mut line = lock(&self.deferred.line);
        let (thread, id) = (line.worker.take(), line.worker_id);
        drop(line);
        thread.filter(|_| !self.is_launching_here()).into_iter().for_each(|thread| worker::join(thread, id));
    }

    fn work(&self) {
        let _inside = Inside::enter();
        WORKS_FOR.set(self);
        let (deferred @ Deferred { line, launched, .. }, link) = (&self.deferred, self.link());
        let mut guard = lock(line);
        // SAFETY: it has no preconditions.
        guard.worker_id = unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t;
        loop {
            // Callbacks may keep state in their thread, so it lasts as long as the program's handle.
            let may_get_more = || self.is_managed() && !self.is_closed();
            guard = deferred.sleep_while(guard, NEVER, |line| line.commands.is_empty() && may_get_more());
            // The driver is being torn down by then, so it gets only what the program still waits for.
            let is_unwanted =
                |line: &Line| !line.commands.is_empty() && link.owner.is_exiting() && line.waiters == 0;
            guard = deferred.sleep_while(guard, NEVER, is_unwanted);
            let Some(is_wanted) = guard.commands.front().map(Option::is_some) else { break };
            if is_wanted {
                drop(guard);
                let has_room = link.contain(|| self.await_room_to_launch()).unwrap_or(true);
                guard = lock(line);
                if !has_room {
                    continue;
                }
            }
            let next = guard.commands.pop_front().flatten();
            drop(guard);
            if let Some((launch, ticket)) = next {
                let _ = ticket.0.set(link.contain(|| self.launch(launch)).unwrap_or(Place::Dropped));
            }
            guard = lock(line);
            launched.fetch_add(1, Release);
            deferred.note_change(&guard);
        }
        guard.has_worker = false;
    }

    /// Says whether the next command may go to the driver, or else waits a while. Until then it can be dropped.
    fn await_room_to_launch(&self) -> bool {
        let mode = self.activate();
        let is_full = || {
            self.with_ledger(|ledger| {
                let now = clock::now();
                ledger.pace.follow(mode.epoch, mode.held, now);
                let next = Entry { commands: 1, ..Entry::default() };
                let needs_gate = self.traits.gating == Gating::OneShot
                    && !self.window(ledger, mode, now).is_some_and(|window| ledger.has_room(&next, window));
                needs_gate || !ledger.waiting.is_empty() || ledger.is_at_threshold(now)
            })
        };
        let never_runs = mode.never_runs && (!mode.exempt || self.is_kept_back());
        let must_wait = || !mode.off && (mode.held || never_runs || is_full());
        if !must_wait() {
            return true;
        }
        self.end_batch();
        self.advance();
        if must_wait() {
            self.nap(mode, mode.held);
        }
        false
    }

    fn launch(&self, launch: Launch) -> Place {
        // It stays on record, so that the queue does not look idle in between.
        self.with_ledger(|ledger| (ledger.deferred, ledger.launching) = (ledger.deferred - 1, true));
        let (single, mut launch) = (Cell::new(None), Some(launch));
        let mut run = || launch.take().into_iter().for_each(|launch| launch(&single));
        self.native.with_context(&mut run);
        // If the context could not be made current, the command is to say so.
        run();
        // A command that failed has not closed the batch before it.
        if !self.native.traits().watchable && self.with_ledger(|ledger| ledger.deferred == 0) {
            self.end_batch();
        }
        let batched = self.with_ledger(|ledger| {
            ledger.launching = false;
            ledger.batched
        });
        // It has made the unit busy, even if it never came to the driver.
        self.link().wake_watcher_if_asleep();
        single.get().map_or(Place::Batch(batched), Place::Single)
    }
}
