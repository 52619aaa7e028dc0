//! A process's queues and units on one device: the part that hooks and the watcher reach without the scheduler's lock.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use super::hardware::Hardware;
use super::loans;
use super::report::Holds;
use crate::backend::{HwQueue, Interrupter};
use crate::model::time::Nanos;
use crate::model::{DeviceId, Level, Limits, Mode};
use crate::os::sync::{Wakeup, lock};
use crate::queue::{Event, Link, Owner, QueueSet, XQueue};
use crate::settings::Settings;

/// The most queues that a process may have on one device.
pub(super) const MOST_QUEUES: usize = 4096;

pub struct Device {
    pub(super) next: OnceLock<&'static Device>,
    pub(super) hardware: Hardware,
    /// Locked after the scheduler's lock, and before any lock of a queue.
    pub(super) queues: Mutex<QueueSet>,
    /// The first of a list that only grows, so that hooks and signal handlers can walk it without a lock. A unit that
    /// has no queues left is used again.
    pub(super) main: &'static Unit,
    pub(super) watcher: &'static Wakeup,
    /// Held by the watcher while it may be in the driver.
    pub(super) polling: Mutex<()>,
    limits: Option<Limits>,
}

pub(super) struct Unit {
    next: OnceLock<&'static Unit>,
    pub link: Link,
    pub holds: Holds,
    /// The id of a unit that one of its queues waits for, or zero.
    pub waits_for: AtomicU64,
    /// Whether the table says that the device may be running its work.
    pub is_running: AtomicBool,
    /// The moment of its last progress that the table has.
    pub told_progress_at: AtomicU64,
    /// The epoch of the last hold in which all that had started was seen to end.
    run_out_in: AtomicU32,
}

impl Unit {
    fn new(link: Link) -> &'static Self {
        let (next, holds, waits_for, is_running, told_progress_at) = Default::default();
        let run_out_in = u32::MAX.into();
        Box::leak(Box::new(Self { next, link, holds, waits_for, is_running, told_progress_at, run_out_in }))
    }

    /// Its commands, its holds and its held time, through all its uses.
    pub fn totals(&self, now: Nanos) -> [u64; 3] {
        [self.link.commands.load(SeqCst), self.holds.count(), self.holds.time(now)]
    }

    /// Whether nothing of the unit's runs any more in the hold that `mode` shows.
    pub fn has_run_out(&self, mode: Mode) -> bool {
        self.run_out_in.load(SeqCst) == u32::from(mode.epoch)
    }

    pub fn set_run_out(&self, mode: Option<Mode>) {
        self.run_out_in.store(mode.map_or(u32::MAX, |mode| mode.epoch.into()), SeqCst);
    }
}

