//! The two ends of a driver call: admitting a command, and recording what became of it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::Latch;
use super::{Command, XQueue};
use crate::backend::{Gate, Gating, Marker};
use crate::unit::Mode;

/// Permission to call the driver. Dropping it says that the driver refused the command.
#[must_use]
pub struct Pass<'a> {
    pub(super) queue: &'a XQueue,
    pub(super) tracking: Tracking,
}

pub(super) enum Tracking {
    None,
    /// Only counted, since the unit has no rival. With the number of the thread.
    Loose(usize),
    Batched,
    Single {
        id: u64,
        gate: Option<Arc<dyn Gate>>,
        latch: Option<Arc<Latch>>,
    },
}

impl XQueue {
    /// To be called right before the driver. May wait, but not for a hold if the queue has one-shot gates.
    #[inline]
    pub fn admit(&self, command: Command) -> Pass<'_> {
        self.admit_alone(0).unwrap_or_else(|| {
            self.await_deferred();
            self.admit_now(command)
        })
    }

    /// The same if the command need only be counted. Neither this nor its pass can wait or panic.
    /// Threads that give different numbers mostly count in different cache lines.
    #[inline(always)]
    pub fn admit_alone(&self, thread: usize) -> Option<Pass<'_>> {
        (self.traits.gating != Gating::OneShot && !self.is_managed() && self.unit().mode.is_alone())
            .then(|| Pass { queue: self, tracking: Tracking::Loose(thread) })
    }

    pub(super) fn admit_now(&self, command: Command) -> Pass<'_> {
        self.unit().bursts.note_work();
        match self.traits.gating {
            Gating::OneShot if self.is_managed() => self.admit_single_in_order(command),
            Gating::OneShot => self.admit_single(command),
            Gating::Switched if self.is_managed() => {
                let pass = self.admit_to_batch(command.kind);
                self.order.lock().begin_call();
                pass
            }
            _ => self.admit_to_batch(command.kind),
        }
    }

    /// Any command may get a gate, so each waits for the call before it.
    fn admit_single_in_order(&self, mut command: Command) -> Pass<'_> {
        // With its gate open, it would start during a suspension, once the other queue's work had ended.
        command.after.extend(command.dependencies.iter().map(|dependency| dependency.marker.clone()));
        let inserting = self.order.lock();
        inserting.await_calls();
        let overtakes = self.with_ledger(|ledger| !ledger.submitting.is_empty());
        let mut start = overtakes.then(|| self.native.mark().ok()).flatten();
        let pass = self.admit_single(command);
        if let Tracking::Single { id, .. } = pass.tracking {
            if overtakes {
                self.with_ledger(|ledger| ledger.find(id).map(|entry| entry.start = start.take()));
            }
            inserting.begin_call();
        }
        pass
    }

    /// Makes the unit busy for a caller who is on record, unless this queue waits for another unit.
    pub(super) fn activate(&self) -> Mode {
        if !self.has_work() && self.traits.gating != Gating::OneShot {
            self.resolve_dependencies();
        }
        if self.has_work() {
            self.unit().activate();
        }
        self.mode()
    }
}

impl Pass<'_> {
    /// A one-shot gate, which the command must wait for.
    pub fn gate(&self) -> Option<usize> {
        match &self.tracking {
            Tracking::Single { gate, .. } => gate.as_ref().map(|gate| gate.handle()),
            _ => None,
        }
    }

    /// If the command waits for the program: a marker that is done once it no longer does.
    pub fn latch(&self) -> Option<Arc<dyn Marker>> {
        match &self.tracking {
            Tracking::Single { latch: Some(latch), .. } => Some(latch.clone()),
            _ => None,
        }
    }

    /// Whether the command's own marker is of any use.
    pub fn wants_marker(&self) -> bool {
        matches!(self.tracking, Tracking::Single { .. })
    }

    /// The driver took the command.
    #[inline(always)]
    pub fn submitted(mut self, marker: Option<Arc<dyn Marker>>) {
        let queue = self.queue;
        match mem::replace(&mut self.tracking, Tracking::None) {
            Tracking::None => return,
            Tracking::Loose(thread) => {
                queue.loose.add(thread);
                // A rival that came during the call may have missed this command.
                if !queue.unit().mode.is_alone() {
                    queue.unit().nudge();
                }
                return queue.unit().rouse_watcher();
            }
            Tracking::Batched => queue.finish_batched(),
            Tracking::Single { id, .. } => {
                queue.finish_single(id, marker.or_else(|| queue.native.mark().ok()));
                queue.order.end_call();
            }
        }
        let count = if queue.is_launching_here() { &queue.deferred.taken_by_driver } else { &queue.tracked };
        count.fetch_add(1, Relaxed);
        queue.unit().rouse_watcher();
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        match self.tracking {
            Tracking::None | Tracking::Loose(_) => {}
            Tracking::Batched => {
                self.queue.order.end_call();
                self.queue.with_ledger(|ledger| ledger.callers -= 1);
                self.queue.unit().nudge();
            }
            Tracking::Single { id, .. } => {
                self.queue.finish_single(id, None);
                self.queue.order.end_call();
            }
        }
    }
}
