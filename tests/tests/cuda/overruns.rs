//! A kernel that outlasts its turn is interrupted at level 3, and charged below that.

use std::time::Duration;

use sched_core::Observed;
use sched_core::model::Slice;
use xsched_tests::on_gpu;

use crate::client::{Client, STEADY, leave_all, let_work_escape, wait_for};
use crate::rig::{Rig, side_by_side};
use crate::usage::wait_split;

at_each_level! {
    work_that_is_kept_off_the_device_is_not_charged [3],
}

/// Its program can leave before it ends.
fn start_long_kernel(client: &mut Client) {
    client.start("kernel steps=1 micros=5000000 wait=abandon");
    client.wait_submitted(1);
    client.wait_unit("running", |unit| unit.busy && !unit.held);
}

/// Waits for two looks at the client within one hold, between which it was charged as `wanted`.
#[track_caller]
fn wait_charged(client: &Client, what: &str, wanted: impl Fn(Duration) -> bool) {
    let look_twice = || {
        let first = client.unit();
        (0..5).for_each(|_| let_work_escape());
        [first, client.unit()]
    };
    wait_for(what, look_twice, |[first, second]: &[Observed; 2]| {
        let is_one_hold = first.held && second.held && first.holds == second.holds;
        is_one_hold && wanted(Duration::from_nanos(second.device_time - first.device_time))
    });
}

#[test]
fn a_long_kernel_does_not_keep_its_turn_at_level_3() {
    let policies: &[&str] = if on_gpu() { &["share"] } else { &["share", "UP", "SPUP", "fair"] };
    side_by_side(policies, |policy| {
        let rig = Rig::new(3).under(policy);
        let with = |priority, share| rig.client(priority).env("XSCHED_SHARE", share);
        let mut clients = rig.join([with(0, "25"), with(6, "75")]);
        clients[1].prepare(STEADY);
        start_long_kernel(&mut clients[0]);
        clients[1].go();
        clients[0].wait_holds(4);
        clients[1].advance(20);
        if !on_gpu() {
            wait_split(&mut clients, [25, 75]);
        }
        assert_eq!(clients[0].finished(), 0);
        leave_all(clients);
    });
}

#[test]
fn a_long_kernel_gives_way_to_a_favourite_at_level_3() {
    not_on_gpu!();
    side_by_side(["priority", "HHPF", "CHPF", "deadline", "LAX", "AWF"], |policy| {
        let rig = Rig::new(3).under(policy);
        let mut clients = rig.join([rig.underdog(), rig.favourite()]);
        start_long_kernel(&mut clients[0]);
        clients[1].focus();
        clients[1].start(STEADY);
        wait_split(&mut clients, [0, 100]);
        assert_eq!(clients[0].finished(), 0);
        leave_all(clients);
    });
}

#[test]
fn a_long_kernel_sinks_under_mlfq_at_level_3() {
    let rig = Rig::new(3).under("MLFQ");
    let [mut long, idle] = rig.join([rig.client(0), rig.client(0)]);
    start_long_kernel(&mut long);
    long.wait_slice(Slice::Short);
    assert_eq!(long.finished(), 0);
    leave_all([long, idle]);
}

#[test]
fn a_cap_interrupts_a_long_kernel_at_level_3() {
    let rig = Rig::new(3);
    let [mut client] = rig.join([rig.client(0).env("XSCHED_CAP", "30")]);
    client.start("await steps=1");
    client.wait_holds(3);
    if !on_gpu() {
        client.wait_contexts("disabled", |context| context.disabled);
    }
    client.stop_spinning();
    client.leave();
}

#[test]
fn an_overrun_is_charged_below_level_3() {
    not_on_gpu!();
    let cases = [1, 2].into_iter().flat_map(|level| ["priority", "share", "fair"].map(|name| (level, name)));
    side_by_side(cases, |(level, policy)| {
        let rig = Rig::new(level).under(policy);
        let [mut long, mut rival] = rig.join([rig.client(0), rig.client(1)]);
        start_long_kernel(&mut long);
        let_work_escape();
        rival.start(STEADY);
        wait_charged(&long, "charged while held", |charged| charged > Duration::from_millis(20));
        rival.advance(10);
        assert_eq!(long.finished(), 0);
        leave_all([long, rival]);
    });
}

fn work_that_is_kept_off_the_device_is_not_charged(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    for work in [STEADY, "events micros=5000", "graph stream=null"] {
        holder.prepare("kernel micros=10000 batch=10");
        client.start(work);
        client.advance(4);
        holder.go();
        client.wait_held();
        wait_charged(&client, &format!("held for free in {work:?}"), |charged| charged.is_zero());
        holder.finish();
        client.finish();
    }
    assert!(client.unit().device_time > 0);
    client.leave();
}
