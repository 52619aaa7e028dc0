//! Expected orders for single snapshots.

use sched_core::clock::{DAY, MICROSECOND, MILLISECOND, NEVER, Nanos, SECOND};
use sched_core::model::time::LEASE;
use sched_core::model::{
    DeviceId, Habit, Hints, Hold, Level, NEVER_RUNS, Order, Outsiders, Slice, Standing, Status, Work,
};
use sched_core::plan::plan;

/// The start of a round of any length.
const NOW: Nanos = 57 * DAY;

/// A job that has just paused. Only one of the lowest ranks is in use.
fn idle(priority: i32) -> Status {
    let habit = Habit { work: Work::Endless, is_active: true, is_dense: true, duty: 100, ..Habit::default() };
    let habit = Habit { is_in_use: priority <= 0, ..habit };
    Status { habit, ..Status::idle(0, DeviceId(0), crate::priority(priority), Level::Interrupt) }
}

fn with_habit(mut status: Status, change: impl FnOnce(&mut Habit)) -> Status {
    change(&mut status.habit);
    status
}

fn in_use(status: Status) -> Status {
    with_habit(status, |habit| habit.is_in_use = true)
}

fn doing(work: Work, duty: u32, status: Status) -> Status {
    with_habit(status, |habit| (habit.work, habit.duty, habit.is_dense) = (work, duty, duty > 33))
}

fn fresh(status: Status) -> Status {
    with_habit(doing(Work::Middling, 20, status), |habit| habit.is_fresh = true)
}

fn seeing(outsiders: Outsiders, mut status: Status) -> Status {
    status.switches.outsiders = outsiders;
    status
}

fn busy(priority: i32) -> Status {
    let mut status = Status { busy_until: NOW + LEASE, progress_at: NOW, ..idle(priority) };
    status.usage.as_of = NOW;
    status
}

fn running(priority: i32) -> Status {
    Status { running: true, ..busy(priority) }
}

fn gated(status: Status) -> Status {
    Status { level: Level::Gate, sliceable: false, ..status }
}

fn claimed(ago: Nanos, status: Status) -> Status {
    Status { turn_since: NOW - ago, ..status }
}

/// One that has had `lead` more than its equals.
fn ahead(lead: Nanos, mut status: Status) -> Status {
    status.usage.virtual_time = status.usage.virtual_time.map(|time| time + lead as f64);
    status
}

fn quiet(span: Nanos, status: Status) -> Status {
    Status { progress_at: NOW - span, ..status }
}

/// Gives the units ids from 1 and, unless they have one, jobs in the same order.
fn table(units: &[Status]) -> Vec<Status> {
    let name = |(unit, id): (&Status, u64)| {
        let lineage = if unit.hints.lineage == 0 { id } else { unit.hints.lineage };
        Status { id, hints: Hints { lineage, ..unit.hints }, ..*unit }
    };
    units.iter().zip(1..).map(name).collect()
}

fn words((order, unit): (&Order, &Status)) -> String {
    let flags = [
        (order.slice == Slice::Long, "long"),
        (order.slice == Slice::Modest, "modest"),
        (order.slice == Slice::Short, "short"),
        (order.turn, "turn"),
        (order.is_held(), "held"),
        (order.is_lenient, "leniently"),
        (unit.has_left_work(NOW), "left"),
    ];
    let words: Vec<_> = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, word)| *word).collect();
    if words.is_empty() { "-".into() } else { words.join(" ") }
}

#[track_caller]
fn check(cases: &[(&str, &[Status], &str)]) {
    for (case, units, want) in cases {
        let got: Vec<_> = plan(&table(units), NOW).orders.iter().zip(*units).map(words).collect();
        assert_eq!(got.join(", "), *want, "{case}");
    }
}

#[test]
fn standing_follows_who_is_present() {
    use Standing::{Alone, Contested, Leading, Preempting};
    let capped = Status { hints: crate::cap(30), ..idle(0) };
    let cases: [(&[Status], &[Standing]); 8] = [
        (&[busy(0)], &[Alone]),
        (&[capped], &[Contested]),
        (&[busy(0), Status { device: DeviceId(1), ..busy(1) }], &[Alone, Alone]),
        (&[busy(0), idle(0)], &[Leading, Leading]),
        (&[idle(1), idle(0)], &[Preempting, Contested]),
        (&[gated(idle(1)), gated(idle(0))], &[Leading, Contested]),
        (&[idle(1), idle(0), gated(idle(0))], &[Leading, Contested, Contested]),
        (&[busy(0), busy(NEVER_RUNS)], &[Alone, Contested]),
    ];
    for (units, want) in cases {
        let got: Vec<_> = plan(&table(units), NOW).orders.iter().map(|order| order.standing).collect();
        assert_eq!(got, want, "{units:?}");
    }
}

