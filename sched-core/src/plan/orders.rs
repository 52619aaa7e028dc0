//! The steps of a plan, and the first of them: holds and slices by rank.

use super::candidate::{Candidate, best_rank};
use super::verdicts::judge;
use super::{relief, turns};
use crate::model::time::{NEVER, Nanos};
use crate::model::{Hold, Level, Order, Slice, Standing, Status};
use crate::policy::{DomainHints, Verdict};

/// So many ready units each wake by their own timer when the orders may change, which is quickest. Of more, only those
/// that run do, and wake the others. Otherwise the cost of each turn would grow with the square of their number.
const MOST_TIMED: usize = 32;
/// So many of those that are held keep their timers then too, in case all that run are stopped or killed.
const BACKUPS: usize = 8;

#[derive(Debug)]
pub struct Plan {
    pub domain_hints: DomainHints,
    /// One for each unit, in the snapshot's order.
    pub orders: Vec<Order>,
    /// For each unit, when it is to decide again if no unit does anything.
    pub until: Vec<Nanos>,
}

pub fn plan(units: &[Status], now: Nanos) -> Plan {
    let domain_hints = DomainHints::agreed(units.iter().map(|unit| &unit.hints));
    // The order of a unit that takes no part: one that has lapsed, or never runs.
    let aside = |unit: &Status| {
        let why = if unit.hints.paused { Hold::Pause } else { Hold::Priority };
        let hold = (unit.hints.never_runs() && unit.is_busy(now)).then_some(why);
        Order { standing: Standing::Contested, hold, ..Order::default() }
    };
    let mut plan =
        Plan { domain_hints, orders: units.iter().map(aside).collect(), until: vec![NEVER; units.len()] };

    let (mut candidates, round) = judge(units, &domain_hints, now);
    let rounds = turns::Rounds::new(&candidates, domain_hints.timeslice, round);
    let spans_devices =
        domain_hints.policy.spans_devices() && candidates.chunk_by(Candidate::is_beside).count() > 1;
    for device in candidates.chunk_by_mut(Candidate::is_beside) {
        boost(device, now);
        hold_and_slice(device, spans_devices);
        turns::grant(device, &rounds, now);
    }
    for scope in candidates.chunk_by_mut(|a, b| domain_hints.policy.spans_devices() || a.is_beside(b)) {
        let first_lapse = scope.iter().filter(|unit| unit.ready).map(|unit| unit.status.busy_until).min();
        let until = relief::grant(scope, now).min(first_lapse.unwrap_or(NEVER));
        let are_many = scope.iter().filter(|unit| unit.ready).count() > MOST_TIMED;
        let mut backups = 0..if are_many { BACKUPS } else { MOST_TIMED };
        for unit in scope.iter() {
            let is_throttled = unit.status.is_busy(now) && !unit.ready;
            plan.orders[unit.index] =
                Order { hold: is_throttled.then_some(Hold::Cap).or(unit.order.hold), ..unit.order };
            let is_timed =
                unit.ready && (!unit.order.is_held() || unit.order.turn || backups.next().is_some());
            plan.until[unit.index] = if is_timed { unit.until.min(until) } else { NEVER };
        }
    }
    plan
}

/// Changes the verdicts on one device, so that the boosted units lead.
fn boost(candidates: &mut [Candidate], now: Nanos) {
    if !candidates.iter().any(|unit| unit.status.usage.starvation.is_starved) {
        return;
    }
    let has_boost = candidates.iter().any(|unit| unit.status.is_boosted(now));
    for unit in candidates {
        unit.order.standing = Standing::Contested;
        if unit.status.is_boosted(now) {
            unit.verdict = Verdict::Lead;
        } else if has_boost && unit.lower_rank().is_none() {
            unit.verdict = Verdict::Hold;
        }
    }
}

/// The orders for one device, but for turns.
fn hold_and_slice(candidates: &mut [Candidate], spans_devices: bool) {
    let leaders = || candidates.iter().filter(|unit| unit.lower_rank().is_none());
    let leader_is_ready = candidates.iter().any(Candidate::is_leading);
    let leader_bursts = candidates.iter().any(|unit| unit.is_leading() && unit.status.bursts);
    // A short slice yields only to a context that takes turns with it in the same hardware.
    let hardware_preempts =
        leaders().count() > 0 && leaders().all(|unit| unit.status.level == Level::Interrupt);
    // The units of one process share its context, and so cannot yield to each other that way.
    let yields_by_slice = |unit: &Candidate| {
        hardware_preempts
            && unit.lower_rank().is_some()
            && unit.is_sliced()
            && !leaders().any(|leader| leader.is_sibling_of(unit))
    };
    // Leaders that run side by side must not wait a long slice for each other.
    let mut side_by_side = leaders().filter(|unit| matches!(unit.verdict, Verdict::Run | Verdict::Lead));
    let is_one_process =
        side_by_side.next().is_none_or(|first| side_by_side.all(|unit| unit.is_sibling_of(first)));
    let shorts: Vec<_> = candidates.iter().map(yields_by_slice).collect();
    let (leaders_go_long, best_rank) = (is_one_process && shorts.contains(&true), best_rank(candidates));
    let all_yield_by_slice =
        candidates.iter().zip(&shorts).all(|(unit, short)| *short || unit.lower_rank().is_none());

    for (unit, short) in candidates.iter_mut().zip(shorts) {
        let gives_way = match unit.verdict {
            Verdict::Yield { rank } => Some(rank) < best_rank || (leader_is_ready && !short) || leader_bursts,
            verdict => verdict == Verdict::Hold,
        };
        if unit.ready && gives_way {
            unit.hold();
        }
        if short {
            unit.order.slice = Slice::Short;
        } else if leaders_go_long && unit.lower_rank().is_none() && unit.is_sliced() {
            unit.order.slice = Slice::Long;
            if unit.order.standing == Standing::Leading && all_yield_by_slice && !spans_devices {
                unit.order.standing = Standing::Preempting;
            }
        }
    }
}
