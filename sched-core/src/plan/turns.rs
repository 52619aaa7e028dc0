//! Turns: among the units that share, and among equals that yield, since two runnable contexts on
//! short slices starve each other.
//!
//! There is no shared word to fight over. A unit claims the turn in its own slot, the latest claim
//! counts, and the claimant starts once the others say that their work is off the device.

use super::rotation::{self, Choice, Rhythm};
use super::{Party, best_rank};
use crate::backend::{Level, Slice};
use crate::clock::{MILLISECOND, NEVER, Nanos};
use crate::policy::Verdict;

/// The mean turn, unless the user sets it. A handover idles the device for 1 ms at level 3, and for a fifth of that below.
const TURN_AT_LEVEL_3: Nanos = 50 * MILLISECOND;
const TURN_BELOW_LEVEL_3: Nanos = 40 * MILLISECOND;
/// The same on short slices. Where devices keep in step, nothing makes up for what a leader takes of a turn.
/// So this is no round number, or the same unit would lose to a periodic or capped leader in every round.
const TURN_IN_GAPS: Nanos = 57 * MILLISECOND;
/// Beyond so many units, turns get shorter and not rounds longer.
const MOST_TURNS_IN_A_ROUND: u64 = 4;
/// A handover between units that yield delays a leader's request that it overlaps. So it waits, at most
/// this long, for the moment when a leader has just finished one.
const GRACE: Nanos = 40 * MILLISECOND;
/// How long "just finished" lasts.
const JUST: Nanos = MILLISECOND / 2;
/// How long the claimant of a short slice waits for the others to get off the device. They may be stopped.
const CONFIRMATION: Nanos = 10 * MILLISECOND;
/// How long a claimant waits for a kernel that cannot be interrupted. After that the two overlap.
const OVERRUN: Nanos = 30 * MILLISECOND;

/// What all devices have in common, so that they change turns at the same moments.
struct Timetable {
    rhythm: Rhythm,
    /// Whether a handover may wait for a good moment: not if another device must keep in step.
    has_grace: bool,
}

/// One for the units that share, and one for those that yield.
pub(super) struct Timetables {
    sharing: Timetable,
    yielding: Timetable,
}

impl Timetables {
    pub fn new(parties: &[Party], timeslice: Option<Nanos>, round: Option<Nanos>) -> Self {
        let timetable = |takes_turns: fn(&&Party) -> bool, turn_at_level_3| {
            let counts = || {
                let devices = parties.chunk_by(Party::is_beside);
                devices.map(|device| device.iter().filter(takes_turns).count() as u64)
            };
            let count = counts().max().unwrap_or(0).max(1);
            let is_level_3 =
                parties.iter().filter(takes_turns).any(|party| party.status.level == Level::Interrupt);
            let turn = if is_level_3 { turn_at_level_3 } else { TURN_BELOW_LEVEL_3 };
            let rhythm = match round.or(timeslice.map(|timeslice| timeslice.saturating_mul(count))) {
                Some(round) => Rhythm { round, least_turn: round / count / 4 },
                None => Rhythm { round: turn * count.min(MOST_TURNS_IN_A_ROUND), least_turn: turn / 4 },
            };
            Timetable { rhythm, has_grace: counts().filter(|count| *count > 1).count() == 1 }
        };
        Self {
            sharing: timetable(|party| party.verdict == Verdict::Share, TURN_AT_LEVEL_3),
            yielding: timetable(|party| party.rank().is_some(), TURN_IN_GAPS),
        }
    }
}

/// Gives each turn on a device to one unit, and holds its equals.
pub(super) fn grant(parties: &mut [Party], timetables: &Timetables, now: Nanos) {
    grant_among(parties, Verdict::Share, &timetables.sharing, now);
    if let Some(verdict) = best_rank(parties).map(|rank| Verdict::Yield { rank }) {
        let equals = || parties.iter().filter(|party| party.ready && party.verdict == verdict);
        let weight = equals().next().map(|party| party.weight);
        let needs_turns =
            equals().any(|party| party.order.slice == Slice::Short || Some(party.weight) != weight);
        if needs_turns && equals().any(|party| !party.order.held) {
            grant_among(parties, verdict, &timetables.yielding, now);
        }
    }
}

fn grant_among(parties: &mut [Party], verdict: Verdict, timetable: &Timetable, now: Nanos) {
    let competes = |party: &Party| party.ready && party.verdict == verdict;
    let equals: Vec<_> = parties.iter().filter(|party| competes(party)).collect();
    let Some(choice) = rotation::choose(&equals, timetable.rhythm, now) else { return };
    let (winner, until) = match choice.holder {
        Some(holder) if timetable.has_grace && equals[holder].order.slice == Slice::Short => {
            with_grace(&choice, holder, good_moment(parties, now), timetable.rhythm, now)
        }
        _ => (choice.winner, choice.until),
    };
    let (winner, is_awaited) = (equals[winner], equals.len() > 1);

    let claimed_at = if winner.status.turn_since == 0 { now } else { winner.status.turn_since };
    let patience_ends = |other: &Party| match other.status.level {
        _ if other.index == winner.index || !other.status.exposed => None,
        Level::Interrupt => {
            let may_be_short = other.rank().is_some() || other.status.yields;
            (may_be_short && winner.order.slice == Slice::Short).then_some(claimed_at + CONFIRMATION)
        }
        // One overrun is waited for once, however often the turn changes hands meanwhile.
        _ if other.status.turn_since == 0 => {
            competes(other).then_some(claimed_at.min(other.status.progress_at) + OVERRUN)
        }
        _ => competes(other).then_some(claimed_at + OVERRUN),
    };
    let (starts_at, winner) = (parties.iter().filter_map(patience_ends).max(), winner.index);
    for party in parties.iter_mut().filter(|party| competes(party)) {
        party.until = party.until.min(until);
        party.order.turn = party.index == winner;
        party.order.is_awaited = party.order.turn && is_awaited;
        if !party.order.turn {
            party.order.held = true;
        } else if let Some(starts_at) = starts_at {
            if !party.status.exposed && now < starts_at {
                party.order.held = true;
                party.until = party.until.min(starts_at);
            } else if party.order.slice == Slice::Short {
                party.order.slice = Slice::Stock;
            }
        }
    }
}

/// Who has the turn, and until when, if a handover waits for `good_moment`.
fn with_grace(
    choice: &Choice,
    holder: usize,
    good_moment: Nanos,
    rhythm: Rhythm,
    now: Nanos,
) -> (usize, Nanos) {
    let handover_at = good_moment.min(now + GRACE.saturating_sub(choice.overdue));
    if holder == choice.winner {
        let earliest = good_moment.min(choice.until.saturating_add(GRACE)).min(rhythm.round_ends(now));
        (holder, choice.until.max(earliest))
    } else if now < handover_at {
        (holder, choice.until.min(handover_at))
    } else {
        (choice.winner, choice.until)
    }
}

/// The next moment at which the leaders have just finished a request, or have made none for a while.
fn good_moment(parties: &[Party], now: Nanos) -> Nanos {
    let leaders = || parties.iter().filter(|party| party.rank().is_none());
    match leaders().map(|leader| leader.status.progress_at).max() {
        _ if parties.iter().any(Party::is_leading) => NEVER,
        Some(finished_at) if now >= finished_at + JUST => finished_at + GRACE,
        _ => now,
    }
}
