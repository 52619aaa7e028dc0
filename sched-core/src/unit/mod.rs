//! A unit: queues of one process on one device that are held and released together. All begin in the device's
//! *home* unit. Those that are suspended, or have hints of their own, move to *guest* units beside it.
//!
//! Busy or idle is a race between hooks and the watcher. A hook first records its command in its
//! queue and then looks at the mode; the watcher first clears `busy` in the mode and then looks at the
//! queues. So a hook that finds the unit busy can rely on it staying so. One that finds it idle makes it busy or,
//! if nobody needs to know at once, leaves that to the watcher.
//!
//! Any thread's decision makes a unit with work busy, and only the watcher makes it idle. So before the watcher takes
//! the unit for idle, it waits for a decision that is under way, which may have seen the work that has just ended.

mod bursts;
mod hardware;
mod mode;
mod watcher;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use bursts::Bursts;
pub use hardware::Exemption;
pub(crate) use hardware::Hardware;
pub(crate) use mode::{Mode, ModeCell, Turn, new_epoch};

use crate::backend::{DeviceId, HwQueue, Interrupter, Level};
use crate::clock::{self, MILLISECOND};
use crate::plan::Standing;
use crate::report::Holds;
use crate::sync::{Bell, lock, lock_within};
use crate::table::{LISTED_QUEUES, QueueState};
use crate::{Scheduler, XQueue};

/// The most queues that a process may have on one device.
pub const MOST_QUEUES: usize = 4096;

pub struct Unit {
    scheduler: &'static Scheduler,
    pub(crate) next: OnceLock<&'static Unit>,
    /// Its name in the table; never zero.
    pub(crate) id: u64,
    pub(crate) device: DeviceId,
    pub(crate) mode: ModeCell,
    pub(crate) hardware: &'static Hardware,
    queues: Mutex<Queues>,
    /// When it last finished something, or its mode changed.
    pub(crate) progress_at: AtomicU64,
    /// Set when work has reached the driver, or is about to, whether or not the unit is held.
    pub(crate) insists: AtomicBool,
    /// The id of a unit that one of its queues waits for, or zero.
    pub(crate) waits_for: AtomicU64,
    /// The epoch of the last hold in which all that had started was seen to end.
    run_out_in: AtomicU32,
    pub(crate) never_runs: AtomicBool,
    pub(crate) holds: Holds,
    pub(crate) bursts: Bursts,
    bell: Bell,
    /// Whether the watcher sleeps for so long that new work must wake it.
    dozing: AtomicBool,
    /// Held by the watcher while it may be in the driver.
    surveying: Mutex<()>,
}

#[derive(Default)]
struct Queues {
    list: Vec<Arc<XQueue>>,
    gates_closed: bool,
    /// The commands of queues that have left the list, less those that queues brought with them. Wraps.
    past_commands: u64,
}

impl Queues {
    fn commands(&self) -> u64 {
        self.list.iter().map(|queue| queue.commands()).fold(self.past_commands, u64::wrapping_add)
    }

    /// Takes out the queues that are empty and that their back end has let go of.
    fn purge(&mut self) -> Vec<Arc<XQueue>> {
        let gone: Vec<_> =
            self.list.extract_if(.., |queue| Arc::strong_count(queue) == 1 && queue.is_empty()).collect();
        self.past_commands =
            gone.iter().map(|queue| queue.commands()).fold(self.past_commands, u64::wrapping_add);
        gone
    }
}

impl Unit {
    pub(crate) fn new(
        scheduler: &'static Scheduler,
        device: DeviceId,
        interrupter: Option<Box<dyn Interrupter>>,
    ) -> Self {
        let hardware = Hardware::new(interrupter, scheduler.settings().max_level);
        Self::on(scheduler, device, Box::leak(Box::new(hardware)))
    }

    pub(crate) fn new_guest(&self) -> Self {
        Self::on(self.scheduler, self.device, self.hardware)
    }

