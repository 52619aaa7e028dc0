//! A queue's fields, and what can be read from them without the driver.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

use super::active::ActiveBit;
use super::calls::Calls;
use super::ledger::Ledger;
use super::line::Deferred;
use super::link::Link;
use super::requested::Steering;
use crate::backend::{Gating, HwQueue, Traits};
use crate::model::{Level, Limits, Mode, QueueState, Standing, Wait};
use crate::os::clock::{self, NEVER, Nanos};
use crate::os::sync::lock;

thread_local! {
    /// On a worker: its queue.
    pub(super) static WORKS_FOR: Cell<*const XQueue> = const { Cell::new(std::ptr::null()) };
}

pub struct XQueue {
    /// Always a `&'static Link`.
    link: AtomicPtr<Link>,
    pub(super) position: ActiveBit,
    pub(super) steering: Steering,
    pub(super) native: Arc<dyn HwQueue>,
    pub(super) traits: Traits,
    /// Those of the settings, which hold unless the program gives others.
    pub(super) usual_limits: Option<Limits>,
    /// Locked before the ledger.
    pub(super) calls: Calls,
    pub(super) ledger: Mutex<Ledger>,
    /// What the ledger holds, for those who need not lock it.
    summary: AtomicU8,
    /// The commands that went by with no rival in sight, and left no other trace.
    pub(super) untracked: Counter,
    /// How many of those the ledger has taken over.
    pub(super) taken_in: AtomicU64,
    pub(super) tracked: AtomicU64,
    pub(super) deferred: Deferred,
}

/// A count that threads add to apart. Each part only grows, so a total is never less than an earlier one.
#[derive(Default)]
pub(super) struct Counter([CachePadded<AtomicU64>; 8]);

impl Counter {
    #[inline]
    pub fn add(&self, thread: usize) {
        self.0[thread % self.0.len()].fetch_add(1, SeqCst);
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|part| part.load(SeqCst)).sum()
    }
}

const HAS_WORK: u8 = 1;
const HAS_ENTRIES: u8 = 2;

impl XQueue {
    pub(super) fn new(
        link: &'static Link,
        position: ActiveBit,
        native: Arc<dyn HwQueue>,
        limits: Option<Limits>,
    ) -> Self {
        let (traits, steering) =
            (native.traits(), Steering { id: link.owner.new_id().into(), ..Steering::default() });
        let (calls, summary, untracked, taken_in, tracked, deferred) = Default::default();
        Self {
            link: AtomicPtr::new(std::ptr::from_ref(link).cast_mut()),
            position,
            steering,
            native,
            traits,
            usual_limits: limits,
            calls,
            ledger: Mutex::new(Ledger::new(traits.lanes.is_none(), limits, position)),
            summary,
            untracked,
            taken_in,
            tracked,
            deferred,
        }
    }

