//! Relief: a unit that finishes nothing may be waiting for one that is held, so those get a turn.

use super::Party;
use crate::backend::Slice;
use crate::clock::{MILLISECOND, NEVER, Nanos, SECOND};

const FIRST_TURN: Nanos = 10 * MILLISECOND;
const LONGEST_TURN: Nanos = 100 * MILLISECOND;

/// At each full second of a stall, lets every unit run as if unscheduled. Returns when that next changes.
pub(super) fn grant(parties: &mut [Party], now: Nanos) -> Nanos {
    let leader_is_busy = parties.iter().any(Party::is_leading);
    let is_kept_back =
        |party: &Party| party.order.held || (party.ready && leader_is_busy && party.rank().is_some());
    // One in its grace cuts in by itself once it starves, and a stall behind the kernel that it has left is its doing.
    let has_grace = |party: &Party| party.status.hints.has_grace();
    let overruns = |party: &Party| has_grace(party) && party.order.held && party.status.exposed;
    if !parties.iter().any(is_kept_back) || parties.iter().any(overruns) {
        return NEVER;
    }
    let running = parties.iter().filter(|party| party.ready && !is_kept_back(party));
    // One that is only just being released has had no chance to finish anything.
    let progress_at = |party: &Party| if party.status.exposed { party.status.progress_at } else { now };
    let Some(stalled_since) = running.map(progress_at).max() else { return NEVER };

    let seconds = now.saturating_sub(stalled_since) / SECOND;
    let starts = stalled_since + seconds * SECOND;
    let ends = starts + if seconds == 0 { 0 } else { (FIRST_TURN << (seconds - 1).min(4)).min(LONGEST_TURN) };
    if seconds == 0 || now >= ends {
        return starts + SECOND;
    }
    for party in parties.iter_mut().filter(|party| party.ready && !has_grace(party)) {
        party.order.held = false;
        party.order.slice = Slice::Stock;
    }
    ends
}
