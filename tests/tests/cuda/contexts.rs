//! Level 3 follows a program's contexts, however they come and go.

use sched_core::model::Slice::{Long, Short, Stock};
use xsched_tests::{Api, Program};

use crate::client::{BURSTS, Client, STEADY, leave_all, slice_of, wait_for};
use crate::levels::with_flaws;
use crate::rig::{Rig, URGENT, side_by_side};

#[test]
fn first_launches_that_come_together_have_level_3() {
    let rig = Rig::new(3);
    let [urgent] = rig.join([rig.client(URGENT)]);
    for _ in 0..5 {
        let mut client = rig.spawn(&rig.client(0));
        (0..8).for_each(|_| client.prepare("kernel steps=1 micros=1000"));
        client.request("go all", "started");
        client.finish();
        client.wait_slice(Short);
        client.leave();
    }
    urgent.leave();
}

#[test]
fn a_device_that_was_first_used_without_level_3_gets_it() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [urgent] = rig.join([rig.client(URGENT)]);
    let mut lower = rig.spawn(&rig.with_driver(Api::Hip, rig.client(0)));
    lower.request("hip", "ok");
    assert_eq!(lower.unit().level, 2);
    lower.run("kernel steps=1");
    lower.wait_unit("on a short slice", |unit| (unit.level, unit.slice) == (3, Short));
    leave_all([urgent, lower]);
}

fn restorable(program: Program) -> Program {
    program.env("STANDIN_CUDA_RESTORES_PREEMPTION", "1")
}

#[test]
fn level_3_outlives_a_checkpoint() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut lower] = rig.join([restorable(rig.client(0))]);
    lower.checkpoint_and_restore();
    lower.assert_is_interrupted("");

    let [mut urgent] = rig.join([restorable(rig.client(URGENT))]);
    let keeps_its_slice = |client: &mut Client, slice| {
        client.wait_slice(slice);
        client.checkpoint_and_restore();
        client.run("kernel steps=1");
        client.wait_slice(slice);
    };
    keeps_its_slice(&mut lower, Short);
    lower.start(STEADY);
    keeps_its_slice(&mut urgent, Long);
    urgent.leave();
    lower.wait_slice(Stock);
    lower.leave();
}

#[test]
fn a_job_that_is_checkpointed_at_work_goes_on_at_level_3() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [urgent, mut lower] = rig.join([rig.client(URGENT), restorable(rig.client(0))]);
    lower.start(STEADY);
    lower.advance(2);
    lower.checkpoint_and_restore();
    lower.advance(50);
    lower.wait_slice(Short);
    lower.finish();
    lower.assert_is_interrupted("");
    leave_all([urgent, lower]);
}

/// The restored program is at level 2, where the next rival holds it, and has said `why`.
#[track_caller]
fn assert_has_fallen(rig: &Rig, mut client: Client, why: &str) {
    client.wait_unit("at level 2", |unit| unit.level == 2);
    let [mut urgent] = rig.join([rig.client(2 * URGENT)]);
    client.prepare("kernel steps=4");
    urgent.spin();
    client.go();
    client.wait_held();
    client.assert_ran_nothing("held work");
    urgent.stop_spinning();
    client.leave_warned(2, why);
}

/// As with release 580. No kernel of the restored program spins, since a GPU would end it.
#[test]
fn a_context_that_is_restored_without_preemption_means_level_2() {
    let rig = Rig::new(3);
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.start(STEADY);
    lower.wait_slice(Short);
    urgent.start(BURSTS);
    lower.advance(2);
    lower.checkpoint_and_restore();
    lower.wait_holds(3);
    lower.advance(20);
    urgent.leave();
    lower.finish();
    lower.wait_slice(Stock);
    assert_has_fallen(&rig, lower, "has restored a context without");
}

#[test]
fn a_new_context_does_not_hide_a_restored_one_that_cannot_be_preempted() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut client] = rig.join([rig.client(0)]);
    client.checkpoint_and_restore();
    client.run("kernel steps=1 context=own");
    assert_has_fallen(&rig, client, "has restored a context without");
}

#[test]
fn a_restore_that_hides_its_channels_means_level_2() {
    not_on_gpu!();
    side_by_side([false, true], |has_rival| {
        let (rig, why) = (Rig::new(3), "channels that it does not show");
        let [mut client] = rig.join([with_flaws("hidden-restore")(rig.client(0))]);
        client.checkpoint_and_restore();
        client.run("kernel steps=1");
        if has_rival { assert_has_fallen(&rig, client, why) } else { client.leave_warned(2, why) }
    });
}

#[test]
fn level_3_reaches_green_contexts_and_outlives_them() {
    let rig = Rig::new(3);
    let [urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    for options in ["context=green", "", "context=green"] {
        lower.assert_is_interrupted(options);
        lower.wait_slice(Short);
    }
    leave_all([urgent, lower]);
}

#[test]
fn channels_that_come_during_a_hold_are_stopped_too() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut client] = rig.join([rig.client(0)]);
    client.start(STEADY);
    client.advance(2);
    client.pause(true);
    client.wait_contexts("disabled", |context| context.disabled);
    client.start("kernel steps=1 context=green");
    client.wait_contexts("disabled again", |context| context.disabled && context.disables > 1);
    client.pause(false);
    client.leave();
}

fn on_mig(program: Program) -> Program {
    program.env("STANDIN_CUDA_MIG", "1")
}

#[test]
fn each_mig_instance_of_a_process_has_its_own_controls() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut both = rig.spawn(&on_mig(rig.client(0)));
    (0..2).for_each(|device| both.prepare(&format!("{STEADY} device={device}")));
    both.request("go all", "started");
    let on = |gpu: &str, program| on_mig(program).env("CUDA_VISIBLE_DEVICES", gpu);
    let [urgent, mut holder] = rig.join([on("0", rig.client(URGENT)), on("1", rig.holder())]);
    holder.spin();
    let states = || both.contexts().iter().map(|it| (it.gpu, slice_of(it), it.disabled)).collect::<Vec<_>>();
    wait_for("apart", states, |states| states[..] == [(0, Short, false), (1, Stock, true)]);
    holder.stop_spinning();
    leave_all([urgent, both]);
}

#[test]
fn mig_instances_that_cannot_be_told_apart_mean_level_2() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let program = with_flaws("no-instance-uuid")(on_mig(rig.client(0)));
    let [mut sole] = rig.join([program.clone()]);
    sole.assert_is_interrupted("");
    sole.leave();

    let mut both = rig.spawn(&program);
    (0..2).for_each(|device| both.prepare(&format!("kernel steps=1 device={device}")));
    both.finish();
    assert!(both.units().iter().all(|unit| unit.level == 2));
    both.leave_warned(2, "does not offer it");
}
