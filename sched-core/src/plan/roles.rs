//! Which equals take turns, and which are better left to the hardware.
//!
//! Turns cost nothing to units that would each fill the device. All others lose the time in which they wait. So those
//! take turns only if their shares ask for it, or if a unit above them is in use and needs the way clear.

use super::candidate::{Candidate, have_one_weight};
use super::parties::have_even_parts;
use crate::model::{Outsiders, Role, Work};
use crate::policy::Verdict;

/// The sum of the guests' duties, in percent, up to which a leader seldom meets more than one of them.
const GUESTS_BENEATH_A_LEADER: u32 = 100;
/// The same, up to which they leave the holder of a short slice its part; and the less that it takes for there to be
/// one again, so that slices do not change back and forth.
const GUESTS_BESIDE_A_TURN: (u32, u32) = (45, 35);

/// Each context gets its part of the device from the hardware, so turns give some away to `outsiders`.
pub(super) fn assign(candidates: &mut [Candidate], outsiders: Outsiders) {
    let mut is_in_use = false;
    let mut below = Vec::new();
    let mut sharing = Vec::new();
    for unit in candidates {
        is_in_use |= unit.lower_rank().is_none() && unit.status.habit.is_in_use;
        match unit.verdict {
            Verdict::Share => sharing.push(unit),
            Verdict::Yield { .. } => below.push(unit),
            _ => {}
        }
    }
    by_shares(&mut sharing, outsiders);
    below.sort_by_key(|unit| std::cmp::Reverse(unit.lower_rank()));
    for equals in below.chunk_by_mut(|a, b| a.verdict == b.verdict) {
        if !equals.iter().any(|unit| unit.is_preemptible) {
            if have_one_weight(active(equals)) {
                give(equals, |_| Role::SideBySide)
            } else {
                by_shares(equals, outsiders)
            }
        } else if (is_in_use && outsiders != Outsiders::Heavy) || !have_one_weight(active(equals)) {
            admit_light_guests(equals);
        } else {
            beneath_unused_ranks(equals, outsiders);
        }
        is_in_use |= equals.iter().any(|unit| unit.status.habit.is_in_use);
    }
}

fn active<'a, 'b>(equals: &'a [&mut Candidate<'b>]) -> impl Iterator<Item = &'a Candidate<'b>> + Clone {
    equals.iter().map(|unit| &**unit).filter(|unit| unit.status.is_active())
}

fn count<'a, 'b: 'a>(units: impl Iterator<Item = &'a Candidate<'b>>) -> u32 {
    units.map(|unit| u32::from(unit.status.count)).sum()
}

fn duty<'a, 'b: 'a>(units: impl Iterator<Item = &'a Candidate<'b>>) -> u32 {
    units.map(|unit| unit.status.habit.duty).sum()
}

fn give(equals: &mut [&mut Candidate], role: impl Fn(&Candidate) -> Role) {
    equals.iter_mut().for_each(|unit| unit.order.role = role(unit));
}

fn give_guests(equals: &mut [&mut Candidate], is_guest: impl Fn(&Candidate) -> bool) {
    give(equals, |unit| if is_guest(unit) { Role::Guest } else { Role::TakesTurns });
}

/// On stock slices a fresh unit runs beside the turn, as it would with no scheduler. That gives it half of the device at
/// most, so one with a greater share takes the turn instead.
fn by_shares(equals: &mut [&mut Candidate], outsiders: Outsiders) {
    // Even short turns keep a brief step waiting for too long if it must wait for two others.
    let dense = || active(equals).filter(|unit| unit.status.habit.is_dense);
    let is_slow_round = count(dense()) > 2 && dense().any(Candidate::is_brief);
    let wastes_turns = is_slow_round
        || outsiders != Outsiders::Unseen
        || active(equals).any(|unit| unit.status.habit.wastes_turns);
    if wastes_turns && have_even_parts(active(equals)) {
        return give(equals, |_| Role::SideBySide);
    }
    let others = active(equals).filter(|unit| unit.ready && !unit.status.habit.is_fresh);
    let heaviest = others.map(|unit| unit.weight).reduce(f64::max).unwrap_or(f64::INFINITY);
    give_guests(equals, |unit| unit.status.habit.is_fresh && (unit.is_light() || unit.weight <= heaviest));
}

fn is_sparse(unit: &Candidate) -> bool {
    unit.is_preemptible && unit.is_brief() && !unit.status.habit.is_dense
}

fn is_light_and_sparse(unit: &Candidate) -> bool {
    is_sparse(unit) && unit.is_light()
}

fn admit_light_guests(equals: &mut [&mut Candidate]) {
    let has_room = duty(active(equals).filter(|unit| is_light_and_sparse(unit))) <= GUESTS_BENEATH_A_LEADER;
    give_guests(equals, |unit| has_room && is_light_and_sparse(unit));
}

/// The way stays clear for a leader's rare request wherever that costs these units nothing.
fn beneath_unused_ranks(equals: &mut [&mut Candidate], outsiders: Outsiders) {
    let is_endless =
        |unit: &Candidate| unit.status.habit.work == Work::Endless && !unit.status.habit.wastes_turns;
    // The holder of a short slice waits for a guest's whole step. Unless it is endless, that must be light.
    let admits_middling =
        count(active(equals)) > 1 && active(equals).all(|unit| is_sparse(unit) || is_endless(unit));
    let is_guest = |unit: &Candidate| {
        is_light_and_sparse(unit) || (admits_middling && is_sparse(unit) && unit.status.is_active())
    };
    let others = || active(equals).filter(|unit| !is_guest(unit));
    let room = if active(equals).any(|unit| unit.status.yields) {
        GUESTS_BESIDE_A_TURN.0
    } else {
        GUESTS_BESIDE_A_TURN.1
    };
    let costs_nothing = outsiders != Outsiders::Heavy
        && duty(active(equals).filter(|unit| is_guest(unit))) <= room
        && (count(others()) <= 1 || others().all(is_endless));
    if costs_nothing {
        give_guests(equals, is_guest);
    } else {
        // The many that may be at rest keep their slices.
        let is_let_be = |unit: &Candidate| unit.status.is_active() || is_light_and_sparse(unit);
        give(equals, |unit| if is_let_be(unit) { Role::SideBySide } else { Role::TakesTurns });
    }
}
