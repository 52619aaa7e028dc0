use super::*;
use crate::model::{Hindrance, SILENCE, Stock, Swap, SwapTerms};

const NOW: Nanos = 100 * SECOND;

/// It has the setting, is a job by itself, and is in the middle of its turn.
fn process(slot: usize, priority: i32, movable: u64, idle_for: Nanos) -> Occupant {
    let swap = Swap {
        terms: SwapTerms { is_on: true, priority, ..SwapTerms::default() },
        stock: Stock { movable, ..Stock::default() },
        host_room: 1000,
        answered_at: NOW,
        active_at: NOW - idle_for,
        idle_after: BRIEF_IDLE,
        turn_until: NOW + SECOND,
        ..Swap::default()
    };
    Occupant { slot, job: JobId(slot as u64), unreserved: None, swap }
}

fn with(mut occupant: Occupant, change: impl FnOnce(&mut Swap)) -> Occupant {
    change(&mut occupant.swap);
    occupant
}

fn wish(is_movable: bool) -> Wish {
    Wish { since: NOW - 1, until: NOW + 1, is_movable, ..Wish::default() }
}

fn take(slot: usize, keep: u64, if_idle: bool) -> Choice {
    Choice::Take(Demand { slot, keep, floor: 0, if_idle })
}

#[test]
fn lower_ones_give_first_then_idle_equals_and_higher_ones_only_after_long() {
    let (own, turn, room) = (process(0, 5, 0, 0), Choice::Wait(Delay::Turn), Choice::Wait(Delay::Room));
    let (low, busy, idle) = (process(1, 0, 20, 0), process(2, 5, 20, 0), process(3, 5, 20, SECOND));
    let (idler, high) = (process(4, 5, 20, 9 * SECOND), process(5, 9, 20, LONG_IDLE - 1));
    let over = with(busy, |it| it.turn_until = NOW);
    let stuck = Wish { delay: Some(Delay::Room), ..wish(true) };
    for (case, others, wanted) in [
        ("nobody", &[][..], room),
        ("a busy lower one before an idle equal", &[idler, low], take(1, 12, false)),
        ("the lowest", &[low, process(6, -1, 20, 0)], take(6, 12, false)),
        ("the equal that has been idle longest", &[busy, idle, idler], take(4, 12, true)),
        ("an idle equal before a busy one whose turn is over", &[over, idle], take(3, 12, true)),
        ("a busy equal in its turn", &[busy], turn),
        ("and after it", &[over], take(2, 12, false)),
        ("an equal that is out", &[idler, with(busy, |it| it.stock.away = 1)], take(2, 12, false)),
        ("a higher one", &[high], Choice::Wait(Delay::Higher)),
        ("that has been idle for long", &[with(high, |it| it.active_at -= 1)], take(5, 12, true)),
        ("that is paused", &[with(high, |it| it.terms.is_paused = true)], take(5, 12, false)),
        (
            "that cannot come back",
            &[with(high, |it| (it.stock.away, it.wish) = (1, Some(stuck)))],
            take(5, 12, false),
        ),
        ("a lower one in its grace", &[with(low, |it| it.terms.grace_until = NOW + 1)], turn),
        (
            "an equal in its grace",
            &[with(over, |it| it.terms.grace_until = NOW + 1)],
            Choice::Wait(Delay::Higher),
        ),
        ("one without the setting", &[with(low, |it| it.terms.is_on = false)], room),
        ("one that is stopped", &[with(low, |it| it.answered_at -= SILENCE + 1)], room),
        ("one that is stuck", &[with(low, |it| it.hindrance = Some((Hindrance::Work, NOW + 1)))], room),
        ("one whose host is full", &[with(low, |it| it.host_room = 7)], room),
        (
            "a higher one that is getting room",
            &[with(high, |it| it.wish = Some(wish(true)))],
            Choice::Wait(Delay::Queue),
        ),
        ("too little in all", &[process(1, 0, 3, 0), process(6, 0, 4, 0)], room),
        ("just enough from two", &[process(1, 0, 4, 0), process(6, 0, 4, 0)], take(1, 0, false)),
        ("enough only with a turn", &[process(1, 0, 4, 0), busy], turn),
    ] {
        assert_eq!(choose(&own, wish(true), [10, 10, 2], others, NOW), wanted, "{case}");
    }
    assert_eq!(choose(&own, wish(true), [10, 10, 10], &[low], NOW), Choice::Fits);
    assert_eq!(obtainable(&own, true, &[low, busy, idle, high], NOW), 60);
    assert_eq!(obtainable(&own, false, &[low, busy, idle, high], NOW), 20);
    let ending = with(own, |it| it.terms.grace_until = NOW + 1);
    assert_eq!(choose(&ending, wish(true), [10, 10, 2], &[busy], NOW), take(2, 12, false));
    let (higher, long) = (process(5, 9, 20, 0), Wish { since: NOW - GRACE_WAIT, ..wish(true) });
    assert_eq!(choose(&ending, wish(true), [10, 10, 2], &[higher], NOW), turn);
    assert_eq!(choose(&ending, long, [10, 10, 2], &[higher], NOW), take(5, 12, false));
}

