//! A unit's own accounts of its device time, from which shares, caps and feedback follow.
//!
//! A unit *runs* while it is busy and the device may have its work, so a kernel that outlasts a hold counts. Where
//! several run at once, *device time* is inferred: those that yield get what the others leave, and the others split
//! their overlap evenly.

use super::kin::Kin;
use super::load::{Load, Total};
use crate::model::time::{DAY, MILLISECOND, NEVER, Nanos};
use crate::model::{Level, Policy, Status, Tier, Usage, Work};
use crate::plan::{self, Candidate, Party};
use crate::policy::Verdict;

/// Caps are granted, and recent time wears off, at multiples of this, and so at the same moments everywhere.
const TICK: Nanos = 100 * MILLISECOND;
/// A unit with brief steps gets its cap in so many portions of a tick, so that no step waits for long.
const PORTIONS: u64 = 20;
/// Below level 3 a hold breaks into a step, and the time that its gates take to open is charged. So a middling one goes on
/// only once it has saved up this much.
const LEAST_GATED: Nanos = 4 * MILLISECOND;
/// How far behind its busy equals a unit may be when it wakes. More would let a newcomer monopolize.
const CREDIT: Nanos = 40 * MILLISECOND;
/// How far ahead of its equals a unit may be when one of them comes or goes.
pub(super) const MOST_AHEAD: Nanos = 200 * MILLISECOND;
/// A unit on a short slice may be getting nothing, so it checks its cap no more often. What it overdraws is repaid.
const CHECK_IN_GAPS: Nanos = 5 * MILLISECOND;
const MOST_RECENT: Nanos = 150 * MILLISECOND;
/// The recent time that a device's busy units lose together at each tick. So one that is kept waiting rises to the top
/// again under `MLFQ`, and one that gets its part of the device stays at the bottom however many there are.
const DECAY: Nanos = 20 * MILLISECOND;

/// What a unit has had of some span of time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spent {
    pub ran: Nanos,
    /// Its device time, rather too little than too much.
    pub used: Nanos,
    /// How long it has run with no rival on the device, but for those on a short slice.
    pub alone: Nanos,
}

impl Spent {
    pub fn and(self, other: Self) -> Self {
        Self { ran: self.ran + other.ran, used: self.used + other.used, alone: self.alone + other.alone }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            ran: self.ran.max(other.ran),
            used: self.used.max(other.used),
            alone: self.alone.max(other.alone),
        }
    }

    /// As much of it as `part` is of `whole`.
    pub fn part(self, part: Nanos, whole: Nanos) -> Self {
        let scale = |time| scaled(time, part, whole);
        Self { ran: scale(self.ran), used: scale(self.used), alone: scale(self.alone) }
    }
}

fn scaled(time: Nanos, part: Nanos, whole: Nanos) -> Nanos {
    (time as f64 * part.min(whole) as f64 / whole.max(1) as f64) as Nanos
}

#[derive(Debug, Default)]
pub(super) struct Meter {
    rivals_ran: Total,
    /// As in [`Kin`], when it last looked.
    kin_had: [Total; 3],
    capped_had: Total,
    /// The cap by which its debt was last reckoned; zero for none.
    cap: Nanos,
    /// Device time since `ready_at`.
    served: Nanos,
    /// The verdict under which it last competed, whether that was by user, and the sum of the ids of its equals then.
    verdict: Option<(Verdict, bool)>,
    equals: u64,
    /// Whether it was ready before the last call of `advance`.
    was_ready: bool,
}

