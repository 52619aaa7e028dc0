//! One unit's part of a decision: what it says of itself, and what its order means for its queues.

use super::events::{Events, UnitDecision, UnitEvents};
use super::load::Load;
use super::meter::Meter;
use super::starvation::StarvationCheck;
use crate::model::time::{HEARTBEAT, LEASE, MILLISECOND, NEVER, Nanos};
use crate::model::{
    Account, Entry, Group, Hints, Level, Mode, NEVER_RUNS, Order, Policy, Slice, Standing, Starvation,
    Status, Turn, Usage,
};

#[derive(Debug)]
pub(super) struct UnitState {
    pub status: Status,
    pub order: Order,
    pub meter: Meter,
    pub starvation: StarvationCheck,
    /// When it must be decided for again.
    pub due: Nanos,
    /// Whether it has just stopped being [`Standing::Preempting`]. Until then its launches told nobody.
    was_preempting: bool,
    /// What the last decision gave to publish, and when the unit was due then.
    published: Option<(Status, Order, Nanos)>,
}

/// What a unit's mode depends on, apart from its own order.
pub(super) struct Siblings {
    /// How many units of the process on the device are not suspended.
    pub contenders: usize,
    /// Whether the contexts are stopped, and stay so.
    pub stay_stopped: bool,
}

impl UnitEvents {
    pub(super) fn is_suspended(&self) -> bool {
        matches!(self.group, Group::Suspended { .. })
    }
}

impl UnitState {
    pub fn new(own: &UnitEvents, device: &Events) -> Self {
        let (order, meter, starvation) = Default::default();
        let status = Status::idle(own.id, device.device, own.hints, device.level);
        Self { status, order, meter, starvation, due: NEVER, was_preempting: false, published: None }
    }

    /// Takes in what is to count for all of the time since the last decision.
    pub fn observe(&mut self, own: &UnitEvents, device: &Events) {
        let status = &mut self.status;
        // A grace does not end a suspension, which the program itself has asked for.
        status.hints =
            if own.is_suspended() { Hints { paused: true, grace_until: 0, ..own.hints } } else { own.hints };
        (status.focused, status.has_siblings, status.waits_for) =
            (own.focused, device.has_siblings, own.waits_for);
        (status.level, status.yields) = (device.level, device.controls.slice == Slice::Short);
        status.running &= !(device.controls.stopped && own.mode.held);
    }

    /// Brings the status up to `now`. A unit that was stopped for longer than its lease comes back like an idle one.
    pub fn measure(&mut self, own: &UnitEvents, device: &Events, rivals: &Load, policy: Policy, now: Nanos) {
        let (status, busy) = (&mut self.status, own.mode.busy || own.has_work);
        status.progress_at = status.progress_at.max(own.progress_at);
        if busy != status.is_busy(now) {
            (status.progress_at, status.turn_since) = (status.progress_at.max(now), 0);
        }
        self.due = self.meter.advance(status, if busy { now + LEASE } else { 0 }, rivals, policy, now);
        let has_submitted = own.has_submitted || (std::mem::take(&mut self.was_preempting) && own.has_work);
        status.running = busy && (status.running || (has_submitted && !device.controls.stopped));
    }

    pub fn take_order(&mut self, order: Order, until: Nanos, now: Nanos) {
        (self.order, self.due) = (order, self.due.min(until));
        self.status.turn_since = match self.status.turn_since {
            _ if !order.turn => 0,
            0 => now,
            since => since,
        };
    }

    /// Whether its work is kept back. Only an exemption goes before the order.
    fn is_held(&self, device: &Events) -> bool {
        self.order.is_held() && !device.is_exempt
    }

    /// Whether the contexts must go on for its sake.
    pub fn needs_device(&self, device: &Events) -> bool {
        device.is_exempt || (self.status.busy_until != 0 && !self.is_held(device))
    }

