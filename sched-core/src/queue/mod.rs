//! The XQueue: the one way by which commands reach a native queue.
//!
//! An inline command is [admitted](XQueue::admit), given to the driver by its caller, and then tracked
//! until it ends. A [deferred](XQueue::defer) one waits here until a worker does the same for it.

mod admit;
mod batches;
mod control;
mod deferred;
mod ledger;
mod order;
mod pace;
mod singles;
#[cfg(test)]
mod tests;
mod track;
mod waits;
mod worker;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex};

pub use admit::Pass;
use control::Control;
pub use control::Limits;
pub(crate) use control::Role;
use deferred::Deferred;
pub use deferred::{Launcher, Ticket};
use ledger::Ledger;
use order::Order;
pub(crate) use track::Outlook;

use crate::Unit;
use crate::backend::{HwQueue, Marker, Traits};
use crate::sync::lock;
use crate::table::{QueueState, Wait};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// It takes the device's time.
    #[default]
    Compute,
    /// A copy between host and device on an engine of its own, which may overlap another process's kernels.
    Transfer,
    /// It only waits, and cannot take a gate. The two flags matter where commands finish out of order.
    Ordering { follows_all: bool, precedes_all: bool },
}

impl Kind {
    fn follows_all(self) -> bool {
        matches!(self, Self::Ordering { follows_all: true, .. })
    }

    fn precedes_all(self) -> bool {
        matches!(self, Self::Ordering { precedes_all: true, .. })
    }
}

#[derive(Default)]
pub struct Command {
    pub kind: Kind,
    /// What it waits for that only the program can bring about: user events, and the
    /// [latches](Pass::latch) of other commands. Until those are done, it is not work.
    pub after: Vec<Arc<dyn Marker>>,
    /// What it waits for in other units.
    pub dependencies: Vec<Dependency>,
}

/// Work in another unit. While the next command of a queue waits for it, that queue is not ready,
/// and the other unit takes on its urgency.
#[derive(Clone)]
pub struct Dependency {
    pub unit: &'static Unit,
    pub marker: Arc<dyn Marker>,
}

impl From<Kind> for Command {
    #[inline]
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}

pub struct XQueue {
    /// Always a `&'static Unit`.
    unit: AtomicPtr<Unit>,
    control: Control,
    native: Arc<dyn HwQueue>,
    traits: Traits,
    /// Taken before the ledger.
    order: Order,
    ledger: Mutex<Ledger>,
    /// What the ledger holds, for those who need not lock it.
    summary: AtomicU8,
    /// The commands that went by with no rival in sight, and left no other trace.
    loose: Tally,
    /// How many of those the ledger has taken over.
    adopted: AtomicU64,
    tracked: AtomicU64,
    deferred: Deferred,
}

/// Keeps a counter that every launch writes away from the fields that every launch reads.
#[derive(Default)]
#[repr(align(128))]
struct Padded(AtomicU64);

/// A count that threads add to apart. Each part only grows, so a total is never less than an earlier one.
#[derive(Default)]
struct Tally([Padded; 8]);

impl Tally {
    #[inline]
    fn add(&self, thread: usize) {
        self.0[thread % self.0.len()].0.fetch_add(1, SeqCst);
    }

    fn total(&self) -> u64 {
        self.0.iter().map(|part| part.0.load(SeqCst)).sum()
    }
}

const HAS_WORK: u8 = 1;
const HAS_ENTRIES: u8 = 2;

impl XQueue {
    pub(crate) fn new(unit: &'static Unit, native: Arc<dyn HwQueue>) -> Self {
        let traits = native.traits();
        let (order, summary, loose, adopted, tracked, deferred) = Default::default();
        let (control, settings) = (Control::new(unit), unit.scheduler().settings());
        let ledger = Mutex::new(Ledger::new(traits.lanes.is_none(), settings.limits()));
        let unit = AtomicPtr::new(std::ptr::from_ref(unit).cast_mut());
        Self { unit, control, native, traits, order, ledger, summary, loose, adopted, tracked, deferred }
    }

    /// It changes when the queue is suspended or given hints, but its device stays the same.
    #[inline]
    pub fn unit(&self) -> &'static Unit {
        // SAFETY: only references to units are stored there, and units are never freed.
        unsafe { &*self.unit.load(SeqCst) }
    }

    pub(crate) fn move_to(&self, unit: &'static Unit) {
        self.unit.store(std::ptr::from_ref(unit).cast_mut(), SeqCst);
    }

    pub fn native(&self) -> &dyn HwQueue {
        &*self.native
    }

    pub(crate) fn is_on_device(&self) -> bool {
        self.has_loose() || lock(&self.ledger).is_on_device()
    }

    /// Whether its unit has a rival, so that dependencies are worth finding out.
    pub fn has_rival(&self) -> bool {
        !self.unit().mode.is_alone()
    }

    /// How many commands the driver has taken through this queue.
    pub fn commands(&self) -> u64 {
        self.inline_commands() + self.deferred.taken_by_driver.load(Relaxed)
    }

    fn inline_commands(&self) -> u64 {
        self.loose.total() + self.tracked.load(Relaxed)
    }

    /// Whether every command is known to have ended.
    pub fn is_empty(&self) -> bool {
        self.summary.load(SeqCst) == 0 && !self.has_loose()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.summary.load(SeqCst) & HAS_WORK != 0
    }

    pub(crate) fn state(&self) -> QueueState {
        let ledger = lock(&self.ledger);

        let waits_for = match () {
            _ if ledger.blocker().is_some() => Wait::OtherUnit,
            _ if ledger.has_work() && self.mode().held => Wait::Scheduler,
            _ if ledger.has_work() || self.has_loose() => Wait::Device,
            _ if !ledger.parked.is_empty() => Wait::Program,
            _ => Wait::Nothing,
        };
        let loose = (self.loose.total() - self.adopted.load(SeqCst)).try_into().unwrap_or(u32::MAX);
        let pending = ledger
            .entries()
            .map(|entry| entry.commands)
            .chain([ledger.tail, ledger.callers, ledger.deferred, loose])
            .fold(0, u32::saturating_add);
        QueueState { handle: self.native.handle() as u64, pending, waits_for }
    }

    pub(crate) fn has_loose(&self) -> bool {
        self.loose.total() != self.adopted.load(SeqCst)
    }

    /// Markers and gates call the driver when they are dropped, so `change` must return those it removes.
    fn with_ledger<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let result = change(&mut ledger);
        let summary = u8::from(ledger.has_work()) * HAS_WORK + u8::from(!ledger.is_empty()) * HAS_ENTRIES;
        if self.summary.load(Relaxed) != summary {
            self.summary.store(summary, SeqCst);
        }
        result
    }

    pub(crate) fn set_gates(&self, open: bool) {
        // A queue that cannot has no such gates.
        let _ = self.native.set_gates(open);
    }

    pub(crate) fn open_all_gates(&self) {
        self.with_ledger(Ledger::take_gates).iter().for_each(|gate| gate.open());
    }
}