impl Meter {
    /// Brings `status.usage` up to `now`, for a unit that has been as `status` says, and gives it its new
    /// `busy_until`. Returns what it has had, and when to do this again at the latest.
    pub fn advance(
        &mut self,
        status: &mut Status,
        busy_until: Nanos,
        rivals: &Load,
        kin: &Kin,
        policy: Policy,
        now: Nanos,
    ) -> (Spent, Nanos) {
        let (before, busy) = (*status, busy_until > now);
        (status.busy_until, self.was_ready) = (busy_until, before.is_ready(now));
        // A unit that never runs takes no part in scheduling, and is new to its equals afterwards.
        self.verdict = self.verdict.filter(|_| !(busy && before.hints.never_runs()));
        let multiples = |length: Nanos| (now / length).saturating_sub(before.usage.as_of / length);
        let ((used, spent @ Spent { ran, .. }), ticks) =
            (self.device_time(&before, rivals, kin, now), multiples(TICK));
        // With turns on several devices, a turn is charged in full whatever the leaders leave of it, so that the devices
        // stay in step. Otherwise the charge is the device time, but at least an eighth of the turn. Beneath a leader
        // that never rests the device time is zero, and the turn must still pass on.
        let charge = if before.yields && rivals.has_turns_elsewhere { ran } else { used.max(ran / 8) };
        let decay = ticks.saturating_mul(DECAY / (rivals.busy + 1));

        let usage = &mut status.usage;
        let weight = policy.weight(&before.hints);
        for (tier, time) in usage.virtual_time.iter_mut().enumerate() {
            let theirs = self.kin_had[tier].grow_to(kin.device_time[tier]) as f64
                / weight.max(kin.active_weight[tier]);
            *time =
                (*time + theirs).max(kin.virtual_time[tier]) + charge as f64 / weight.max(kin.weight[tier]);
        }
        usage.recent = (before.recent_time(now) + used).min(MOST_RECENT).saturating_sub(decay);
        (usage.as_of, usage.ran, usage.device_time) = (now, usage.ran + ran, usage.device_time + used);
        let cap = policy.cap(&before.hints);
        let period = if before.habit.work.is_brief() { TICK / PORTIONS } else { TICK };
        let is_gated =
            usage.throttled && before.level < Level::Interrupt && before.habit.work == Work::Middling;
        let least = if is_gated { LEAST_GATED.min(TICK / 200 * Nanos::from(cap.unwrap_or(0))) } else { 0 };
        self.charge_cap(usage, cap, used, kin, before.usage.as_of / period * period);
        let uncharged = kin.uncharged / (rivals.running + u64::from(before.running)).max(1);
        let allowance_left = allowance(usage, cap, uncharged, period).filter(|left| *left >= least);
        usage.throttled = cap.is_some() && allowance_left.is_none();

        let budget = policy.budget(&before.hints);
        self.served += used;
        if !busy && status.waits_for == 0 {
            (usage.ready_at, self.served) = (0, 0);
        } else if usage.ready_at == 0 || budget.is_some_and(|budget| self.served >= budget) {
            (usage.ready_at, self.served) = (now, 0);
        }
        let budget_left = budget.map(|budget| (budget - self.served).max(MILLISECOND));

        let period = if usage.throttled { period } else { TICK };
        let tick_at = if busy && cap.is_some() { (now / period + 1) * period } else { NEVER };
        let soonest = if before.yields { CHECK_IN_GAPS } else { 0 };
        let left = allowance_left.into_iter().chain(budget_left).filter(|_| busy && before.running);
        (spent, left.map(|left| now + left.max(soonest)).fold(tick_at, Nanos::min))
    }

    /// The device time that the unit has had since its usage was last brought up to date, and the same for its steps.
    fn device_time(&mut self, unit: &Status, rivals: &Load, kin: &Kin, now: Nanos) -> (Nanos, Spent) {
        let (known, ran) = (self.rivals_ran.try_grow_to(rivals.unyielding), unit.unmeasured(now));
        let (overlap, count) = (known.unwrap_or(0), rivals.running.max(1));
        let used = if unit.yields {
            ran.saturating_sub(overlap)
        } else {
            // Mates start and stop together, so those that run now may not be those that have run beside it.
            let least = if kin.active > 0 { 1 } else { count };
            let count =
                (overlap as f64 / ran.max(1) as f64).clamp(least as f64, count.max(kin.active) as f64);
            ran - ((overlap as f64).min(ran as f64 * count) / (count + 1.0)) as Nanos
        };

        let overlap = known.unwrap_or(ran * rivals.running);
        let (alone, shared) = (ran.saturating_sub(overlap), scaled(ran, ran, ran.saturating_add(overlap)));
        (used, Spent { ran, alone, used: if unit.yields { alone } else { shared } })
    }

