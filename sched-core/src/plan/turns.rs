//! Turns: among the units that share, and among equals that yield, since two runnable contexts on
//! short slices starve each other.
//!
//! There is no shared word to fight over. A unit claims the turn in its own slot, the latest claim
//! counts, and the claimant starts once the others say that their work is off the device.

use super::candidate::{Candidate, best_rank};
use super::parties::Division;
use super::rotation::{self, Choice, Round};
use crate::model::time::{MICROSECOND, MILLISECOND, NEVER, Nanos};
use crate::model::{Level, Role, Slice, Tier};
use crate::policy::Verdict;

/// The mean turn, unless the user sets it. A handover idles the device for 1 ms at level 3, and for a fifth of that below.
const TURN_AT_LEVEL_3: Nanos = 50 * MILLISECOND;
const TURN_BELOW_LEVEL_3: Nanos = 40 * MILLISECOND;
/// The same on short slices. Not a round number: with 50 ms, a server that is busy every 100 ms would always interrupt
/// the same job's turn.
const TURN_IN_GAPS: Nanos = 57 * MILLISECOND;
/// Where some unit's steps are brief, the least turn of the smallest share, and the least round. The handovers then cost
/// about as much as the hardware's own switches do.
const BRIEF_TURN: Nanos = 2300 * MICROSECOND;
const BRIEF_ROUND: Nanos = 10 * MILLISECOND;
/// Below level 3 a hold breaks into a step, and gates take a while to open.
const BRIEF_GATED_TURN: Nanos = 4 * MILLISECOND;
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
                // Workers that share have one turn together. Those of one launcher are neighbours here.
                let are_one = |a: &Candidate, b: &Candidate| {
                    [a.verdict, b.verdict] == [Verdict::Share; 2] && a.runs_with(b)
                };
                let jobs = device.chunk_by(are_one).map(|job| &job[0]);
                jobs.filter(takes_turns).map(|unit| u64::from(unit.status.count)).sum()
            };
            let counts = || candidates.chunk_by(Candidate::is_beside).map(count_on);
            let count: u64 = counts().max().unwrap_or(0).max(1);
            let is_level_3 =
                candidates.iter().filter(takes_turns).any(|unit| unit.status.level == Level::Interrupt);
            let turn = if is_level_3 { turn_at_level_3 } else { TURN_BELOW_LEVEL_3 };
            let given = fixed.or(timeslice.map(|turn| turn.saturating_mul(count)));
            let (length, least_turn) = match given {
                Some(length) => (length, length / count / 4),
                None => (turn * count.min(MOST_TURNS_IN_A_ROUND), turn / 4),
            };
            let is_flexible = counts().filter(|count| *count > 1).count() == 1;
            let users_turn = if given.is_some() { 0 } else { turn };
            Round { length, least_turn, users_turn, is_flexible, is_given: given.is_some() }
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
    if let Some(verdict) = best_rank(candidates).map(|rank| Verdict::Yield { rank })
        && candidates.iter().any(|unit| unit.ready && unit.verdict == verdict && !unit.order.is_held())
    {
        grant_among(candidates, verdict, rounds.yielding, now);
    }
}

fn grant_among(candidates: &mut [Candidate], verdict: Verdict, round: Round, now: Nanos) {
    let competes =
        |unit: &Candidate| unit.ready && unit.verdict == verdict && unit.order.role == Role::TakesTurns;
    let equals: Vec<_> = candidates.iter().filter(|unit| competes(unit)).collect();
    let (round, fresh) = (shortened(round, &equals), rotation::first_fresh(&equals, now));
    let is_fresh = fresh.is_some();
    let division = Division::of(&equals);
    let Some(choice) = fresh.or_else(|| rotation::choose(&equals, &division, round, now)) else { return };
    // A handover among units with brief steps needs no control, and so delays no leader.
    let needs_controls = equals.iter().any(|unit| !unit.is_brief());
    let (winner, until) = match choice.holder {
        Some(holder) if round.is_flexible && needs_controls && equals[holder].order.slice == Slice::Short => {
            let is_leading = candidates.iter().any(Candidate::is_leading);
            let moment = if is_fresh && !is_leading { now } else { good_moment(candidates, now) };
            with_delay(&choice, holder, moment, round, now)
        }
        _ => (choice.winner, choice.until),
    };
    let company: Vec<_> = division.company(winner).iter().map(|place| equals[*place].index).collect();
    let winner = equals[winner];
    // A worker hands the turn on to a mate as soon as it waits. For the job's sake it keeps it through short gaps.
    let is_mate =
        |other: &&&Candidate| other.parties.agree(winner.parties, Tier::Job) && !other.is_sibling_of(winner);
    let is_awaited = equals.len() > company.len() && equals.iter().filter(is_mate).count() < company.len();

    let claimed_at = if winner.status.turn_since == 0 { now } else { winner.status.turn_since };
    let patience_ends = |other: &Candidate| match other.status.level {
        _ if !other.status.running || company.contains(&other.index) => None,
        Level::Interrupt => {
            let may_be_short = other.order.slice == Slice::Short || other.status.yields;
            // A brief step ends by itself. Beside it the winner would get little, and yet be charged.
            let must_wait =
                (may_be_short && winner.order.slice == Slice::Short) || (competes(other) && other.is_brief());
            must_wait.then_some(claimed_at + CONFIRMATION)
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
        if !company.contains(&unit.index) {
            unit.order.is_lenient = unit.is_brief();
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

/// The round for `equals`. With long turns, a brief step would now and then take many times as long as usual.
fn shortened(round: Round, equals: &[&Candidate]) -> Round {
    if round.is_given || !equals.iter().any(|unit| unit.is_brief()) {
        return round;
    }
    let weights = || equals.iter().map(|unit| unit.weight);
    let turns = weights().sum::<f64>() / weights().fold(f64::INFINITY, f64::min);
    let is_gated = equals.iter().any(|unit| unit.status.level < Level::Interrupt);
    let least = if is_gated { BRIEF_GATED_TURN } else { BRIEF_TURN };
    let length = ((least as f64 * turns) as Nanos).max(BRIEF_ROUND).min(round.length);
    Round { length, least_turn: least / 2, users_turn: 0, ..round }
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