#[test]
fn an_order_says_why_a_unit_is_held() {
    let (mut throttled, mut paused) = (busy(0), busy(5));
    (throttled.usage.throttled, paused.hints.paused) = (true, true);
    let units = table(&[busy(1), busy(0), throttled, paused, busy(NEVER_RUNS)].map(gated));
    let got: Vec<_> = plan(&units, NOW).orders.iter().map(|order| order.hold).collect();
    assert_eq!(got, [None, Some(Hold::Rival), Some(Hold::Cap), Some(Hold::Pause), Some(Hold::Priority)]);
}

#[test]
fn level_3_yields_by_slices() {
    let two_contexts = |status| Status { sliceable: false, ..status };
    check(&[
        ("alone", &[busy(0)], "-"),
        ("equals", &[busy(0), busy(0)], "-, -"),
        ("both idle", &[idle(1), idle(0)], "long, short"),
        ("higher is idle", &[idle(1), busy(0)], "long, short turn"),
        ("higher is busy", &[busy(1), busy(0)], "long, short turn"),
        ("two on top", &[busy(1), busy(1), busy(0)], "-, -, short turn"),
        ("three ranks", &[idle(2), busy(1), busy(0)], "long, short turn, short held"),
        ("the middle is idle", &[idle(2), idle(1), busy(0)], "long, short, short turn"),
        ("lower has two contexts", &[busy(1), two_contexts(busy(0))], "-, held"),
        ("higher has two contexts", &[two_contexts(busy(1)), busy(0)], "-, short turn"),
        ("never runs", &[busy(NEVER_RUNS), idle(NEVER_RUNS)], "held, -"),
    ]);
}

#[test]
fn beneath_an_unused_leader_only_those_take_turns_that_lose_nothing_by_it() {
    let (top, job) = (idle(1), busy(0));
    let [notebook, service, tokens] = [(Work::Light, 5), (Work::Middling, 25), (Work::Middling, 95)]
        .map(|(work, duty)| doing(work, duty, job));
    let (at_rest, gappy) =
        (with_habit(idle(0), |it| *it = Habit::default()), with_habit(job, |it| it.wastes_turns = true));
    check(&[
        ("nobody below has worked of late", &[top, at_rest], "-, short"),
        ("only just once", &[top, with_habit(idle(0), |it| it.is_in_use = false)], "modest, short"),
        ("any one program", &[top, tokens, at_rest], "long, short turn, short"),
        ("but not a light one", &[top, notebook], "long, -"),
        ("jobs", &[top, job, job], "long, short turn, short held"),
        ("a guest of the jobs", &[top, service, job, job], "long, -, short turn, short held"),
        ("too many guests", &[top, service, service, job], "long, -, -, -"),
        ("a light guest of brief steps", &[top, notebook, tokens], "long, -, short turn"),
        ("a middling one", &[top, service, tokens], "long, -, -"),
        ("brief steps beside a job", &[top, tokens, job, at_rest], "long, -, -, short"),
        ("a job with gaps", &[top, gappy, job], "long, -, -"),
    ]);
}

#[test]
fn beneath_a_leader_in_use_only_light_work_needs_no_turn() {
    let (top, job) = (in_use(idle(1)), claimed(MILLISECOND, running(0)));
    let (notebook, chatty) = (doing(Work::Light, 5, busy(0)), doing(Work::Light, 90, busy(0)));
    let woke = |ago: Nanos, mut status: Status| {
        status.usage.ready_at = NOW - ago;
        fresh(status)
    };
    check(&[
        ("a guest", &[top, notebook, job], "long, -, short turn"),
        ("one that is too often there", &[top, chatty, job], "long, short held leniently, short turn"),
        ("a fresh unit goes first", &[top, job, woke(0, busy(0))], "long, short held, short turn held"),
        (
            "but not in a request",
            &[in_use(running(1)), job, woke(0, busy(0))],
            "long, short turn, short held leniently",
        ),
        (
            "in the order of waking",
            &[top, woke(1, busy(0)), woke(2, busy(0))],
            "long, short held leniently, short turn",
        ),
        (
            "a rank between is in use",
            &[idle(2), in_use(idle(1)), chatty, job],
            "long, short, short held leniently, short turn",
        ),
    ]);
}