#[test]
fn an_equal_gives_only_what_it_can_get_back() {
    let (own, idle, room) = (process(0, 0, 0, 0), process(1, 0, 20, SECOND), Choice::Wait(Delay::Room));
    let plain = with(own, |it| it.terms.is_on = false);
    assert_eq!(choose(&plain, wish(false), [10, 10, 2], &[idle], NOW), room);
    assert_eq!(choose(&own, wish(false), [10, 10, 2], &[idle], NOW), room);
    // It can take the room of a third later.
    let third = process(2, 0, 8, 0);
    assert_eq!(choose(&own, wish(false), [10, 10, 2], &[idle, third], NOW), take(1, 12, true));
    assert_eq!(choose(&plain, wish(false), [10, 10, 2], &[idle, third], NOW), room);
    assert_eq!(choose(&plain, wish(false), [10, 10, 2], &[process(1, -1, 20, 0)], NOW), take(1, 12, false));
}

#[test]
fn a_reserve_is_kept_for_the_whole_job_but_not_from_a_mate() {
    let own = process(0, 1, 0, 0);
    let reserving = |slot| Occupant { job: JobId(7), unreserved: Some(6), ..process(slot, 0, 20, 0) };
    let others = [reserving(1), reserving(2)];
    assert_eq!(obtainable(&own, true, &others, NOW), 6);
    let demand = Demand { slot: 1, keep: 15, floor: 14, if_idle: false };
    assert_eq!(choose(&own, wish(true), [5, 5, 0], &others, NOW), Choice::Take(demand));
    assert_eq!(choose(&own, wish(true), [7, 7, 0], &others, NOW), Choice::Wait(Delay::Room));
    assert_eq!(obtainable(&Occupant { job: JobId(7), ..own }, true, &others, NOW), 40);
}

#[test]
fn of_those_that_could_be_served_exactly_one_is() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let asker = |slot| {
            let wish = Wish { since: NOW - random.u64(..3), ..wish(true) };
            with(process(slot, random.i32(0..3), 0, 0), |it| it.wish = Some(wish))
        };
        let all: Vec<_> = (0..4).map(asker).collect();
        let is_served = |own: &&Occupant| {
            let others: Vec<_> = all.iter().copied().filter(|other| other.slot != own.slot).collect();
            choose(own, own.swap.wish.unwrap(), [1, 1, 1], &others, NOW) == Choice::Fits
        };
        assert_eq!(all.iter().filter(is_served).count(), 1, "{all:#?}");
    }
}

#[test]
fn moving_takes_less_than_a_tenth_of_a_turn() {
    for moving in [0, MILLISECOND, 300 * MILLISECOND, 5 * SECOND] {
        let turn = turn_end(0, moving, NOW) - NOW;
        assert!((SHORTEST_TURN..=LONGEST_TURN).contains(&turn) && 10 * moving < turn, "{moving}");
    }
}

#[test]
fn what_cannot_move_leaves_the_room_that_an_owner_needs() {
    let (own, resident) = (with(process(0, 0, 0, 0), |it| it.terms.is_on = false), process(1, 0, 8, 0));
    let out = |priority, away| with(process(2, priority, 3, 0), |it| it.stock.away = away);
    for (case, owner, wanted) in [
        ("an equal", out(0, 12), Some(6)),
        ("a higher one", out(5, 12), Some(6)),
        ("a lower one", out(-1, 12), None),
        ("one that is in", out(0, 0), None),
        ("one that has lent the card", with(out(0, 12), |it| it.terms.is_sent_out = true), None),
        ("one that does not fit anyway", out(0, 19), None),
    ] {
        assert_eq!(left_by_owners(&own, 10, &[resident, owner], NOW), wanted, "{case}");
    }
}

#[test]
fn a_pause_delays_idleness_by_no_more_than_a_move_out_and_back() {
    let millis = |(pause, moving)| idle_after(pause * MILLISECOND, moving * MILLISECOND) / MILLISECOND;
    assert_eq!([(0, 300), (200, 300), (2000, 300), (90_000, 90_000)].map(millis), [50, 400, 700, 60_000]);
}
