//! Forks, execs and exits.

use std::fs;

use crate::client::{BURSTS, Client, STEADY, let_work_escape};
use crate::rig::{Rig, WARM_UP};

at_each_level! {
    workers_forked_before_any_use_are_scheduled_each_by_itself [],
    a_busy_program_keeps_its_place_when_forked_children_exit [3],
    nothing_is_carried_over_an_exec [3],
    a_program_exits_at_once_with_work_held [2, 3],
    an_exit_lets_the_others_go_on [],
    a_context_can_be_destroyed_with_work_held [3],
}

fn workers_forked_before_any_use_are_scheduled_each_by_itself(rig: &Rig) {
    let mut parent = rig.spawn(&rig.client(0));
    for steps in [3, 5] {
        parent.child.send(&format!("fork run kernel steps={steps}"));
        parent.digest();
        let report = rig.domain.assert_scheduled(parent.child.line().parse().expect("a pid"));
        assert_eq!((report.commands, report.level), (steps, rig.level));
    }
    parent.run("kernel steps=7");
    assert_eq!(parent.leave().commands, 7);
}

fn a_busy_program_keeps_its_place_when_forked_children_exit(rig: &Rig) {
    let [mut holder, mut parent] = rig.join([rig.holder(), rig.client(0)]);
    parent.start("kernel micros=50");
    parent.start("mixed micros=50");
    let fork = |parent: &mut Client| {
        parent.request("fork say child", "child");
        parent.child.line();
    };
    holder.start(BURSTS);
    (0..10).for_each(|_| fork(&mut parent));
    holder.finish();

    // A child's exit must not restore what the parent holds, either.
    holder.spin();
    parent.wait_held();
    fork(&mut parent);
    let_work_escape();
    parent.assert_stands_still("the parent");
    holder.stop_spinning();
    parent.advance(10);
    parent.leave();
    assert_eq!(rig.domain.reports().len(), 1, "the children used no device");
}

fn nothing_is_carried_over_an_exec(rig: &Rig) {
    let [mut urgent, mut lower] = rig.join([rig.client(1), rig.client(0)]);
    urgent.start(STEADY);
    lower.start(STEADY);
    urgent.advance(1);
    urgent.request("exec say reborn", "reborn");
    assert_eq!(urgent.units(), []);
    let descriptors = fs::read_dir(format!("/proc/{}/fd", urgent.pid)).expect("the descriptors are listed");
    for file in descriptors.flatten().flat_map(|descriptor| fs::read_link(descriptor.path())) {
        assert!(!file.starts_with(rig.domain.path()), "{} is still open", file.display());
    }
    lower.wait_slice(sched_core::model::Slice::Stock);
    lower.advance(10);

    urgent.child.send(WARM_UP);
    urgent.digest();
    assert_eq!(urgent.unit().priority, 1);
    assert_eq!(urgent.leave().commands, 1);
    lower.leave();
}

fn a_program_exits_at_once_with_work_held(rig: &Rig) {
    let [mut holder, mut returns, mut exits] = rig.join([rig.holder(), rig.client(0), rig.client(0)]);
    // Neither gets relief, or a turn in which to finish: the holder is always busy, and always advancing.
    returns.start("kernel micros=3000000 steps=1 wait=abandon");
    returns.wait_submitted(1);
    exits.start("kernel micros=10000 batch=1000 steps=100000");
    exits.wait_submitted(1);
    holder.start("kernel micros=10000 batch=20");
    returns.wait_held();
    exits.wait_held();
    exits.child.send("exit 42");
    let outcome = exits.child.finish();
    assert_eq!((outcome.status.code(), outcome.warnings()), (Some(42), vec![]), "{outcome}");
    assert!(rig.domain.assert_scheduled(outcome.pid).holds > 0);
    assert!(returns.leave().holds > 0);
    holder.advance(2);
}

fn an_exit_lets_the_others_go_on(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    holder.start(STEADY);
    client.start(STEADY);
    client.wait_held();
    holder.child.send("exit 0");
    holder.child.finish().assert_clean();
    client.wait_unit("released", |unit| !unit.held);
    client.advance(10);
    client.leave();
}

/// The rig fails the test if the context goes with its channels disabled.
fn a_context_can_be_destroyed_with_work_held(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    for context in ["own", "reset"] {
        client.start(&format!("kernel context={context} micros=400000 steps=1 wait=abandon"));
        client.wait_submitted(1);
        holder.start("kernel micros=10000 batch=10");
        client.wait_held();
        client.finish();
        client.wait_idle();
        holder.finish();
    }
    client.run("mixed steps=2");
    client.leave();
}
