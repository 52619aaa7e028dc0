//! Whose memory moves when a process wants room.

use std::cmp::Reverse;

use crate::model::time::{MILLISECOND, Nanos, SECOND};
use crate::model::{Delay, Demand, JobId, LONG_IDLE, Occupant, Wish};

/// After so long without work a process is idle for its equals, unless it is known to pause for longer.
pub const BRIEF_IDLE: Nanos = 50 * MILLISECOND;
/// A turn is so many times as long as the move that began it. Moving then takes a sixteenth of the time.
const TURN_IN_MOVES: u64 = 15;
const SHORTEST_TURN: Nanos = SECOND;
pub const LONGEST_TURN: Nanos = 60 * SECOND;

/// When the turn ends of a process that has just spent `moving` on getting room. `before` is the end of the one it had.
pub fn turn_end(before: Nanos, moving: Nanos, now: Nanos) -> Nanos {
    (before.max(now) + TURN_IN_MOVES * moving).clamp(now + SHORTEST_TURN, now + LONGEST_TURN)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The room is there.
    Fits,
    Take(Demand),
    Wait(Delay),
}

/// When a giver's memory can be had.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum When {
    Now,
    AfterTurn,
    AfterLongIdle,
}

struct Offer<'a> {
    giver: &'a Occupant,
    when: When,
    if_idle: bool,
    bytes: u64,
}

/// Of two that are being served, the one with the lesser of these goes on.
fn place(asker: &Occupant, wish: Wish, now: Nanos) -> impl Ord + use<> {
    (Reverse(asker.swap.terms.rank(!wish.is_movable, now)), wish.since, asker.slot)
}

/// Whether `one` is being served, and goes before `other`, which has `wish`.
pub fn precedes(one: &Occupant, other: &Occupant, wish: Wish, now: Nanos) -> bool {
    let served = one.swap.live_wish(now).filter(|its| its.delay.is_none());
    served.is_some_and(|its| place(one, its, now) < place(other, wish, now))
}

/// What each of the others could give to `own`, in the order in which they are asked. `is_restorable` says whether a
/// giver could get its memory back afterwards.
fn offers<'a>(
    own: &Occupant,
    is_movable: bool,
    others: &'a [Occupant],
    is_restorable: impl Fn(&Occupant) -> bool,
    now: Nanos,
) -> Vec<Offer<'a>> {
    let own_rank = own.swap.terms.rank(!is_movable, now);
    let offer = |giver: &'a Occupant| {
        let (swap, rank) = (&giver.swap, giver.swap.terms.rank(false, now));
        let (is_out, idle_for) = (swap.stock.away > 0, now.saturating_sub(swap.active_at));
        let lacks_room = swap.live_wish(now).is_some_and(|wish| wish.delay == Some(Delay::Room));
        // Where it is a tie, one that cannot run anyway goes first, and then the one that has been idle longest.
        let (when, if_idle) = match rank.cmp(&own_rank) {
            std::cmp::Ordering::Less => (When::Now, false),
            _ if !(own.swap.terms.is_on && (is_movable || is_restorable(giver))) => return None,
            _ if is_out && (rank == own_rank || lacks_room) => (When::Now, false),
            std::cmp::Ordering::Equal if now >= swap.turn_until => (When::Now, false),
            std::cmp::Ordering::Equal if idle_for >= swap.idle_after => (When::Now, true),
            std::cmp::Ordering::Equal => (When::AfterTurn, false),
            std::cmp::Ordering::Greater if idle_for >= LONG_IDLE => (When::Now, true),
            std::cmp::Ordering::Greater => (When::AfterLongIdle, false),
        };
        let is_busy = !is_out && rank == own_rank && idle_for < swap.idle_after;
        let order = (when, rank, is_busy, !is_out, swap.active_at, giver.slot);
        Some((order, Offer { giver, when, if_idle, bytes: swap.can_give(now) }))
    };
    let mut offers: Vec<_> = others.iter().filter(|giver| giver.swap.terms.is_on).filter_map(offer).collect();
    offers.sort_unstable_by_key(|(order, _)| *order);

    // A reserve is the whole job's, and what a mate takes stays in the job.
    let mut taken: Vec<(JobId, u64)> = Vec::new();
    let within_reserves = |(_, mut offer): (_, Offer<'a>)| {
        let job = offer.giver.job;
        if let Some(unreserved) = offer.giver.unreserved.filter(|_| job != own.job) {
            let before = taken.iter().filter(|it| it.0 == job).map(|it| it.1).sum();
            offer.bytes = offer.bytes.min(unreserved.saturating_sub(before));
            taken.push((job, offer.bytes));
        }
        (offer.bytes > 0).then_some(offer)
    };
    offers.into_iter().filter_map(within_reserves).collect()
}

fn sum_until(offers: &[Offer], latest: When) -> u64 {
    offers.iter().filter(|offer| offer.when <= latest).map(|offer| offer.bytes).sum()
}

/// What `own` could get for an allocation, beyond what is free.
pub fn obtainable(own: &Occupant, is_movable: bool, others: &[Occupant], now: Nanos) -> u64 {
    sum_until(&offers(own, is_movable, others, |_| false, now), When::AfterTurn)
}

/// What `own` is to do next for a `wish` of `bytes`, of which `free` are there. Nothing moves unless `least` bytes in all
/// can be had.
pub fn choose(
    own: &Occupant,
    wish: Wish,
    [least, bytes, free]: [u64; 3],
    others: &[Occupant],
    now: Nanos,
) -> Choice {
    let movable = own.swap.stock.movable + others.iter().map(|other| other.swap.stock.movable).sum::<u64>();
    let is_restorable =
        |giver: &Occupant| giver.swap.stock.away + least <= free + movable - giver.swap.stock.movable;
    let offers = offers(own, wish.is_movable, others, is_restorable, now);
    let suffices = |latest| free + sum_until(&offers, latest) >= least;
    if others.iter().any(|other| precedes(other, own, wish, now)) {
        return Choice::Wait(Delay::Queue);
    } else if !suffices(When::Now) {
        let delays = [(When::AfterTurn, Delay::Turn), (When::AfterLongIdle, Delay::Higher)];
        return Choice::Wait(
            delays.into_iter().find(|(when, _)| suffices(*when)).map_or(Delay::Room, |it| it.1),
        );
    }
    match offers.first().filter(|offer| offer.when == When::Now && free < bytes) {
        None => Choice::Fits,
        Some(&Offer { giver, if_idle, bytes: most, .. }) => {
            let has = giver.swap.stock.movable;
            let reserved =
                giver.unreserved.filter(|_| giver.job != own.job).map_or(0, |it| has.saturating_sub(it));
            Choice::Take(Demand {
                slot: giver.slot,
                keep: has - most.min(bytes - free),
                floor: reserved,
                if_idle,
            })
        }
    }
}

#[cfg(test)]
mod tests;