impl Device {
    pub(super) fn new(
        owner: &'static dyn Owner,
        settings: &Settings,
        id: DeviceId,
        interrupter: Option<Box<dyn Interrupter>>,
    ) -> &'static Self {
        let (hardware, watcher) =
            (Hardware::new(interrupter, settings.max_level), &*Box::leak(Box::default()));
        let main = Unit::new(Link::new(owner, id, 0, Mode::alone(hardware.level()), watcher));
        let ((next, queues, polling), limits) = (Default::default(), settings.limits());
        Box::leak(Box::new(Self { next, hardware, queues, main, watcher, polling, limits }))
    }

    pub(super) fn id(&self) -> DeviceId {
        self.main.link.device
    }

    /// In the order of their numbers.
    #[inline]
    pub(super) fn units(&self) -> impl Iterator<Item = &'static Unit> + use<> {
        std::iter::successors(Some(self.main), |unit| unit.next.get().copied())
    }

    /// The unit with this number, which is at most one above the highest so far. To be called under the scheduler's lock.
    pub(super) fn unit(&self, number: u8) -> &'static Unit {
        let (owner, mode) = (self.main.link.owner, Mode::alone(self.level()));
        let new = || Unit::new(Link::new(owner, self.id(), number, mode, self.watcher));
        (0..number).fold(self.main, |unit, _| unit.next.get_or_init(new))
    }

    /// Wraps a native queue. Drop the result when the native queue goes: its work is still seen through.
    pub fn add_queue(&self, native: Arc<dyn HwQueue>) -> Arc<XQueue> {
        let mut queues = lock(&self.queues);
        let gone = if queues.len().is_multiple_of(64) { queues.purge() } else { Vec::new() };
        let is_one_too_many = queues.len() >= MOST_QUEUES && queues.live().count() >= MOST_QUEUES;
        let queue = queues.add(&self.main.link, native, self.limits);
        drop((queues, gone));
        if is_one_too_many {
            self.main.link.report(Event::TooManyQueues);
        }
        queue
    }

    /// The chosen queues among those that have commands.
    pub(super) fn active_queues(&self, is_chosen: impl Fn(&XQueue) -> bool) -> Vec<Arc<XQueue>> {
        lock(&self.queues).active().filter(|queue| is_chosen(queue) && !queue.is_empty()).cloned().collect()
    }

    /// The best level that works.
    pub fn level(&self) -> Level {
        self.hardware.level()
    }

    /// Takes effect at the next decision.
    pub fn demote(&self, level: Level) {
        self.hardware.demote(level);
    }

    /// Says that the device runs the kernels of several processes at once.
    pub fn note_runs_at_once(&self) {
        self.hardware.runs_at_once.store(true, SeqCst);
    }

    /// Applies the slice and the hold in force to contexts that the interrupter has just taken on.
    pub fn note_new_context(&self) {
        self.hardware.has_new_contexts.store(true, SeqCst);
        self.main.link.report(Event::Changed);
    }

    /// Says that the driver has taken contexts from the interrupter, though the program goes on using them.
    pub fn note_lost_context(&self) {
        self.hardware.awaits_restore.store(self.hardware.contexts() == 0, SeqCst);
        self.main.link.report(Event::Changed);
    }

    /// Lets all of the process's work on the device run as if unscheduled while the result lives, for a call
    /// that must wait for that work.
    pub fn exempt(&'static self) -> Exemption {
        self.hardware.exemptions.fetch_add(1, SeqCst);
        self.main.link.report(Event::Changed);
        Exemption(self)
    }

    /// Says that some work may have ended. Never blocks, and never enters a driver.
    pub fn wake_watcher(&self) {
        self.units().for_each(|unit| unit.link.wake_watcher());
    }

    /// Lets go of every finished command now, on this thread, and passes on what may follow them.
    pub fn poll(&self) {
        if !self.main.link.mode.get().off {
            self.active_queues(|_| true).iter().for_each(|queue| _ = queue.advance());
            self.after_wait(false);
        }
    }

    /// To be called after the program has waited for some work, or for all of a queue's if it `has_emptied_one`. That ends
    /// a step only if no other work is left.
    #[inline]
    pub(super) fn after_wait(&self, has_emptied_one: bool) {
        for Unit { link, .. } in self.units().filter(|unit| !unit.link.mode.is_unobserved()) {
            let decides_by_it = link.mode.get().times_steps && link.steps.is_in_step();
            // Asking the driver would add some 20 us to a leader's request, for the sake of figures alone.
            let is_plain = || !decides_by_it && has_emptied_one && self.active_queues(|_| true).len() <= 1;
            if !self.ends_cycle(link, false)
                && (decides_by_it || link.step_lengths.is_in_step())
                && (is_plain() || self.has_run_dry(link))
            {
                link.step_lengths.note_end();
                if decides_by_it {
                    link.steps.note_end();
                }
            }
            link.after_wait();
        }
    }

    /// For a unit with a latency target, sees to the end of its step, and says so. That may take as long as a loan.
    #[inline]
    pub(super) fn ends_cycle(&self, link: &Link, is_query: bool) -> bool {
        let is_in_step = link.cycles.is_on() && link.cycles.began_at() != 0;
        if is_in_step {
            let has_run_dry = self.has_run_dry(link);
            if has_run_dry {
                link.steps.note_end();
                link.bursts.note_wait();
            }
            loans::after_wait(link, !has_run_dry, is_query);
        }
        is_in_step
    }

    /// To be called after a query has found some work finished. That counts as a wait only if no other work is left:
    /// a program may poll old events all the while that it keeps the device busy.
    #[inline]
    pub fn after_query(&self) {
        for Unit { link, .. } in self.units().filter(|unit| !unit.link.mode.is_unobserved()) {
            let is_in_step = link.step_lengths.is_in_step();
            if self.ends_cycle(link, true) {
                link.bursts.waited_at().inspect(|_| link.after_wait());
            } else if (link.mode.is_alone() || link.bursts.waited_at().is_some()) && !is_in_step {
                link.after_wait();
            } else if self.has_run_dry(link) {
                link.step_lengths.note_end();
                link.steps.note_end();
                link.after_wait();
            }
        }
    }

    /// Whether it has commands of the process that have yet to end, but for those that wait for the program itself.
    pub fn has_work(&self) -> bool {
        !self.main.link.mode.get().off && !self.units().all(|unit| self.has_run_dry(&unit.link))
    }

    fn has_run_dry(&self, link: &Link) -> bool {
        let queues = || self.active_queues(|queue| std::ptr::eq(queue.link(), link));
        !link.mode.get().off && queues().iter().all(|queue| !queue.advance().has_work)
    }

    /// Opens the one-shot gates that were left closed when scheduling ended.
    pub(super) fn open_leftover_gates(&self) {
        lock(&self.queues).recall_parked();
        self.active_queues(|_| true).iter().for_each(|queue| queue.open_all_gates());
    }

    /// How many commands the driver has taken, as of the last [`QueueSet::count_commands`].
    pub(super) fn commands(&self) -> u64 {
        self.units().map(|unit| unit.link.commands.load(SeqCst)).sum()
    }
}

/// See [`Device::exempt`].
pub struct Exemption(&'static Device);

impl Drop for Exemption {
    fn drop(&mut self) {
        self.0.hardware.exemptions.fetch_sub(1, SeqCst);
        self.0.main.link.report(Event::Changed);
    }
}