    /// It changes when the queue is suspended or given hints, but its device stays the same.
    #[inline]
    pub fn link(&self) -> &'static Link {
        // SAFETY: only `&'static Link`s are stored there.
        unsafe { &*self.link.load(SeqCst) }
    }

    pub(super) fn set_link(&self, link: &'static Link) {
        self.link.store(std::ptr::from_ref(link).cast_mut(), SeqCst);
    }

    #[inline]
    pub fn is_managed(&self) -> bool {
        self.steering.is_managed.load(SeqCst)
    }

    /// Whether the native queue has been destroyed.
    pub fn is_closed(&self) -> bool {
        self.steering.is_closed.load(SeqCst)
    }

    /// How far its own suspension reaches.
    pub fn level(&self) -> Level {
        lock(&self.steering.requested).level.unwrap_or(self.link().level())
    }

    pub fn is_suspended(&self) -> bool {
        lock(&self.steering.requested).is_suspended
    }

    /// Whether it is suspended, or has been given the priority that never runs.
    pub fn is_kept_back(&self) -> bool {
        lock(&self.steering.requested).keep_back()
    }

    /// Whether this thread is in one of this queue's deferred commands, and so must not wait for them.
    pub fn is_launching_here(&self) -> bool {
        std::ptr::eq(WORKS_FOR.get(), self)
    }

    /// Its unit's mode, as it applies to this queue.
    pub(super) fn mode(&self) -> Mode {
        self.adjusted(self.link().mode.get())
    }

    fn adjusted(&self, mode: Mode) -> Mode {
        if mode.off || !self.is_managed() {
            return mode;
        }
        // At level 1 a deferred command finishes once it is launched. Behind a closed gate, it would hold up the
        // driver's calls that wait for the whole device, perhaps on the thread that is to resume the queue.
        if self.traits.gating == Gating::Switched && self.is_launching_here() && self.level() == Level::Block
        {
            return Mode { level: Level::Block, ..mode };
        }
        // The thread that launches on a suspended queue may be the one that will resume it, so it must not wait.
        let callers_wait =
            (mode.standing, mode.level) == (Standing::Contested, Level::Block) && !mode.never_runs;
        let level =
            if callers_wait || self.steering.lacks_gates.load(SeqCst) { Level::Block } else { Level::Gate };
        Mode { standing: Standing::Contested, level, ..mode }
    }

    /// Sleeps until [`Self::mode`] is no longer `seen`, or until `deadline`. May return early.
    pub(super) fn await_change(&self, seen: Mode, deadline: Nanos) {
        let link = self.link();
        let mode = link.mode.get();
        // A unit gets a new epoch after a queue has left it.
        if self.adjusted(mode) == seen && std::ptr::eq(link, self.link()) {
            link.mode.await_change(mode, deadline);
        }
    }

    /// Sleeps for a part of a command's time, or until the mode changes.
    pub(super) fn nap(&self, mode: Mode, nothing_can_end: bool) {
        let until =
            if nothing_can_end { NEVER } else { clock::now() + self.with_ledger(|ledger| ledger.pace.nap()) };
        self.await_change(mode, until);
    }

    pub fn native(&self) -> &dyn HwQueue {
        &*self.native
    }

    pub(super) fn is_on_device(&self) -> bool {
        self.has_untracked() || lock(&self.ledger).is_on_device()
    }

    /// Whether its unit has a rival, so that dependencies are worth finding out.
    pub fn has_rival(&self) -> bool {
        !self.link().mode.is_alone()
    }

    /// How many commands the driver has taken through this queue.
    pub fn commands(&self) -> u64 {
        self.inline_commands() + self.deferred.taken_by_driver.load(SeqCst)
    }

    pub(super) fn inline_commands(&self) -> u64 {
        self.untracked.total() + self.tracked.load(SeqCst)
    }

    /// Whether every command is known to have ended.
    pub fn is_empty(&self) -> bool {
        self.summary.load(SeqCst) == 0 && !self.has_untracked()
    }

    /// Whether all its commands are parked, and will say when they are to be checked.
    pub(super) fn is_dormant(&self) -> bool {
        self.summary.load(SeqCst) == HAS_ENTRIES && !self.has_untracked() && lock(&self.ledger).is_dormant()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.summary.load(SeqCst) & HAS_WORK != 0
    }

    pub(crate) fn state(&self) -> QueueState {
        let ledger = lock(&self.ledger);
        let waits_for = match () {
            _ if ledger.blocker().is_some() => Wait::OtherUnit,
            _ if ledger.has_work() && self.mode().held => Wait::Scheduler,
            _ if ledger.has_work() || self.has_untracked() => Wait::Device,
            _ if !ledger.parked.is_empty() => Wait::Program,
            _ => Wait::Nothing,
        };
        let untracked = (self.untracked.total() - self.taken_in.load(SeqCst)).try_into().unwrap_or(u32::MAX);
        let pending = ledger
            .entries()
            .map(|entry| entry.commands)
            .chain([ledger.tail, ledger.callers, ledger.deferred, untracked])
            .fold(0, u32::saturating_add);
        QueueState { handle: self.native.handle() as u64, pending, waits_for }
    }

    pub(crate) fn has_untracked(&self) -> bool {
        self.untracked.total() != self.taken_in.load(SeqCst)
    }

    /// Markers and gates call the driver when they are dropped, so `change` must return those it removes.
    pub(super) fn with_ledger<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let result = change(&mut ledger);
        let summary = u8::from(ledger.has_work()) * HAS_WORK + u8::from(!ledger.is_empty()) * HAS_ENTRIES;
        if self.summary.load(Relaxed) != summary {
            self.summary.store(summary, SeqCst);
        }
        if summary != 0 {
            self.position.set_active();
        }
        result
    }

    pub(super) fn set_gates(&self, open: bool) {
        // A queue that cannot has no such gates.
        let _ = self.native.set_gates(open);
    }

    pub(crate) fn open_all_gates(&self) {
        self.with_ledger(Ledger::take_gates).iter().for_each(|gate| gate.open());
    }
}
