//! Turns: among the units that share, and among equals that yield, since two runnable contexts on
//! short slices starve each other.
//!
//! There is no shared word to fight over. A unit claims the turn in its own slot, the latest claim
//! counts, and the claimant starts once the others say that their work is off the device.

use super::candidate::{Candidate, best_rank};
use super::rotation::{self, Choice, Round};
use crate::model::time::{MILLISECOND, NEVER, Nanos};
use crate::model::{Level, Slice};
use crate::policy::Verdict;

/// The mean turn, unless the user sets it. A handover idles the device for 1 ms at level 3, and for a fifth of that below.
const TURN_AT_LEVEL_3: Nanos = 50 * MILLISECOND;
const TURN_BELOW_LEVEL_3: Nanos = 40 * MILLISECOND;
/// The same on short slices. Not a round number: with 50 ms, a server that is busy every 100 ms would always interrupt
/// the same job's turn.
const TURN_IN_GAPS: Nanos = 57 * MILLISECOND;
/// Beyond so many units, turns get shorter and not rounds longer.
const MOST_TURNS_IN_A_ROUND: u64 = 4;
/// A handover between units that yield delays a leader's request that it overlaps. So it waits, at most
/// this long, for the moment when a leader has just finished one.
const LONGEST_DELAY: Nanos = 40 * MILLISECOND;
/// How long "just finished" lasts.
const JUST: Nanos = MILLISECOND / 2;
/// How long the claimant of a short slice waits for the others to get off the device. They may be stopped.
const CONFIRMATION: Nanos = 10 * MILLISECOND;
/// How long a claimant waits for a kernel that cannot be interrupted. After that the two overlap.
const OVERRUN: Nanos = 30 * MILLISECOND;

/// The rounds of the units that share, and of those that yield. All devices have the same, so that they change turns
/// at the same moments.
pub(super) struct Rounds {
    sharing: Round,
    yielding: Round,
}

impl Rounds {
    /// `fixed` is the length of a round, if the policy sets it.
    pub fn new(candidates: &[Candidate], timeslice: Option<Nanos>, fixed: Option<Nanos>) -> Self {
        let round = |takes_turns: fn(&&Candidate) -> bool, turn_at_level_3| {
            let count_on = |device: &[Candidate]| {
                device.iter().filter(takes_turns).map(|unit| u64::from(unit.status.count)).sum()
            };
            let counts = || candidates.chunk_by(Candidate::is_beside).map(count_on);
            let count: u64 = counts().max().unwrap_or(0).max(1);
            let is_level_3 =
                candidates.iter().filter(takes_turns).any(|unit| unit.status.level == Level::Interrupt);
            let turn = if is_level_3 { turn_at_level_3 } else { TURN_BELOW_LEVEL_3 };
            let (length, least_turn) = match fixed.or(timeslice.map(|turn| turn.saturating_mul(count))) {
                Some(length) => (length, length / count / 4),
                None => (turn * count.min(MOST_TURNS_IN_A_ROUND), turn / 4),
            };
            Round { length, least_turn, is_flexible: counts().filter(|count| *count > 1).count() == 1 }
        };
        Self {
            sharing: round(|unit| unit.verdict == Verdict::Share, TURN_AT_LEVEL_3),
            yielding: round(|unit| unit.lower_rank().is_some(), TURN_IN_GAPS),
        }
    }
}

/// Gives each turn on a device to one unit, and holds its equals.
pub(super) fn grant(candidates: &mut [Candidate], rounds: &Rounds, now: Nanos) {
    grant_among(candidates, Verdict::Share, rounds.sharing, now);
    if let Some(verdict) = best_rank(candidates).map(|rank| Verdict::Yield { rank }) {
        let equals = || candidates.iter().filter(|unit| unit.ready && unit.verdict == verdict);
        let weight = equals().next().map(|unit| unit.weight);
        let needs_turns =
            equals().any(|unit| unit.order.slice == Slice::Short || Some(unit.weight) != weight);
        if needs_turns && equals().any(|unit| !unit.order.is_held()) {
            grant_among(candidates, verdict, rounds.yielding, now);
        }
    }
}

fn grant_among(candidates: &mut [Candidate], verdict: Verdict, round: Round, now: Nanos) {
    let competes = |unit: &Candidate| unit.ready && unit.verdict == verdict;
    let equals: Vec<_> = candidates.iter().filter(|unit| competes(unit)).collect();
    let Some(choice) = rotation::choose(&equals, round, now) else { return };
    let (winner, until) = match choice.holder {
        Some(holder) if round.is_flexible && equals[holder].order.slice == Slice::Short => {
            with_delay(&choice, holder, good_moment(candidates, now), round, now)
        }
        _ => (choice.winner, choice.until),
    };
    let (winner, is_awaited) = (equals[winner], equals.len() > 1);

    let claimed_at = if winner.status.turn_since == 0 { now } else { winner.status.turn_since };
    let patience_ends = |other: &Candidate| match other.status.level {
        _ if other.index == winner.index || !other.status.running => None,
        Level::Interrupt => {
            let may_be_short = other.lower_rank().is_some() || other.status.yields;
            (may_be_short && winner.order.slice == Slice::Short).then_some(claimed_at + CONFIRMATION)
        }
        // One overrun is waited for once, however often the turn changes hands meanwhile.
        _ if other.status.turn_since == 0 => {
            competes(other).then_some(claimed_at.min(other.status.progress_at) + OVERRUN)
        }
        _ => competes(other).then_some(claimed_at + OVERRUN),
    };
    let (starts_at, winner) = (candidates.iter().filter_map(patience_ends).max(), winner.index);
    for unit in candidates.iter_mut().filter(|unit| competes(unit)) {
        unit.until = unit.until.min(until);
        unit.order.turn = unit.index == winner;
        unit.order.is_awaited = unit.order.turn && is_awaited;
        if !unit.order.turn {
            unit.hold();
        } else if let Some(starts_at) = starts_at {
            if !unit.status.running && now < starts_at {
                unit.hold();
                unit.until = unit.until.min(starts_at);
            } else if unit.order.slice == Slice::Short {
                unit.order.slice = Slice::Stock;
            }
        }
    }
}

/// Who has the turn, and until when, if a handover waits for `good_moment`.
fn with_delay(
    choice: &Choice,
    holder: usize,
    good_moment: Nanos,
    round: Round,
    now: Nanos,
) -> (usize, Nanos) {
    let handover_at = good_moment.min(now + LONGEST_DELAY.saturating_sub(choice.overdue));
    if holder == choice.winner {
        let earliest = good_moment.min(choice.until.saturating_add(LONGEST_DELAY)).min(round.end(now));
        (holder, choice.until.max(earliest))
    } else if now < handover_at {
        (holder, choice.until.min(handover_at))
    } else {
        (choice.winner, choice.until)
    }
}

/// The next moment at which the leaders have just finished a request, or have made none for a while.
fn good_moment(candidates: &[Candidate], now: Nanos) -> Nanos {
    let leaders = || candidates.iter().filter(|unit| unit.lower_rank().is_none());
    match leaders().map(|leader| leader.status.progress_at).max() {
        _ if candidates.iter().any(Candidate::is_leading) => NEVER,
        Some(finished_at) if now >= finished_at + JUST => finished_at + LONGEST_DELAY,
        _ => now,
    }
}