#[test]
fn a_fresh_unit_that_shares_runs_beside_the_turn_unless_its_share_is_greater() {
    let sharing = |share, status| Status { hints: crate::share(share), ..status };
    let job = sharing(50, claimed(MILLISECOND, running(0)));
    check(&[
        ("smaller", &[job, sharing(20, fresh(busy(0)))], "turn, -"),
        ("greater", &[job, sharing(80, fresh(busy(0)))], "held, turn"),
    ]);
}

#[test]
fn outsiders_shorten_the_long_slice_and_heavy_ones_end_the_short() {
    let [light, heavy] = [Outsiders::Light, Outsiders::Heavy].map(|seen| seeing(seen, busy(0)));
    check(&[
        ("light", &[busy(1), light], "modest, short turn"),
        ("heavy", &[in_use(busy(1)), heavy], "modest, held"),
        ("between requests", &[in_use(idle(1)), heavy, busy(0)], "modest, -, -"),
        ("an unused leader", &[idle(1), heavy, busy(0)], "modest, -, -"),
    ]);
}

#[test]
fn a_leader_that_works_in_bursts_holds_the_others_while_it_is_busy() {
    let bursty = |status| Status { bursts: true, ..status };
    check(&[
        ("in a burst", &[bursty(busy(1)), busy(0)], "modest, short held"),
        ("between bursts", &[bursty(idle(1)), busy(0)], "modest, short turn"),
        ("the lower one bursts", &[busy(1), bursty(busy(0))], "long, short turn"),
        ("equals", &[bursty(busy(0)), busy(0)], "-, -"),
    ]);
}

#[test]
fn units_of_one_process_yield_to_each_other_by_holds() {
    let ours = |status: Status| Status { hints: Hints { lineage: 1, ..status.hints }, ..status };
    check(&[
        ("higher is busy", &[ours(busy(1)), ours(busy(0))], "-, held"),
        ("higher is idle", &[ours(idle(1)), ours(busy(0))], "-, -"),
        (
            "another process between",
            &[ours(idle(2)), ours(busy(0)), in_use(busy(1))],
            "long, held, short turn",
        ),
        ("both on top", &[ours(busy(1)), ours(busy(1)), busy(0)], "long, long, short turn"),
        ("both below", &[ours(idle(1)), ours(busy(0)), busy(2)], "short, short turn, long"),
    ]);
}

#[test]
fn lower_levels_yield_by_holds() {
    check(&[
        ("higher is idle", &[idle(1), busy(0)].map(gated), "-, -"),
        ("higher is busy", &[busy(1), busy(0), idle(0)].map(gated), "-, held, -"),
        ("equals beneath", &[idle(1), busy(0), busy(0)].map(gated), "-, -, -"),
        ("three ranks", &[idle(2), busy(1), busy(0)].map(gated), "-, -, held"),
        ("only higher is gated", &[gated(busy(1)), busy(0)], "-, held"),
        ("only lower is gated", &[busy(1), gated(busy(0))], "-, held"),
        ("one of two lower is gated", &[busy(2), in_use(busy(1)), gated(busy(0))], "long, short turn, held"),
    ]);
}

#[test]
fn a_short_slice_is_handed_over_once_the_holder_is_off_the_device() {
    let (top, next) = (quiet(SECOND, idle(1)), busy(0));
    let spent = ahead(SECOND, claimed(60 * MILLISECOND, running(0)));
    let let_go = Status { turn_since: 0, ..spent };
    check(&[
        ("the first job begins", &[top, next, next], "long, short turn, short held"),
        ("the least served begins", &[top, ahead(SECOND, next), next], "long, short held, short turn"),
        (
            "a new claim stands",
            &[top, next, claimed(MILLISECOND, running(0))],
            "long, short held, short turn",
        ),
        ("the turn is over", &[top, spent, next], "long, short held, short turn held"),
        ("the later claim counts", &[top, spent, claimed(0, next)], "long, short held, short turn held"),
        (
            "it is off",
            &[top, Status { running: false, ..let_go }, claimed(0, next)],
            "long, short held, short turn",
        ),
        ("it does not answer", &[top, spent, claimed(10 * MILLISECOND, next)], "long, short held, turn"),
        ("a higher rank comes", &[top, claimed(0, running(-1)), next], "long, short held, short turn held"),
    ]);
}

