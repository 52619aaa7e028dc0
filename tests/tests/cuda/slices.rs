//! Level 3: standing slices, and the one turn among the programs that yield.

use sched_core::model::Slice::{Long, Modest, Short, Stock};

use crate::client::{BURSTS, Client, STEADY, leave_all, let_work_escape, slice_of, wait_for};
use crate::rig::{Rig, URGENT, WARM_UP};

#[test]
fn slices_follow_who_is_present() {
    let rig = Rig::new(3);
    let [mut middle] = rig.join([rig.client(0)]);
    middle.start(STEADY);
    middle.wait_slice(Stock);

    let [urgent] = rig.join([rig.client(URGENT)]);
    urgent.wait_slice(Long);
    middle.wait_slice(Short);

    let [equal] = rig.join([rig.client(URGENT)]);
    urgent.wait_slice(Stock);
    equal.wait_slice(Stock);
    middle.wait_slice(Short);
    urgent.leave();
    equal.wait_slice(Long);
    equal.leave();
    middle.wait_slice(Stock);

    let mut lowest = rig.spawn(&rig.client(-URGENT));
    lowest.start(STEADY);
    // A leader that never pauses holds the other, and needs no more.
    middle.wait_slice(Modest);
    lowest.wait_slice(Short);
    middle.leave();
    lowest.wait_slice(Stock);
    lowest.leave();
}

/// No call of ours is on the urgent path: the hardware preempts, and nobody is held.
#[test]
fn a_lone_lower_program_yields_without_a_hold() {
    let rig = Rig::new(3);
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.start("kernel micros=1000 batch=100");
    lower.wait_slice(Short);
    urgent.wait_slice(Long);
    // A request that the machine drags out to a quarter of a second brings a hold, and is then made again.
    let request = || {
        let holds = lower.unit().holds;
        urgent.start("kernel micros=1000 batch=100 steps=100");
        urgent.advance(1);
        let before = lower.finished();
        urgent.finish();
        let yielded = lower.finished() - before;
        lower.advance(20);
        (lower.unit().holds - holds, yielded)
    };
    wait_for("yielding to 100 kernels with no hold", request, |&(holds, yielded)| holds == 0 && yielded < 25);
    lower.leave();
    assert_eq!(urgent.leave().holds, 0);
}

#[test]
fn a_lower_program_is_held_through_the_bursts_of_an_urgent_one() {
    let rig = Rig::new(3);
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.start(STEADY);
    lower.wait_slice(Short);
    let holds = lower.unit().holds;
    urgent.start("kernel micros=3000 batch=1 wait=stream");
    lower.wait_unit("held", |unit| unit.held && unit.holds > holds);
    urgent.finish();
    lower.advance(20);
    lower.wait_slice(Short);
    lower.leave();
    assert_eq!(urgent.leave().holds, 0);
}

#[test]
fn of_several_lower_ranks_only_the_best_busy_one_runs() {
    let rig = Rig::new(3);
    let [urgent, mut second, mut third, mut fourth] = rig.join([URGENT, 3, 2, 1].map(|p| rig.client(p)));
    fourth.start(STEADY);
    fourth.advance(2);
    third.start(STEADY);
    fourth.wait_held();
    third.advance(2);
    second.spin();
    third.wait_held();
    let_work_escape();
    third.assert_stands_still("the third rank");
    fourth.assert_stands_still("the fourth rank");
    second.stop_spinning();
    third.advance(2);
    third.leave();
    fourth.advance(2);
    leave_all([urgent, second, fourth]);
}

/// Time is shared evenly even if one submits long graphs and another single short kernels.
#[test]
fn equal_lower_programs_take_turns() {
    let rig = Rig::new(3);
    let [mut urgent, mut graphs, mut long, mut short] = rig.join([URGENT, 0, 0, 0].map(|p| rig.client(p)));
    urgent.start(BURSTS);
    graphs.start("graph micros=4000");
    long.start("kernel micros=20000");
    short.start("kernel micros=500 batch=80");
    let mut lower = [(graphs, 4000), (long, 20000), (short, 500)];
    let mut micros = || lower.each_mut().map(|(client, micros)| client.finished() * *micros);
    let served = wait_for("served", &mut micros, |micros| micros.iter().sum::<u32>() > 1_500_000);
    assert!(served.iter().all(|&micros| micros > 250_000), "microseconds of work: {served:?}");
    lower.into_iter().for_each(|(client, _)| assert!(client.leave().holds > 0));
    assert_eq!(urgent.leave().holds, 0);
}

