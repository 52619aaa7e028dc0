//! Whose memory moves when a process wants room.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use crate::model::time::{MILLISECOND, Nanos, SECOND};
use crate::model::{Delay, Demand, Hindrance, JobId, LONG_IDLE, Occupant, SILENCE, SwapTerms, Wish};

/// After so long without work a process is idle for its equals, unless it is known to pause for longer.
pub const BRIEF_IDLE: Nanos = 50 * MILLISECOND;
/// A turn is so many times as long as the move that began it. Moving then takes a sixteenth of the time.
const TURN_IN_MOVES: u64 = 15;
const SHORTEST_TURN: Nanos = SECOND;
const LONGEST_TURN: Nanos = 60 * SECOND;

/// The longest that a process in its grace waits for the end of a turn.
const GRACE_WAIT: Nanos = 5 * SECOND;

/// When the turn ends of a process that has just spent `moving` on getting room. `before` is the end of the one it had.
pub fn turn_end(before: Nanos, moving: Nanos, now: Nanos) -> Nanos {
    (before.max(now) + TURN_IN_MOVES * moving).clamp(now + SHORTEST_TURN, now + LONGEST_TURN)
}

/// When a process counts as idle that has been moved out in a mere `pause`. One longer than a move is worth a move: a
/// server that is seldom asked may get a request during one by chance, and would otherwise never be idle again.
pub fn idle_after(pause: Nanos, moving: Nanos) -> Nanos {
    (2 * pause.min(moving + BRIEF_IDLE)).clamp(BRIEF_IDLE, LONGEST_TURN)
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

/// Compares two processes, each with its [rank](SwapTerms::rank). A grace puts one above all others, but those that it was
/// below before only take turns with it.
pub fn compare((one, ones): (SwapTerms, i32), (other, others): (SwapTerms, i32)) -> Ordering {
    match (ones == i32::MAX, others == i32::MAX) {
        (true, false) if others > one.priority => Equal,
        (false, true) if ones > other.priority => Equal,
        _ => ones.cmp(&others),
    }
}

fn ranked(occupant: &Occupant, is_movable: bool, now: Nanos) -> (SwapTerms, i32) {
    (occupant.swap.terms, occupant.swap.terms.rank(!is_movable, now))
}

/// Whether `one` is being served, and goes before `other`, which has `wish`.
pub fn precedes(one: &Occupant, other: &Occupant, wish: Wish, now: Nanos) -> bool {
    one.swap.live_wish(now).filter(|its| its.delay.is_none()).is_some_and(|its| {
        let by_rank = compare(ranked(one, its.is_movable, now), ranked(other, wish.is_movable, now));
        by_rank.then((wish.since, other.slot).cmp(&(its.since, one.slot))) == Greater
    })
}

/// What each of the others could give to `own` for `wish`, in the order in which they are asked. `is_restorable` says
/// whether a giver could get its memory back afterwards.
fn offers<'a>(
    own: &Occupant,
    Wish { is_movable, since, .. }: Wish,
    others: &'a [Occupant],
    is_restorable: impl Fn(&Occupant) -> bool,
    now: Nanos,
) -> Vec<Offer<'a>> {
    let asker = ranked(own, is_movable, now);
    let cannot_wait = asker.1 == i32::MAX && now >= since + GRACE_WAIT;
    let offer = |giver: &'a Occupant| {
        let (swap, ranked @ (_, rank)) = (&giver.swap, ranked(giver, true, now));
        let (is_out, idle_for) = (swap.stock.away > 0, now.saturating_sub(swap.active_at));
        let lacks_room = swap.live_wish(now).is_some_and(|wish| wish.delay == Some(Delay::Room));
        let (order, may_take) =
            (compare(ranked, asker), own.swap.terms.is_on && (is_movable || is_restorable(giver)));
        let (when, if_idle) = match order {
            Less => (When::Now, false),
            // It is a lower one again when its grace is over.
            Equal if !may_take && rank > asker.1 => (When::AfterTurn, false),
            _ if !may_take => return None,
            _ if is_out && (order == Equal || lacks_room) => (When::Now, false),
            Equal if now >= swap.turn_until || (cannot_wait && rank < i32::MAX) => (When::Now, false),
            Equal if idle_for >= swap.idle_after => (When::Now, true),
            Equal => (When::AfterTurn, false),
            Greater if idle_for >= LONG_IDLE => (When::Now, true),
            Greater => (When::AfterLongIdle, false),
        };
        // Within a rank, one that cannot run anyway goes first, and then the one that has been idle longest.
        let is_busy = !is_out && order == Equal && idle_for < swap.idle_after;
        let place = (when, rank, is_busy, !is_out, swap.active_at, giver.slot);
        Some((place, Offer { giver, when, if_idle, bytes: swap.can_give(now) }))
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
    let wish = Wish { is_movable, since: now, ..Wish::default() };
    sum_until(&offers(own, wish, others, |_| false, now), When::AfterTurn)
}

/// What `owner` would find beyond its own memory if all others were out, where `free` bytes are now. `None` if it would
/// not fit even then.
fn left_beside(owner: &Occupant, own: &Occupant, free: u64, others: &[Occupant]) -> Option<u64> {
    let movable = others.iter().chain([own]).map(|it| it.swap.stock.movable).sum::<u64>();
    (free + movable - owner.swap.stock.movable).checked_sub(owner.swap.stock.away)
}

/// The most that `own` may take for memory that cannot move, so that its equals and those above it can still come back.
/// `None` if none of them is out.
pub fn left_by_owners(own: &Occupant, free: u64, others: &[Occupant], now: Nanos) -> Option<u64> {
    let is_owed = |it: &&Occupant| {
        it.swap.stock.away > 0
            && !it.swap.terms.is_sent_out
            && ranked(it, true, now).1 >= ranked(own, false, now).1
    };
    others.iter().filter(is_owed).filter_map(|owner| left_beside(owner, own, free, others)).min()
}

/// The one with the most movable memory that `own` cannot get all of, and why, for a sentence about that one.
pub fn withholder<'a>(
    own: &Occupant,
    others: &'a [Occupant],
    now: Nanos,
) -> Option<(&'a Occupant, &'static str)> {
    let reason = |giver @ Occupant { swap, .. }: &Occupant| {
        let hindrance = swap.hindrance.filter(|(_, until)| now < *until).map(|it| it.0);
        match compare(ranked(giver, true, now), ranked(own, true, now)) {
            _ if now > swap.answered_at + SILENCE => Some("it is stopped"),
            _ if swap.can_give(now) < swap.stock.movable => {
                Some(hindrance.unwrap_or(Hindrance::Host).reason())
            }
            Equal | Greater if !own.swap.terms.is_on => {
                Some("this process has neither a higher priority nor --swap")
            }
            Greater if now < swap.active_at + LONG_IDLE => {
                Some("it ranks higher, and has had work in the last 30 s")
            }
            _ => (giver.job != own.job && giver.unreserved? < swap.stock.movable)
                .then_some("it keeps its reserve"),
        }
    };
    let givers = others
        .iter()
        .filter(|it| it.swap.stock.movable > 0 && !it.swap.live_wish(now).is_some_and(|it| it.is_blocking));
    givers.filter_map(|giver| Some((giver, reason(giver)?))).max_by_key(|(giver, _)| giver.swap.stock.movable)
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
    let is_restorable = |giver: &Occupant| left_beside(giver, own, free, others) >= Some(least);
    let offers = offers(own, wish, others, is_restorable, now);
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
