//! The two ends of a driver call: admitting a command, and recording what became of it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::command::Command;
use super::pass::{Pass, Tracking};
use super::xqueue::XQueue;
use crate::backend::{Gating, Marker};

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
        (self.traits.gating != Gating::OneShot && !self.is_managed() && self.link().mode.is_alone())
            .then(|| Pass { queue: self, tracking: Tracking::Counted(thread) })
    }

    /// Admits a command of the back end's own. It goes before the deferred ones.
    pub fn admit_own(&self, command: Command) -> Pass<'_> {
        self.admit_now(command)
    }

    pub(super) fn admit_now(&self, command: Command) -> Pass<'_> {
        self.link().bursts.note_work();
        match self.traits.gating {
            Gating::OneShot if self.is_managed() => self.admit_single_in_order(command),
            Gating::OneShot => self.admit_single(command),
            Gating::Switched if self.is_managed() => {
                let pass = self.admit_to_batch(command.kind);
                self.calls.lock().begin_call();
                pass
            }
            _ => self.admit_to_batch(command.kind),
        }
    }

    /// Any command may get a gate, so each waits for the call before it.
    fn admit_single_in_order(&self, mut command: Command) -> Pass<'_> {
        // With its gate open, it would start during a suspension, once the other queue's work had ended.
        command.after.extend(command.dependencies.iter().map(|dependency| dependency.marker.clone()));
        let inserting = self.calls.lock();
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
}

impl Pass<'_> {
    /// The driver took the command.
    #[inline(always)]
    pub fn submitted(mut self, marker: Option<Arc<dyn Marker>>) {
        let queue = self.queue;
        match mem::replace(&mut self.tracking, Tracking::None) {
            Tracking::None => return,
            Tracking::Counted(thread) => {
                queue.untracked.add(thread);
                queue.position.set_active();
                // A rival that came during the call may have missed this command.
                if !queue.link().mode.is_alone() {
                    queue.link().wake_watcher();
                }
                return queue.link().wake_watcher_if_asleep();
            }
            Tracking::Batched => queue.finish_batched(),
            Tracking::Single { id, .. } => {
                queue.finish_single(id, marker.or_else(|| queue.native.mark().ok()));
                queue.calls.end_call();
            }
        }
        let count = if queue.is_launching_here() { &queue.deferred.taken_by_driver } else { &queue.tracked };
        count.fetch_add(1, SeqCst);
        queue.position.set_active();
        queue.link().wake_watcher_if_asleep();
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        match self.tracking {
            Tracking::None | Tracking::Counted(_) => {}
            Tracking::Batched => {
                self.queue.calls.end_call();
                self.queue.with_ledger(|ledger| ledger.callers -= 1);
                self.queue.link().wake_watcher();
            }
            Tracking::Single { id, .. } => {
                self.queue.finish_single(id, None);
                self.queue.calls.end_call();
            }
        }
    }
}
