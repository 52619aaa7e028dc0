//! What a program or `xserver` has said of one queue: hints, limits and suspension.
//!
//! A *managed* queue is one that the program has a handle for. It may be suspended at any moment and by itself, which
//! the hardware cannot do, so its commands are always tracked and gated.

use std::mem::discriminant;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use super::XQueue;
use crate::Unit;
use crate::backend::{Gating, Level};
use crate::clock::Nanos;
use crate::plan::Standing;
use crate::policy::{Policy, QueueHint};
use crate::settings::NEVER_RUNS;
use crate::sync::lock;
use crate::table::{Listed, QueueRequest};
use crate::unit::Mode;

static ANY_MANAGED: AtomicBool = AtomicBool::new(false);

/// Upper bounds. Within them, batches and windows are still sized by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Commands that are on the device and not known to have ended.
    pub threshold: u32,
    /// Commands between two markers.
    pub batch_size: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { threshold: 16, batch_size: 8 }
    }
}

impl Limits {
    /// The batch size shrinks to fit the threshold.
    pub fn with(self, threshold: Option<u32>, batch_size: Option<u32>) -> Self {
        let threshold = threshold.unwrap_or(self.threshold);
        Self { threshold, batch_size: batch_size.unwrap_or(self.batch_size).min(threshold) }
    }
}

/// Which unit a queue belongs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Home,
    Hinted(QueueHint),
    /// With whether that may stop a running kernel.
    Suspended {
        interrupts: bool,
    },
}

pub(super) struct Control {
    id: AtomicU64,
    is_managed: AtomicBool,
    is_closed: AtomicBool,
    lacks_gates: AtomicBool,
    wishes: Mutex<Wishes>,
}

#[derive(Clone, Default)]
struct Wishes {
    hints: Vec<QueueHint>,
    level: Option<Level>,
    is_suspended: bool,
}

impl Control {
    pub fn new(unit: &Unit) -> Self {
        let (is_managed, is_closed, lacks_gates, wishes) = Default::default();
        Self { id: unit.scheduler().new_id().into(), is_managed, is_closed, lacks_gates, wishes }
    }
}

impl XQueue {
    /// Names it among all processes, and is never zero.
    pub fn id(&self) -> u64 {
        self.control.id.load(SeqCst)
    }

    /// Whether this process has ever had a managed queue.
    #[inline]
    pub fn any_managed() -> bool {
        ANY_MANAGED.load(SeqCst)
    }

    #[inline]
    pub fn is_managed(&self) -> bool {
        self.control.is_managed.load(SeqCst)
    }

    /// Whether the native queue has been destroyed.
    pub fn is_closed(&self) -> bool {
        self.control.is_closed.load(SeqCst)
    }

    /// Must come before [`Self::defer`] and [`Self::set_suspended`].
    pub fn manage(&self, level: Option<Level>) {
        lock(&self.control.wishes).level = level;
        self.with_ledger(|ledger| _ = ledger.pace.limits.get_or_insert_default());
        self.control.is_managed.store(true, SeqCst);
        ANY_MANAGED.store(true, SeqCst);
    }

    /// Ends a suspension, and forgets what was said of the queue.
    pub fn release(self: &Arc<Self>) {
        // Going home takes nothing that could run out.
        let _ = self.wish(|wishes| *wishes = Wishes::default());
    }

    /// To be called once it has no deferred commands. It gets a new id, so that the old one stays invalid.
    pub fn unmanage(&self) {
        let scheduler = self.unit().scheduler();
        self.refuse_deferred(|| self.control.is_managed.store(false, SeqCst));
        self.join_worker();
        self.with_ledger(|ledger| ledger.pace.limits = scheduler.settings().limits());
        self.control.id.store(scheduler.new_id(), SeqCst);
    }

    /// To be called before the native queue is destroyed. Returns once the driver has its deferred commands.
    pub fn close(self: &Arc<Self>) {
        self.refuse_deferred(|| self.control.is_closed.store(true, SeqCst));
        if self.is_managed() || !lock(&self.control.wishes).hints.is_empty() {
            self.release();
            self.await_deferred();
            self.join_worker();
        }
    }

    pub fn limits(&self) -> Limits {
        lock(&self.ledger).pace.limits.unwrap_or_default()
    }

    pub fn set_limits(&self, limits: Limits) {
        self.with_ledger(|ledger| ledger.pace.limits = Some(limits));
        self.unit().nudge();
    }

    /// How far its own suspension reaches.
    pub fn level(&self) -> Level {
        lock(&self.control.wishes).level.unwrap_or(self.unit().level())
    }