    /// Adds what has been `used` to the job's debt, which the cap has paid off up to `granted_to`.
    fn charge_cap(&mut self, usage: &mut Usage, cap: Option<u8>, used: Nanos, kin: &Kin, granted_to: Nanos) {
        let old = std::mem::replace(&mut self.cap, cap.unwrap_or(0).into());
        let theirs = Some(self.capped_had.grow_to(kin.capped_time)).filter(|_| old == self.cap).unwrap_or(0);
        let owed =
            (usage.cap_repaid_at.saturating_sub(granted_to) * old).saturating_add(theirs.saturating_mul(100));
        usage.cap_repaid_at = match self.cap {
            0 => 0,
            cap => (granted_to + (owed / cap).min(DAY)).max(kin.cap_repaid_at) + used * 100 / cap,
        };
    }

    pub fn has_just_woken(&self) -> bool {
        !self.was_ready
    }

    /// The virtual times of a ready unit, each brought close to those of its rivals on that tier if its party has just
    /// woken or its `equals` have changed. They are only ever raised, so that two units that do this at once cannot change
    /// places.
    pub fn align<'a>(
        &mut self,
        own: &Candidate,
        equals: impl Iterator<Item = &'a Candidate<'a>> + Clone,
        by_user: bool,
        now: Nanos,
    ) -> [f64; 3] {
        let is_new = self.verdict.replace((own.verdict, by_user)) != Some((own.verdict, by_user));
        let ids = equals.clone().fold(0, |ids, other| other.status.id.wrapping_add(ids));
        let have_changed = std::mem::replace(&mut self.equals, ids) != ids || is_new;
        if self.was_ready && !have_changed {
            return own.status.usage.virtual_time;
        }
        Tier::ALL.map(|tier| {
            let was_ready = self.was_ready
                || equals.clone().any(|other| other.ready && other.parties.agree(own.parties, tier));
            let rivals = plan::rivals(own, equals.clone(), tier, now);
            let time = |party: &Party| party.virtual_time;
            // How far they have got: the least served of those that are ready, else the most served of all.
            let least_ready = rivals.iter().filter(|party| party.is_ready).map(time).reduce(f64::min);
            let reached = least_ready
                .or_else(|| rivals.iter().map(time).reduce(f64::max))
                .filter(|_| is_new || !was_ready);
            let front = rivals
                .iter()
                .filter(|_| have_changed)
                .map(|party| time(party) - MOST_AHEAD as f64 / party.weight);
            let kin = equals.clone().filter(|other| other.ready && other.parties.agree(own.parties, tier));
            let weight = kin.map(|other| other.weight).fold(own.weight, f64::max);
            let floor = front.chain(reached).fold(0.0, f64::max) - CREDIT as f64 / weight;
            own.status.usage.virtual_time[tier as usize].max(floor)
        })
    }
}

/// The device time that the cap, if there is one, still allows. It is granted at each `period`, and a job can save up one
/// tick's worth.
fn allowance(usage: &Usage, cap: Option<u8>, uncharged: Nanos, period: Nanos) -> Option<Nanos> {
    let of = |span: Nanos| span * Nanos::from(cap.unwrap_or(0)) / 100;
    let spent = of(usage.cap_repaid_at.saturating_sub(usage.as_of / period * period)) + uncharged;
    // What is too little to be worth waking for is left.
    of(TICK).checked_sub(spent).filter(|left| *left > of(period) / 64)
}