/// The rig fails the test if the two contexts are runnable together on short slices.
#[test]
fn two_contexts_of_one_program_do_not_starve_each_other() {
    let rig = Rig::new(3);
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.start(STEADY);
    lower.wait_slice(Short);
    lower.start(&format!("{STEADY} context=own"));
    lower.advance(120);
    urgent.spin();
    lower.wait_held();
    let_work_escape();
    lower.assert_stands_still("one of the contexts");
    urgent.stop_spinning();
    lower.finish();
    lower.start(STEADY);
    lower.wait_slice(Short);
    lower.leave();
}

#[test]
fn a_new_context_gets_the_slice_of_the_one_that_it_replaces() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut clients = rig.join([rig.client(URGENT), rig.client(0)]);
    for client in &mut clients {
        client.run("kernel steps=1 context=reset");
        client.start(BURSTS);
    }
    clients.iter().zip([Long, Short]).for_each(|(client, slice)| client.wait_slice(slice));
    leave_all(clients);
}

#[test]
fn beside_a_busy_outsider_the_lower_program_keeps_the_stock_slice() {
    let rig = Rig::new(3);
    let mut outsider = rig.spawn(&rig.client(0).unloaded().arg(WARM_UP));
    let [_urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    outsider.digest();
    lower.start(STEADY);
    lower.wait_slice(Short);
    outsider.start(STEADY);
    assert_does_not_crawl(&mut lower, &mut outsider);
    outsider.finish();
    lower.wait_slice(Short);
    lower.leave();
}

#[test]
fn a_driver_that_counts_no_switches_gets_holds_in_place_of_a_short_slice() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut outsider = rig.spawn(&rig.client(0).unloaded().arg(WARM_UP));
    let uncounted = |priority| rig.client(priority).env("STANDIN_CUDA_FLAWS", "no-counts");
    let [mut urgent, mut lower] = rig.join([URGENT, 0].map(uncounted));
    outsider.digest();
    lower.start(STEADY);
    outsider.start(STEADY);
    assert_does_not_crawl(&mut lower, &mut outsider);
    outsider.finish();

    urgent.spin();
    lower.wait_contexts("disabled", |context| context.disabled);
    lower.wait_slice(Stock);
    urgent.stop_spinning();
    lower.finish();
    let outcome = lower.child.finish();
    let warnings = outcome.assert_success().warnings();
    assert!(matches!(warnings[..], [only] if only.contains("counting context switches")), "{outcome}");
    assert_eq!(rig.domain.assert_scheduled(outcome.pid).level, 3, "{outcome}");
}

#[test]
fn urgent_bursts_are_not_taken_for_an_outsider() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.start(STEADY);
    lower.wait_slice(Short);
    urgent.start(BURSTS);
    for _ in 0..30 {
        urgent.advance(15);
        assert_eq!(slice_of(&lower.contexts()[0]), Short);
    }
    leave_all([urgent, lower]);
}

/// On a short slice it would get a sixtieth of what the other gets.
#[track_caller]
fn assert_does_not_crawl(client: &mut Client, other: &mut Client) {
    let gain = || {
        let before = client.finished();
        other.advance(20);
        client.finished() - before
    };
    wait_for("keeping up", gain, |&gain| gain >= 10);
}

/// The rig fails the test if the backlog and the other program are runnable together on short slices.
#[test]
fn the_backlog_of_a_stopped_program_does_not_starve_its_equal() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [_urgent, mut stopped, mut other] = rig.join([URGENT, 0, 0].map(|priority| rig.client(priority)));
    stopped.start("kernel micros=1500000 steps=1");
    stopped.wait_slice(Short);
    stopped.wait_contexts("at work", |context| !context.backlog.is_zero());
    stopped.child.signal(libc::SIGSTOP);
    other.start(STEADY);
    other.advance(150);
    stopped.child.kill();
    other.wait_slice(Short);
    other.leave();
}
