//! Entries and plans, for the tests that stand in for a domain's processes.

use sched_core::clock::{NEVER, Nanos};
use sched_core::model::time::LEASE;
use sched_core::model::{Account, DeviceId, Entry, Hints, Level, Order, Status};
use sched_core::plan::{self, Plan};

/// An idle unit that has seen no rival yet.
pub fn idle(id: u64, priority: i32, level: Level) -> Entry {
    let status = Status::idle(id, DeviceId(1), Hints { priority, lineage: id, ..Hints::default() }, level);
    Entry { status, order: Order::default(), wakes_at: NEVER, agent_slot: 0, account: Account::default() }
}

/// The same unit once it has become busy.
pub fn busy(mut entry: Entry, now: Nanos) -> Entry {
    (entry.status.busy_until, entry.status.progress_at) = (now + LEASE, now);
    entry.wakes_at = now + LEASE / 3;
    entry
}

pub fn plan_for(entries: &[Entry], now: Nanos) -> Plan {
    plan::plan(&entries.iter().map(|entry| entry.status).collect::<Vec<_>>(), now)
}

/// The entries whose processes must be woken to follow `plan`.
pub fn behind(entries: &[Entry], plan: &Plan, now: Nanos) -> impl Iterator<Item = usize> {
    (0..entries.len())
        .filter(move |index| entries[*index].is_behind(plan.orders[*index], plan.until[*index], now))
}
