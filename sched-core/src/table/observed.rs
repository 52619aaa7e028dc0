//! A unit as people see it.

use crate::model::time::Nanos;
use crate::model::{
    Entry, Gains, Giving, Hold, JobId, Latency, Level3, Memory, Outsiders, Policy, Role, Slice, State, Swap,
    Work,
};

/// Why a unit is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The process with this pid has the device.
    Process(u32),
    Cap,
    Pause,
    /// It has the priority that never runs.
    Priority,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// Names the unit for as long as it lives.
    pub id: u64,
    pub(super) slot: usize,
    /// In the observer's PID namespace; 0 for a process that has no pid there.
    pub pid: u32,
    pub job: JobId,
    /// As the process has said.
    pub user: u32,
    pub device: u64,
    /// See [`crate::model::Account::group`].
    pub group: u8,
    pub priority: i32,
    pub share: u8,
    pub cap: u8,
    /// Zero if it has none.
    pub deadline: Nanos,
    pub latency: Latency,
    /// What it last said of its slack.
    pub giving: Giving,
    pub gains: Gains,
    pub focused: bool,
    /// What is left of its grace; zero if it has none.
    pub grace: Nanos,
    /// Whether it has been paused, which a grace overrides.
    pub paused: bool,
    pub level: u8,
    /// See [`crate::model::Account::level_3`].
    pub level_3: Option<Level3>,
    /// On a short slice it is `Yielding` only while another unit runs.
    pub state: State,
    pub held_by: Option<Cause>,
    pub busy: bool,
    /// Whether it has had work in the last second.
    pub is_active: bool,
    /// The percentage of the time for which it has been busy of late.
    pub duty: u32,
    pub work: Work,
    pub role: Role,
    /// What the unit has noticed of them.
    pub outsiders: Outsiders,
    pub held: bool,
    /// Whether it let its lease run out while it was busy, as a process does that is stopped.
    pub lapsed: bool,
    /// Whether one of its queues waits for another unit.
    pub waits: bool,
    /// The slice that it was ordered to have.
    pub slice: Slice,
    pub commands: u64,
    pub holds: u64,
    /// The moment up to which the three times count: within 70 ms of now for a busy unit.
    pub as_of: Nanos,
    /// How long it was held, how long it was busy and not held, and how much of the latter is inferred to be its own.
    pub held_time: Nanos,
    pub ran: Nanos,
    pub device_time: Nanos,
    /// See [`crate::model::Account::is_dormant`]. Its level is not known yet.
    pub is_dormant: bool,
    /// Only a main unit has an account.
    pub memory: Memory,
    pub swap: Swap,
}

/// An entry with its slot and its owner's pid.
pub(super) type Live = (usize, Entry, u32);

impl Observed {
    /// Whether it asks `giver` for room at the moment `now`.
    pub fn demands_of(&self, giver: &Self, now: Nanos) -> bool {
        self.swap.live_wish(now).and_then(|wish| wish.demand).is_some_and(|demand| demand.slot == giver.slot)
    }

    /// What it holds that cannot be swapped.
    pub fn unmovable(&self) -> u64 {
        self.memory.held.saturating_sub(self.swap.stock.movable)
    }

    pub(super) fn of(
        &(slot, entry @ Entry { status, order, account, .. }, pid): &Live,
        all: &[Live],
        policy: Policy,
        now: Nanos,
    ) -> Self {
        let (busy, hints, usage) = (status.is_busy(now), status.hints, status.usage);
        let is_beside = |other: &Entry| other.status.device == status.device;
        let runs = |other: &Entry| other.status.is_busy(now) && other.status.running;
        let is_rival = |(_, other, _): &&Live| {
            other.status.id != status.id
                && !other.account.is_dormant
                && (is_beside(other) || policy.spans_devices())
        };
        let precedence = |(_, other, _): &&Live| other.status.precedence(other.order, status.device, now);
        let foremost = || all.iter().filter(is_rival).max_by_key(precedence);
        let by_rival = || foremost().map(|(_, _, pid)| Cause::Process(*pid));
        let (state, held_by) = match (entry.state(now), entry.hold(now)) {
            (state, Some(Hold::Pause)) => (state, Some(Cause::Pause)),
            (state, Some(Hold::Priority)) => (state, Some(Cause::Priority)),
            (state, Some(Hold::Cap)) => (state, Some(Cause::Cap)),
            (state, Some(Hold::Rival)) => (state, by_rival()),
            (State::Yielding, None)
                if foremost().is_some_and(|(_, other, _)| runs(other) && is_beside(other)) =>
            {
                (State::Yielding, by_rival())
            }
            (State::Yielding, None) => (State::Running, None),
            (state, None) => (state, None),
        };
        Self {
            id: status.id,
            slot,
            pid,
            job: hints.job,
            user: hints.user,
            device: status.device.0,
            group: account.group,
            priority: hints.priority,
            share: hints.share,
            cap: hints.cap,
            deadline: hints.deadline,
            latency: hints.latency,
            giving: status.slack.giving,
            gains: usage.gains,
            focused: status.focused,
            grace: hints.grace_until.saturating_sub(now),
            paused: hints.paused,
            level: status.level as u8,
            level_3: account.level_3,
            state,
            held_by,
            busy,
            is_active: status.is_active(),
            duty: status.habit.duty,
            work: status.habit.work,
            role: order.role,
            outsiders: status.switches.outsiders,
            held: order.is_held(),
            lapsed: status.has_lapsed(now),
            waits: status.waits_for != 0,
            slice: order.slice,
            commands: account.commands,
            holds: account.holds,
            as_of: usage.as_of,
            held_time: account.held_time,
            ran: usage.ran,
            device_time: usage.device_time,
            is_dormant: account.is_dormant,
            memory: Memory::default(),
            swap: Swap::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Account, DeviceId, Order, Status};

    /// A busy unit, whose id is its pid too.
    fn unit(pid: u32, device: u64, running: bool, order: Order) -> Live {
        let (id, device) = (pid.into(), DeviceId(device));
        let status = Status { id, device, running, busy_until: 2, ..Status::default() };
        (0, Entry { status, order, wakes_at: 0, agent_slot: 0, account: Account::default() }, pid)
    }

    #[test]
    fn a_unit_is_held_for_a_rival_even_while_none_runs() {
        let (free, held) = (Order::default(), Order { hold: Some(Hold::Rival), ..Order::default() });
        let (waiting, elsewhere) = (unit(3, 0, false, held), unit(4, 1, true, free));
        let mut idle = unit(2, 0, false, free);
        (idle.1.status.busy_until, idle.1.status.progress_at) = (0, 1);
        for (case, policy, rival, wanted) in [
            ("it runs", "share", unit(2, 0, true, free), 2),
            ("it is about to", "share", unit(2, 0, false, free), 2),
            ("it has claimed the turn", "share", unit(2, 0, false, Order { turn: true, ..held }), 2),
            ("it has just gone idle", "share", idle, 2),
            ("the policy spans devices", "HHPF", idle, 4),
        ] {
            let all = [unit(1, 0, false, held), rival, waiting, elsewhere];
            let observed = Observed::of(&all[0], &all, Policy::named(policy).unwrap(), 1);
            assert_eq!(observed.held_by, Some(Cause::Process(wanted)), "{case}");
        }
    }
}
