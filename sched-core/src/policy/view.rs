//! What a policy may know.

use crate::model::time::{NEVER, Nanos};
use crate::model::{Authority, DeviceId, Hints, Policy, Status};

/// The hints that hold for a whole domain. Each comes from the oldest member that has named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DomainHints {
    pub policy: Policy,
    pub authority: Authority,
    pub timeslice: Option<Nanos>,
    /// How many of the earliest deadlines run at once.
    pub k: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnitView {
    pub device: DeviceId,
    pub hints: Hints,
    /// Whether it has work that could run, and that its cap allows.
    pub busy: bool,
    /// When its work is due; `NEVER` if it has no work or no deadline.
    pub due: Nanos,
    /// When its laxity runs out; `NEVER` if it has no work or no laxity.
    pub critical_at: Nanos,
    /// Its recent device time, which wears off.
    pub recent: Nanos,
    /// Since when it has been adding to `recent`; `NEVER` if it is not running.
    pub running_since: Nanos,
    /// Whether it is idle, so that `recent` falls by half of the time that passes.
    pub idle: bool,
    /// Whether it is the active process.
    pub focused: bool,
}

impl UnitView {
    pub fn of(status: &Status, now: Nanos) -> Self {
        let Status { device, hints, focused, usage, .. } = *status;
        let after_ready =
            |span| if span == 0 || usage.ready_at == 0 { NEVER } else { usage.ready_at.saturating_add(span) };
        Self {
            device,
            hints,
            busy: status.is_ready(now),
            due: after_ready(hints.deadline),
            critical_at: after_ready(hints.laxity),
            recent: status.recent_time(now),
            running_since: if status.running { usage.as_of } else { NEVER },
            idle: status.busy_until == 0,
            focused,
        }
    }

    /// Takes on the urgency of a unit that waits for this one.
    pub fn inherit(&mut self, waiter: &Self) {
        let ([lax, critical], lent) = (self.hints.ranks_by_laxity(), waiter.hints.ranks_by_laxity());
        self.hints.lax_priorities = Some([lax.max(lent[0]), critical.max(lent[1])]);
        self.hints.priority = self.hints.priority.max(waiter.hints.priority);
        self.hints.cpu_priority = self.hints.cpu_priority.max(waiter.hints.cpu_priority);
        self.due = self.due.min(waiter.due);
        self.critical_at = self.critical_at.min(waiter.critical_at);
        self.recent = self.recent.min(waiter.recent);
        self.focused |= waiter.focused;
    }
}