#[test]
fn a_handover_waits_for_the_end_of_a_request_but_not_for_long() {
    // With a lead of a round and twice the time, it has run over by that time.
    let over = |time: Nanos| ahead(114 * MILLISECOND + 2 * time, claimed(SECOND / 2, running(0)));
    let (late, very_late) = (over(5 * MILLISECOND), over(41 * MILLISECOND));
    let (stays, goes) = ("long, short turn, short held", "long, short held, short turn held");
    check(&[
        ("in a request", &[running(1), late, busy(0)], stays),
        ("just after one", &[quiet(100 * MICROSECOND, idle(1)), late, busy(0)], goes),
        ("the next may be near", &[quiet(5 * MILLISECOND, idle(1)), late, busy(0)], stays),
        ("none for a while", &[quiet(40 * MILLISECOND, idle(1)), late, busy(0)], goes),
        ("long overdue", &[running(1), very_late, busy(0)], goes),
    ]);
}

#[test]
fn an_overrun_is_waited_for_but_not_for_long() {
    let small = |status: Status| gated(Status { hints: crate::share(50), ..status });
    let overrun = |span| small(ahead(10 * SECOND, quiet(span, running(0))));
    let next = gated(claimed(10 * MILLISECOND, busy(0)));
    check(&[
        ("it has just been held", &[overrun(10 * MILLISECOND), next], "held, turn held"),
        ("it has run out", &[Status { running: false, ..overrun(0) }, next], "held, turn"),
        ("it goes on", &[overrun(30 * MILLISECOND), next], "held, turn"),
        ("it may wait for held work", &[overrun(3 * SECOND / 2), next], "turn, held"),
    ]);
}

#[test]
fn a_unit_that_has_lapsed_counts_for_nothing_but_may_have_left_work() {
    let lapsed = |status| Status { busy_until: NOW, ..status };
    check(&[
        ("a running leader", &[lapsed(running(1)), busy(0)], "left, -"),
        ("a held unit", &[busy(1), lapsed(busy(0))], "-, -"),
        ("the holder", &[idle(1), lapsed(claimed(0, running(0))), busy(0)], "long, left, short turn"),
    ]);
    let last_beat = Status { busy_until: NOW + MILLISECOND, ..running(1) };
    assert_eq!(
        plan(&table(&[last_beat, busy(0), idle(0)].map(gated)), NOW).until[1..],
        [NOW + MILLISECOND, NEVER]
    );
}

#[test]
fn a_stall_brings_relief_each_second_for_longer_and_longer() {
    let stalled = |milliseconds: u64| quiet(milliseconds * MILLISECOND, running(1));
    // How long the stall has lasted, whether there is relief, and in how long that changes.
    let cases = [
        (900, false, 100),
        (1000, true, 10),
        (1010, false, 200),
        (2000, true, 20),
        (4050, true, 30),
        (9000, true, 100),
        (9100, false, 200),
    ];
    for (span, is_relieved, changes_in) in cases {
        let plan = plan(&table(&[stalled(span), busy(0)].map(gated)), NOW);
        assert_eq!(
            (plan.orders[1].is_held(), plan.until[1]),
            (!is_relieved, NOW + changes_in * MILLISECOND),
            "{span}"
        );
    }

    let mut throttled = busy(0);
    throttled.usage.throttled = true;
    check(&[
        ("short slices end too", &[stalled(1000), busy(0), busy(-1)], "-, turn, -"),
        ("another leader gets on", &[stalled(1000), running(1), gated(busy(0))], "-, -, held"),
        ("not yet released", &[Status { running: false, ..stalled(1000) }, gated(busy(0))], "-, held"),
        (
            "what the user asked for",
            &[stalled(1000), busy(0), throttled, busy(NEVER_RUNS)].map(gated),
            "-, -, held, held",
        ),
    ]);
}

#[test]
fn a_waiter_lends_its_priority() {
    let waiting = |waits_for, priority| Status { waits_for, ..idle(priority) };
    let stopped = Status { busy_until: NOW, ..waiting(3, 2) };
    let elsewhere = Status { device: DeviceId(1), ..waiting(3, 2) };
    check(&[
        ("directly", &[waiting(3, 2), busy(1), busy(0)].map(gated), "-, held, -"),
        ("from another device", &[elsewhere, busy(1), busy(0)].map(gated), "-, held, -"),
        ("down a chain", &[waiting(4, 2), busy(1), busy(0), waiting(3, -1)].map(gated), "-, held, -, -"),
        (
            "into a cycle",
            &[waiting(3, 2), busy(1), Status { waits_for: 1, ..busy(0) }].map(gated),
            "-, held, -",
        ),
        ("not a lower one", &[waiting(2, -1), busy(1), busy(0)].map(gated), "-, -, held"),
        ("not once it has lapsed", &[stopped, busy(1), busy(0)].map(gated), "-, -, held"),
        ("to one that has left", &[waiting(9, 2), busy(1), busy(0)].map(gated), "-, -, held"),
    ]);
}