    pub fn is_suspended(&self) -> bool {
        lock(&self.control.wishes).is_suspended
    }

    /// Whether it is suspended, or has been given the priority that never runs.
    pub fn is_kept_back(&self) -> bool {
        lock(&self.control.wishes).keep_back()
    }

    /// Ends a suspension. If its hints need a unit and there is no room for one, it loses them, and this says why.
    pub fn resume(self: &Arc<Self>) -> Result<(), String> {
        self.set_suspended(false).inspect_err(|_| {
            let _ = self.wish(|wishes| (wishes.hints, wishes.is_suspended) = (Vec::new(), false));
        })
    }

    /// These three fail, change nothing and say why, if the queue needs a unit of its own and there is no room for one.
    pub fn set_level(self: &Arc<Self>, level: Level) -> Result<(), String> {
        self.wish(|wishes| wishes.level = Some(level))
    }

    pub fn set_suspended(self: &Arc<Self>, is_suspended: bool) -> Result<(), String> {
        self.wish(|wishes| wishes.is_suspended = is_suspended)
    }

    pub fn hint(self: &Arc<Self>, hint: QueueHint) -> Result<(), String> {
        self.wish(|wishes| wishes.hint(hint))
    }

    fn wish(self: &Arc<Self>, change: impl FnOnce(&mut Wishes)) -> Result<(), String> {
        let mut wishes = lock(&self.control.wishes);
        let before = wishes.clone();
        change(&mut wishes);
        drop(wishes);
        self.unit().scheduler().place(self).inspect_err(|_| *lock(&self.control.wishes) = before)
    }

    /// Notes a request from outside. The caller sees to the queue's place.
    pub(crate) fn obey(&self, request: QueueRequest) {
        if request.threshold.or(request.batch_size).is_some() {
            self.set_limits(self.limits().with(request.threshold, request.batch_size));
        }
        let mut wishes = lock(&self.control.wishes);
        wishes.level = request.level.or(wishes.level);
        let hints = [request.priority.map(QueueHint::Priority), request.share.map(QueueHint::Share)];
        hints.into_iter().flatten().for_each(|hint| wishes.hint(hint));
    }

    pub(crate) fn role(&self, policy: Policy) -> Role {
        let interrupts = self.level() == Level::Interrupt;
        let wishes = lock(&self.control.wishes);
        if wishes.keep_back() {
            return Role::Suspended { interrupts };
        }
        wishes.hints.iter().copied().find(|hint| policy.heeds(*hint)).map_or(Role::Home, Role::Hinted)
    }

    pub(crate) fn listed(&self) -> Listed {
        let (unit, Limits { threshold, batch_size }) = (self.unit(), self.limits());
        Listed {
            handle: self.id(),
            device: self.native.address(),
            level: self.level() as u8,
            threshold,
            batch_size,
            ready: self.has_work() || self.has_loose(),
            suspended: unit.never_runs() || unit.mode.get().held,
            ..Listed::default()
        }
    }

    /// Its unit's mode, as it applies to this queue.
    pub(super) fn mode(&self) -> Mode {
        let unit = self.unit();
        self.adjusted(unit, unit.mode.get())
    }

    fn adjusted(&self, unit: &Unit, mode: Mode) -> Mode {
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
            (mode.standing, mode.level) == (Standing::Contested, Level::Block) && !unit.never_runs();
        let level =
            if callers_wait || self.control.lacks_gates.load(SeqCst) { Level::Block } else { Level::Gate };
        Mode { standing: Standing::Contested, level, ..mode }
    }

    pub(super) fn note_lack_of_gates(&self) {
        self.control.lacks_gates.store(true, SeqCst);
        if self.unit().level() == Level::Gate {
            self.unit().demote(Level::Block);
        }
    }

    /// Sleeps until [`Self::mode`] is no longer `seen`, or until `deadline`. May return early.
    pub(super) fn await_change(&self, seen: Mode, deadline: Nanos) {
        let unit = self.unit();
        let mode = unit.mode.get();
        // A unit gets a new epoch after a queue has left it.
        if self.adjusted(unit, mode) == seen && std::ptr::eq(unit, self.unit()) {
            unit.mode.await_change(mode, deadline);
        }
    }
}

impl Wishes {
    fn keep_back(&self) -> bool {
        self.is_suspended || self.hints.contains(&QueueHint::Priority(NEVER_RUNS))
    }

    fn hint(&mut self, hint: QueueHint) {
        self.hints.retain(|old| discriminant(old) != discriminant(&hint));
        self.hints.push(hint);
    }
}