    /// Whether it is held, and has work that only stopping the contexts keeps back.
    pub fn needs_stop(&self, own: &UnitEvents, device: &Events) -> bool {
        self.is_held(device)
            && own.group != (Group::Suspended { interrupts: false })
            && (self.status.running || (device.controls.stopped && !own.has_run_out))
    }

    /// The mode for its order, with the old epoch. Also notes whether the unit may run under it.
    pub fn follow(&mut self, own: &UnitEvents, device: &Events, siblings: &Siblings, now: Nanos) -> Mode {
        let (old, held, has_siblings) = (own.mode, self.is_held(device), device.units.len() > 1);
        let standing = match self.order.standing {
            // Beside a sibling, its work may need the contexts started again.
            Standing::Alone | Standing::Preempting if has_siblings => Standing::Leading,
            Standing::Alone if device.is_watched => Standing::Leading,
            standing => standing,
        };
        // The hardware cannot hold one unit of a process without the others, and a closed gate may hold them too.
        let level = match standing {
            Standing::Contested if own.is_suspended() => device.level.min(Level::Gate),
            Standing::Contested if siblings.contenders > 1 => Level::Block,
            _ => device.level,
        };
        let turn = match self.order {
            // A boosted unit must not lose the device in each gap between two steps.
            _ if self.status.usage.starvation.is_boosted => Turn::AmongEquals,
            Order { turn: false, .. } => Turn::None,
            Order { is_awaited: false, .. } => Turn::Sole,
            _ => Turn::AmongEquals,
        };

        let (status, stopped) = (&mut self.status, siblings.stay_stopped);
        let (busy, is_off_device) = (status.busy_until != 0, stopped || (old.held && own.has_run_out));
        status.running = busy && (!held || ((status.running || device.controls.stopped) && !is_off_device));
        if (old.held, old.standing, old.level) != (held, standing, level) {
            status.progress_at = status.progress_at.max(now);
        }
        self.was_preempting = old.standing == Standing::Preempting && standing != old.standing;
        let never_runs = own.is_suspended() || (own.hints.priority == NEVER_RUNS && !own.hints.has_grace());
        let exempt = device.is_exempt;
        Mode { standing, level, busy, held, turn, stopped, never_runs, exempt, off: false, epoch: old.epoch }
    }

    /// What to publish and to tell the queues, and whether another decision must follow. `old_order` is the one that
    /// has been carried out.
    pub fn conclude(
        &mut self,
        own: &UnitEvents,
        device: &Events,
        old_order: Order,
        mode: Mode,
        now: Nanos,
    ) -> (UnitDecision, bool) {
        let wakes_at = |due: Nanos| due.min(now + HEARTBEAT);
        // Others would keep waking a unit that they take to sleep through a change that it knows of, and fail to
        // wake one that they take to be about to wake.
        let is_news =
            self.published.replace((self.status, old_order, self.due)).is_none_or(|(status, order, due)| {
                order != old_order
                    || differs_beyond_accounts(&status, &self.status)
                    || wakes_at(due).abs_diff(wakes_at(self.due)) > MILLISECOND
            });
        let entry = Entry {
            status: self.status,
            order: old_order,
            wakes_at: wakes_at(self.due),
            agent_slot: device.agent_slot,
            account: Account::default(),
        };
        // The gates of a suspended unit are closed even while it is not busy, as when it waits for another.
        let gates_open = device.is_exempt || !(self.order.is_held() || own.is_suspended());
        (UnitDecision { entry, gates_open, mode }, is_news || self.order != old_order || self.was_preempting)
    }
}

/// Whether `new` differs from `old` by more than what the passing of time brings.
fn differs_beyond_accounts(old: &Status, new: &Status) -> bool {
    let Usage { ready_at, throttled, starvation, .. } = new.usage;
    let starvation = Starvation { repaid_at: old.usage.starvation.repaid_at, ..starvation };
    let usage = Usage { ready_at, throttled, starvation, ..old.usage };
    let Status { busy_until, progress_at, switches, .. } = *old;
    (busy_until == 0) != (new.busy_until == 0)
        || *old != Status { busy_until, progress_at, switches, usage, ..*new }
}