    fn on(scheduler: &'static Scheduler, device: DeviceId, hardware: &'static Hardware) -> Self {
        Self {
            scheduler,
            next: OnceLock::new(),
            id: scheduler.new_id(),
            device,
            mode: ModeCell::new(Mode::idle(hardware.level())),
            hardware,
            queues: Mutex::default(),
            progress_at: AtomicU64::new(0),
            insists: AtomicBool::new(false),
            waits_for: AtomicU64::new(0),
            run_out_in: AtomicU32::new(u32::MAX),
            never_runs: AtomicBool::new(false),
            holds: Holds::default(),
            bursts: Bursts::default(),
            bell: Bell::default(),
            dozing: AtomicBool::new(false),
            surveying: Mutex::new(()),
        }
    }

    /// Wraps a native queue. Drop the result when the native queue goes: its work is still seen through.
    pub fn add_queue(&'static self, native: Arc<dyn HwQueue>) -> Arc<XQueue> {
        let queue = Arc::new(XQueue::new(self, native));
        let mut queues = lock(&self.queues);
        let gone = if queues.list.len().is_multiple_of(64) { queues.purge() } else { Vec::new() };
        let is_one_too_many = queues.list.len() >= MOST_QUEUES
            && queues.list.iter().filter(|queue| Arc::strong_count(queue) > 1).count() >= MOST_QUEUES;
        queue.set_gates(!queues.gates_closed);
        queues.list.push(queue.clone());
        drop((queues, gone));
        if is_one_too_many {
            self.scheduler.stand_down(format_args!("it uses more than {MOST_QUEUES} queues on one device"));
        }
        queue
    }

    /// Moves `queue` here. To be called under the scheduler's lock, and before a decision.
    pub(crate) fn take_in(&'static self, queue: &Arc<XQueue>) {
        let (former, commands) = (queue.unit(), queue.commands());
        let mut queues = lock(&former.queues);
        queues.list.retain(|other| !Arc::ptr_eq(other, queue));
        queues.past_commands = queues.past_commands.wrapping_add(commands);
        drop(queues);

        let mut queues = lock(&self.queues);
        queues.past_commands = queues.past_commands.wrapping_sub(commands);
        queues.list.push(queue.clone());
        queue.set_gates(!queues.gates_closed);
        drop(queues);

        queue.move_to(self);
        self.insists.fetch_or(queue.is_on_device(), SeqCst);
        for unit in [former, self] {
            unit.mode.set(Mode { epoch: new_epoch(), ..unit.mode.get() });
            unit.nudge();
        }
    }

    /// Applies the slice and the hold in force to contexts that the interrupter has just taken on.
    pub fn note_new_context(&self) {
        self.hardware.has_new_contexts.store(true, SeqCst);
        self.scheduler.reconcile();
    }

    /// Lets all of the process's work on the device run as if unscheduled while the result lives, for a call
    /// that must wait for that work.
    pub fn exempt(&'static self) -> Exemption {
        Exemption::new(self)
    }

    pub(crate) fn is_exempt(&self) -> bool {
        self.hardware.exemptions.load(SeqCst) > 0
    }

    /// Says that some of its work may have ended. Never blocks, and never enters a driver.
    pub fn nudge(&self) {
        self.bell.ring();
    }

    #[inline]
    pub(crate) fn after_wait(&self) {
        if self.mode.is_alone() {
            return;
        }
        self.bursts.note_wait();
        // Waking the watcher takes this thread some 20 us.
        let mode = self.mode.get();
        if mode.busy && mode.standing != Standing::Preempting && mode.turn != Turn::AmongEquals {
            self.nudge();
        }
    }

    /// Lets go of every finished command now, on this thread, and passes on what may follow them.
    pub fn settle(&self) {
        if !self.mode.get().off {
            self.active_queues().iter().for_each(|queue| _ = queue.advance());
            self.after_wait();
        }
    }

