//! How a program or `xserver` steers one queue: by hints, limits and suspension.
//!
//! A *managed* queue is one that the program has a handle for. It may be suspended at any moment and by itself, which
//! the hardware cannot do, so its commands are always tracked and gated.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::requested::Requested;
use super::xqueue::XQueue;
use crate::model::{Group, Level, Limits, Listed, NEVER_RUNS, QueueHint, QueueRequest, Request};
use crate::os::sync::lock;

static ANY_MANAGED: AtomicBool = AtomicBool::new(false);

impl XQueue {
    /// Names it among all processes, and is never zero.
    pub fn id(&self) -> u64 {
        self.steering.id.load(SeqCst)
    }

    /// Whether this process has ever had a managed queue.
    #[inline]
    pub fn any_managed() -> bool {
        ANY_MANAGED.load(SeqCst)
    }

    /// Must come before [`Self::defer`] and [`Self::set_suspended`].
    pub fn manage(&self, level: Option<Level>) {
        lock(&self.steering.requested).level = level;
        self.with_ledger(|ledger| _ = ledger.pace.limits.get_or_insert_default());
        self.steering.is_managed.store(true, SeqCst);
        ANY_MANAGED.store(true, SeqCst);
    }

    /// Ends a suspension, and forgets what was said of the queue.
    pub fn release(self: &Arc<Self>) {
        // This cannot fail, since the main unit needs no new slot.
        let _ = self.request(|requested| *requested = Requested::default());
    }

    /// To be called once it has no deferred commands. It gets a new id, so that the old one stays invalid.
    pub fn unmanage(&self) {
        self.refuse_deferred(|| self.steering.is_managed.store(false, SeqCst));
        self.join_worker();
        self.with_ledger(|ledger| ledger.pace.limits = self.usual_limits);
        self.steering.id.store(self.link().owner.new_id(), SeqCst);
    }

    /// To be called before the native queue is destroyed. Returns once the driver has its deferred commands.
    pub fn close(self: &Arc<Self>) {
        self.refuse_deferred(|| self.steering.is_closed.store(true, SeqCst));
        if self.is_managed() || !lock(&self.steering.requested).hints.is_empty() {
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
        self.link().wake_watcher();
    }

    /// Ends a suspension. If its hints need a unit and there is no room for one, it loses them, and this says why.
    pub fn resume(self: &Arc<Self>) -> Result<(), String> {
        self.set_suspended(false).inspect_err(|_| {
            let _ = self.request(|requested| (requested.hints, requested.is_suspended) = (Vec::new(), false));
        })
    }

    /// These three fail, change nothing and say why, if the queue needs a unit of its own and there is no room for one.
    pub fn set_level(self: &Arc<Self>, level: Level) -> Result<(), String> {
        self.request(|requested| requested.level = Some(level))
    }

    pub fn set_suspended(self: &Arc<Self>, is_suspended: bool) -> Result<(), String> {
        self.request(|requested| requested.is_suspended = is_suspended)
    }

    pub fn hint(self: &Arc<Self>, hint: QueueHint) -> Result<(), String> {
        self.request(|requested| requested.hint(hint))
    }

    fn request(self: &Arc<Self>, change: impl FnOnce(&mut Requested)) -> Result<(), String> {
        let mut requested = lock(&self.steering.requested);
        let before = requested.clone();
        change(&mut requested);
        drop(requested);
        self.link()
            .owner
            .regroup(self.link(), self.position.index)
            .inspect_err(|_| *lock(&self.steering.requested) = before)
    }

    /// Notes a request from outside. The caller regroups the queue.
    pub(crate) fn obey(&self, request: QueueRequest) {
        if request.threshold.or(request.batch_size).is_some() {
            self.set_limits(self.limits().with(request.threshold, request.batch_size));
        }
        let mut requested = lock(&self.steering.requested);
        requested.level = request.level.or(requested.level);
        let hints = [request.priority.map(QueueHint::Priority), request.share.map(QueueHint::Share)];
        hints.into_iter().flatten().for_each(|hint| requested.hint(hint));
    }

    /// Forgets the hints whose place `request`, which is for its whole process, takes. A suspension stays.
    pub(crate) fn follow_process(&self, request: &Request) {
        lock(&self.steering.requested).hints.retain(|hint| match hint {
            QueueHint::Priority(priority) => request.priority.is_none() || *priority == NEVER_RUNS,
            QueueHint::Share(_) => request.share.is_none(),
            QueueHint::Deadline(_) => request.deadline.is_none(),
            QueueHint::Laxity(..) => true,
        });
    }

    /// `heeded` gives what counts of a hint, if the policy schedules a queue with it apart from the others.
    pub(crate) fn group(&self, heeded: impl Fn(QueueHint) -> Option<QueueHint>) -> Group {
        let interrupts = self.level() == Level::Interrupt;
        let requested = lock(&self.steering.requested);
        if requested.keep_back() {
            return Group::Suspended { interrupts, by_priority: !requested.is_suspended };
        }
        requested.hints.iter().copied().find_map(heeded).map_or(Group::Main, Group::Hinted)
    }

    pub(crate) fn listed(&self) -> Listed {
        let (mode, Limits { threshold, batch_size }) = (self.link().mode.get(), self.limits());
        Listed {
            handle: self.id(),
            device: self.native.address(),
            level: self.level() as u8,
            threshold,
            batch_size,
            ready: self.has_work() || self.has_untracked(),
            suspended: mode.never_runs || mode.held,
            ..Listed::default()
        }
    }
}
