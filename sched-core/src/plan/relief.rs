//! Relief: a unit that finishes nothing may be waiting for one that is held, so those get a turn.

use super::candidate::Candidate;
use crate::model::Slice;
use crate::model::time::{MILLISECOND, NEVER, Nanos, SECOND};

const FIRST_TURN: Nanos = 10 * MILLISECOND;
const LONGEST_TURN: Nanos = 100 * MILLISECOND;

/// At each full second in which the running units finish nothing, lets every unit run as if unscheduled. Returns when that next changes.
pub(super) fn grant(candidates: &mut [Candidate], now: Nanos) -> Nanos {
    let leader_is_busy = candidates.iter().any(Candidate::is_leading);
    let is_kept_back = |unit: &Candidate| {
        unit.order.is_held() || (unit.ready && leader_is_busy && unit.lower_rank().is_some())
    };
    // A unit in its grace needs no relief, since it is boosted if it starves. While a kernel of its runs on into a
    // hold, that kernel explains the stall.
    let has_grace = |unit: &Candidate| unit.status.hints.has_grace();
    let overruns = |unit: &Candidate| has_grace(unit) && unit.order.is_held() && unit.status.running;
    if !candidates.iter().any(is_kept_back) || candidates.iter().any(overruns) {
        return NEVER;
    }
    let running = candidates.iter().filter(|unit| unit.ready && !is_kept_back(unit));
    // One that is only just being released has had no chance to finish anything.
    let progress_at = |unit: &Candidate| if unit.status.running { unit.status.progress_at } else { now };
    let Some(stalled_since) = running.map(progress_at).max() else { return NEVER };

    let seconds = now.saturating_sub(stalled_since) / SECOND;
    let starts = stalled_since + seconds * SECOND;
    let ends = starts + if seconds == 0 { 0 } else { (FIRST_TURN << (seconds - 1).min(4)).min(LONGEST_TURN) };
    if seconds == 0 || now >= ends {
        return starts + SECOND;
    }
    for unit in candidates.iter_mut().filter(|unit| unit.ready && !has_grace(unit)) {
        unit.order.hold = None;
        unit.order.slice = Slice::Stock;
    }
    ends
}
