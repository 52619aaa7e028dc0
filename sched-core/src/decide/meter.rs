//! A unit's own accounts of its device time, from which shares, caps and feedback follow.
//!
//! A unit *runs* while it is busy and the device may have its work, so a kernel that outlasts a hold counts. Where
//! several run at once, *device time* is inferred: those that yield get what the others leave, and the others split
//! their overlap evenly.

use super::load::{Load, Total};
use crate::model::time::{MILLISECOND, NEVER, Nanos};
use crate::model::{Policy, Status};
use crate::plan::Candidate;
use crate::policy::Verdict;

/// Caps are granted, and recent time wears off, at multiples of this, and so at the same moments everywhere.
const TICK: Nanos = 100 * MILLISECOND;
/// How far behind its busy equals a unit may be when it wakes. More would let a newcomer monopolize.
const CREDIT: Nanos = 40 * MILLISECOND;
/// How far ahead of its equals a unit may be when one of them comes or goes.
const MOST_AHEAD: Nanos = 200 * MILLISECOND;
/// A unit on a short slice may be getting nothing, so it checks its cap no more often. What it overdraws is repaid.
const CHECK_IN_GAPS: Nanos = 5 * MILLISECOND;
const MOST_RECENT: Nanos = 150 * MILLISECOND;
/// The recent time that a device's busy units lose together at each tick. So one that is kept waiting rises to the top
/// again under `MLFQ`, and one that gets its part of the device stays at the bottom however many there are.
const DECAY: Nanos = 20 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct Meter {
    rivals_ran: Total,
    /// Device time that no tick has granted yet.
    spent: Nanos,
    /// Device time since `ready_at`.
    served: Nanos,
    /// The verdict under which it last competed, and the sum of the ids of its equals then.
    verdict: Option<Verdict>,
    equals: u64,
    /// Whether it was ready before the last call of `advance`.
    was_ready: bool,
}

impl Meter {
    /// Brings `status.usage` up to `now`, for a unit that has been as `status` says, and gives it its new
    /// `busy_until`. Returns when to do this again at the latest.
    pub fn advance(
        &mut self,
        status: &mut Status,
        busy_until: Nanos,
        rivals: &Load,
        policy: Policy,
        now: Nanos,
    ) -> Nanos {
        let (before, busy) = (*status, busy_until > now);
        (status.busy_until, self.was_ready) = (busy_until, before.is_ready(now));
        // A unit that never runs takes no part in scheduling, and is new to its equals afterwards.
        self.verdict = self.verdict.filter(|_| !(busy && before.hints.never_runs()));
        let (ran, ticks) = (before.unmeasured(now), (now / TICK).saturating_sub(before.usage.as_of / TICK));
        let used = self.device_time(&before, rivals, now);
        // With turns on several devices, a turn is charged in full whatever the leaders leave of it, so that the devices
        // stay in step. Otherwise the charge is the device time, but at least an eighth of the turn. Beneath a leader
        // that never rests the device time is zero, and the turn must still pass on.
        let charge = if before.yields && rivals.has_turns_elsewhere { ran } else { used.max(ran / 8) };
        let decay = ticks.saturating_mul(DECAY / (rivals.busy + 1));

        let usage = &mut status.usage;
        usage.virtual_time += charge as f64 / policy.weight(&before.hints);
        usage.recent = (before.recent_time(now) + used).min(MOST_RECENT).saturating_sub(decay);
        (usage.as_of, usage.ran, usage.device_time) = (now, usage.ran + ran, usage.device_time + used);
        let cap = policy.cap(&before.hints);
        let allowance_left = self.charge_cap(cap, used, ticks);
        usage.throttled = cap.is_some() && allowance_left.is_none();

        let budget = policy.budget(&before.hints);
        self.served += used;
        if !busy && status.waits_for == 0 {
            (usage.ready_at, self.served) = (0, 0);
        } else if usage.ready_at == 0 || budget.is_some_and(|budget| self.served >= budget) {
            (usage.ready_at, self.served) = (now, 0);
        }
        let budget_left = budget.map(|budget| (budget - self.served).max(MILLISECOND));

        let tick_at = if busy && cap.is_some() { (now / TICK + 1) * TICK } else { NEVER };
        let soonest = if before.yields { CHECK_IN_GAPS } else { 0 };
        let left = allowance_left.into_iter().chain(budget_left).filter(|_| busy && before.running);
        left.map(|left| now + left.max(soonest)).fold(tick_at, Nanos::min)
    }

    /// The device time that the unit has had since its usage was last brought up to date.
    fn device_time(&mut self, unit: &Status, rivals: &Load, now: Nanos) -> Nanos {
        let (overlap, ran) = (self.rivals_ran.grow_to(rivals.unyielding), unit.unmeasured(now));
        if unit.yields {
            return ran.saturating_sub(overlap);
        }
        let count = rivals.running.max(1);
        ran - overlap.min(ran * count) / (count + 1)
    }

    /// Returns the device time that the cap, if there is one, still allows before the next tick.
    fn charge_cap(&mut self, cap: Option<u8>, used: Nanos, ticks: u64) -> Option<Nanos> {
        let allowance = cap.map(|cap| TICK / 100 * Nanos::from(cap));
        self.spent =
            allowance.map_or(0, |each| (self.spent + used).saturating_sub(ticks.saturating_mul(each)));
        // What is too little to be worth waking for is left.
        allowance.and_then(|each| each.checked_sub(self.spent).filter(|left| *left > each / 64))
    }

    /// The virtual time of a ready unit, brought close to that of its `equals` if it has just woken or they have changed.
    /// It is only ever raised, so that two units that do this at once cannot change places.
    pub fn align<'a>(
        &mut self,
        own: &Candidate,
        equals: impl Iterator<Item = &'a Candidate<'a>> + Clone,
        now: Nanos,
    ) -> f64 {
        let was_ready = self.was_ready;
        let is_new = self.verdict.replace(own.verdict) != Some(own.verdict);
        let ids = equals.clone().fold(0, |ids, other| other.status.id.wrapping_add(ids));
        let have_changed = std::mem::replace(&mut self.equals, ids) != ids || is_new;
        if was_ready && !have_changed {
            return own.status.usage.virtual_time;
        }
        let time = |unit: &Candidate| unit.status.virtual_time(unit.weight, now);
        // How far they have got: the least served of those that are ready, else the most served of all.
        let least_ready = equals.clone().filter(|other| other.ready).map(time).reduce(f64::min);
        let reached = least_ready
            .or_else(|| equals.clone().map(time).reduce(f64::max))
            .filter(|_| is_new || !was_ready);
        let front =
            equals.filter(|_| have_changed).map(|other| time(other) - MOST_AHEAD as f64 / other.weight);
        let floor = front.chain(reached).fold(0.0, f64::max) - CREDIT as f64 / own.weight;
        own.status.usage.virtual_time.max(floor)
    }
}