    pub fn level(&self) -> Level {
        self.hardware.level()
    }

    /// Takes effect at the next decision.
    pub fn demote(&self, level: Level) {
        self.hardware.demote(level);
    }

    pub(crate) fn scheduler(&self) -> &'static Scheduler {
        self.scheduler
    }

    /// Whether it is paused, suspended, or has the priority that never runs.
    pub fn never_runs(&self) -> bool {
        self.never_runs.load(SeqCst)
    }

    /// Makes sure that the unit counts as busy. The work must be on record in its queue already.
    pub(crate) fn activate(&self) -> Mode {
        let mode = self.mode.get();
        if mode.busy || mode.off {
            return mode;
        }
        self.scheduler.reconcile();
        self.mode.get()
    }

    /// Says that work goes to the driver now. If the unit is held, only the hardware can keep it back.
    pub(crate) fn insist(&self) {
        self.insists.store(true, SeqCst);
        self.scheduler.reconcile();
    }

    #[inline]
    pub(crate) fn rouse_watcher(&self) {
        if self.dozing.load(SeqCst) && !self.mode.get().held && self.dozing.swap(false, SeqCst) {
            self.nudge();
        }
    }

    /// Whether nothing of the unit's runs any more in the hold that `mode` shows.
    pub(crate) fn has_run_out(&self, mode: Mode) -> bool {
        self.run_out_in.load(SeqCst) == u32::from(mode.epoch)
    }

    pub(crate) fn note_progress(&self) {
        self.progress_at.fetch_max(clock::now(), Relaxed);
    }

    pub(crate) fn has_work(&self) -> bool {
        lock(&self.queues).list.iter().any(|queue| queue.has_work())
    }

    pub(crate) fn has_unseen_work(&self) -> bool {
        !self.mode.is_alone() && lock(&self.queues).list.iter().any(|queue| queue.has_loose())
    }

    /// The busiest first.
    pub(crate) fn queue_states(&self) -> Vec<QueueState> {
        let mut states: Vec<_> = lock(&self.queues).list.iter().map(|queue| queue.state()).collect();
        states.sort_by_key(|state| std::cmp::Reverse(state.pending));
        states.truncate(LISTED_QUEUES);
        states
    }

    pub(crate) fn queue_count(&self) -> usize {
        lock(&self.queues).list.len()
    }

    /// Those that their back end has not let go of.
    pub(crate) fn live_queues(&self) -> Vec<Arc<XQueue>> {
        lock(&self.queues).list.iter().filter(|queue| Arc::strong_count(queue) > 1).cloned().collect()
    }

    fn active_queues(&self) -> Vec<Arc<XQueue>> {
        lock(&self.queues).list.iter().filter(|queue| !queue.is_empty()).cloned().collect()
    }

    pub(crate) fn set_gates(&self, open: bool) {
        let mut queues = lock(&self.queues);
        if std::mem::replace(&mut queues.gates_closed, !open) == open {
            queues.list.iter().for_each(|queue| queue.set_gates(open));
        }
    }

    /// Opens the one-shot gates that were left closed when scheduling ended.
    pub(crate) fn open_leftover_gates(&self) {
        self.active_queues().iter().for_each(|queue| queue.open_all_gates());
    }

    pub(crate) fn commands(&self) -> u64 {
        lock(&self.queues).commands()
    }

    /// The same for a signal handler, whose thread may hold the lock.
    pub(crate) fn commands_at_exit(&self) -> u64 {
        lock_within(&self.queues, PATIENCE).map_or(0, |queues| queues.commands())
    }

    /// Returns once the watcher has left the driver. It does not go back if the mode is `off`.
    pub(crate) fn await_watcher(&self) {
        self.nudge();
        drop(lock_within(&self.surveying, PATIENCE));
    }
}

/// How long the exit path waits for a lock.
pub(crate) const PATIENCE: u64 = 500 * MILLISECOND;
