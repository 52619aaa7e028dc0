//! Whose turn it is among equals.
//!
//! Rounds begin at multiples of their length on the shared clock. What is left of a round is divided so
//! that all end it with the same virtual time, and the parts are served in the order of the lineages. So debts
//! are repaid, an idle unit's time goes to the others, and devices with the same jobs change turns together.

use super::candidate::Candidate;
use super::parties::Division;
use crate::model::Tier;
use crate::model::time::{MICROSECOND, NEVER, Nanos, SECOND};

/// A turn with less than this left is over.
const NEGLIGIBLE: f64 = 50.0 * MICROSECOND as f64;

/// The time in which each unit has one turn.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub length: Nanos,
    /// The least that is worth a handover. A smaller part is saved up for a later round.
    pub least_turn: Nanos,
    /// How long a job keeps the turn before another job of its user, while other users compete. A user with many jobs
    /// would otherwise lose their part to handovers.
    pub users_turn: Nanos,
    /// Whether a handover may wait for a good moment. It may not if another device must change turns at the same time.
    pub is_flexible: bool,
    /// Whether the user has set its length.
    pub is_given: bool,
}

impl Round {
    pub fn end(self, now: Nanos) -> Nanos {
        (now / self.length + 1) * self.length
    }
}

pub(super) struct Choice {
    /// Indices into the equals.
    pub winner: usize,
    pub holder: Option<usize>,
    pub until: Nanos,
    /// If the holder is not the winner, roughly for how long that has been so.
    pub overdue: Nanos,
}

fn holder(equals: &[&Candidate]) -> Option<usize> {
    let claimed_at = |index: &usize| equals[*index].status.turn_since;
    (0..equals.len()).filter(|index| claimed_at(index) != 0).max_by_key(claimed_at)
}

/// Fresh units go before the rotation, in the order in which they woke. Each keeps the turn for as long as it is fresh.
pub(super) fn first_fresh(equals: &[&Candidate], now: Nanos) -> Option<Choice> {
    let (holder, woke_at) = (holder(equals), |index: &usize| equals[*index].status.usage.ready_at);
    let is_fresh = |index: &usize| equals[*index].status.habit.is_fresh;
    let winner =
        holder.filter(is_fresh).or_else(|| (0..equals.len()).filter(is_fresh).min_by_key(woke_at))?;
    Some(Choice { winner, holder, until: NEVER, overdue: now.saturating_sub(woke_at(&winner)) })
}

/// `equals` are ready, and in the order of their lineages.
pub(super) fn choose(equals: &[&Candidate], division: &Division, round: Round, now: Nanos) -> Option<Choice> {
    let all = || 0..equals.len();
    let claimed_at = |index: usize| equals[index].status.turn_since;
    let holder = holder(equals);
    if equals.len() < 2 {
        return equals.first().map(|_| Choice { winner: 0, holder, until: NEVER, overdue: 0 });
    }

    let (elapsed, least) = (now % round.length, round.least_turn);
    let parts = division.divide((round.length - elapsed) as f64, holder, now);
    let running = holder.map_or(&[][..], |holder| division.company(holder));
    let is_due =
        |index: &usize| parts[*index] >= if Some(*index) == holder { NEGLIGIBLE } else { least as f64 };
    // A kernel that overruns for this long may be waiting for one that is held with it, however deep its debt.
    let stuck_at = |index: usize| {
        let status = equals[index].status;
        if status.running && !running.contains(&index) { status.progress_at + SECOND } else { NEVER }
    };
    let is_stuck = |index: &usize| stuck_at(*index) <= now;
    let round_ends = round.end(now);
    let (winner, until) = match (holder, all().find(is_stuck).or_else(|| all().find(is_due))) {
        (Some(holder), due) if due != Some(holder) && now < claimed_at(holder) + least => {
            (holder, claimed_at(holder) + least)
        }
        (_, Some(due)) => (due, round_ends.min(now + parts[due].max(NEGLIGIBLE) as Nanos)),
        (Some(holder), None) if round_ends - now < least => (holder, round_ends),
        (_, None) => (all().max_by(|a, b| parts[*a].total_cmp(&parts[*b]))?, now + least),
    };
    let is_kin = |a: usize, b: usize| equals[a].parties.agree(equals[b].parties, Tier::User);
    let kept_until = |holder: usize| {
        let left: f64 = all().filter(|index| is_kin(holder, *index)).map(|index| parts[index].max(0.0)).sum();
        (claimed_at(holder) + round.users_turn).min(now + left as Nanos).min(round_ends)
    };
    let keeper = holder.filter(|holder| {
        is_kin(*holder, winner) && !is_stuck(&winner) && all().any(|other| !is_kin(*holder, other))
    });
    let (winner, until) = match keeper.map(|holder| (holder, kept_until(holder))) {
        Some((holder, kept)) if kept >= now + NEGLIGIBLE as Nanos && (holder != winner || kept > until) => {
            (holder, kept)
        }
        _ => (winner, until),
    };
    let until = all().map(stuck_at).filter(|at| *at > now).fold(until, Nanos::min);
    // While the holder runs over, its debt grows, and the time in which the others could catch up shrinks.
    let owed: f64 = all().filter(|index| parts[*index] > 0.0).map(|index| equals[index].weight).sum();
    let run_over = |holder: usize| (-parts[holder] * owed / (owed + equals[holder].weight)) as Nanos;
    let overdue = holder.map_or(0, |holder| {
        let overdue = if parts[holder] < NEGLIGIBLE { run_over(holder) } else { elapsed };
        overdue.min(now.saturating_sub(claimed_at(holder) + least))
    });
    Some(Choice { winner, holder, until, overdue })
}
