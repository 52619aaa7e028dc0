//! Level 3 when its controls fail, or have no effect.

use std::fs;

use sched_core::model::Slice::{Long, Short, Stock};
use standin_device::STOCK_SLICE_US;

use crate::client::{BURSTS, Client, STEADY, leave_all, slice_of, wait_for};
use crate::levels::with_flaws;
use crate::rig::{Rig, URGENT, side_by_side};

/// Runs `meanwhile` while the stand-in driver fails those controls of `pid` that `name` stands for.
fn during_outage(rig: &Rig, pid: u32, name: &str, meanwhile: impl FnOnce()) {
    let file = rig.domain.scratch().join(format!("{name}.{pid}"));
    fs::write(&file, "").unwrap();
    meanwhile();
    fs::remove_file(file).unwrap();
}

fn threads(pid: u32) -> String {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok()).collect()
}

#[track_caller]
fn wait_level_2(client: &Client) {
    client.wait_unit("at level 2", |unit| unit.level == 2);
}

#[track_caller]
fn wait_put_back(client: &Client) {
    client.wait_contexts("as the driver made it", |context| {
        !context.disabled
            && (context.slice_us, context.copy_slices_us) == (STOCK_SLICE_US, [STOCK_SLICE_US; 3])
    });
}

#[test]
fn a_slice_that_cannot_be_put_back_is_tried_again() {
    not_on_gpu!();
    side_by_side(
        [("Slices", STEADY), ("CopySlices", STEADY), ("Slices", "kernel steps=1")],
        |(outage, job)| {
            let rig = Rig::new(3);
            let [urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
            lower.start(job);
            lower.wait_slice(Short);
            during_outage(&rig, lower.pid, outage, || {
                urgent.child.kill();
                wait_level_2(&lower);
            });
            wait_put_back(&lower);
            lower.leave_warned(2, "setting the time slice returned");
        },
    );
}

#[test]
fn a_slice_that_was_set_by_a_failed_control_is_put_back() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut lower] = rig.join([rig.client(0)]);
    lower.start(STEADY);
    during_outage(&rig, lower.pid, "SliceAnswers", || {
        let [_urgent] = rig.join([rig.client(URGENT)]);
        wait_level_2(&lower);
    });
    wait_put_back(&lower);
    lower.leave_warned(2, "setting the time slice returned");
}

#[test]
fn copies_whose_slice_cannot_be_set_cost_no_level() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [lower] = rig.join([rig.client(0)]);
    during_outage(&rig, lower.pid, "CopySlices", || {
        let [urgent] = rig.join([rig.client(URGENT)]);
        lower.wait_contexts("on a short slice", |context| slice_of(context) == Short);
        urgent.leave();
        wait_put_back(&lower);
        lower.leave();
    });
}

#[test]
fn channels_that_cannot_be_started_are_tried_again() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    client.start(STEADY);
    client.advance(2);
    holder.spin();
    client.wait_contexts("disabled", |context| context.disabled);
    during_outage(&rig, client.pid, "Starts", || {
        holder.stop_spinning();
        wait_level_2(&client);
    });
    client.advance(20);
    client.leave_warned(2, "stopping or starting channels returned");
}

/// Nothing decides for it any more.
#[test]
fn a_process_that_has_stood_down_is_still_put_back() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [_urgent, lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.wait_slice(Short);
    during_outage(&rig, lower.pid, "Slices", || {
        // With a file in place of its domain, it finds no table to join.
        let domain = rig.domain.path();
        fs::rename(&domain, domain.with_extension("gone")).unwrap();
        fs::write(&domain, "").unwrap();
        wait_for("retrying its controls", || threads(lower.pid), |names| names.contains("xsched-retry"));
        assert_eq!(slice_of(&lower.contexts()[0]), Short);
    });
    wait_put_back(&lower);
    let outcome = lower.child.finish();
    assert!(
        outcome.assert_success().warnings().iter().any(|line| line.contains("runs unscheduled")),
        "{outcome}"
    );
}

#[test]
fn slices_with_no_effect_give_way_to_holds() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut urgent, mut lower] = rig.join([URGENT, 0].map(|it| with_flaws("feign-slice")(rig.client(it))));
    lower.start("kernel micros=5000 batch=40");
    // With no pause, the lower one would be held whatever the slices do.
    urgent.start("kernel micros=5000 batch=10 wait=stream pause=10000");
    urgent.wait_unit("on the long slice", |unit| unit.slice == Long);
    urgent.wait_unit("off the long slice", |unit| unit.busy && unit.slice == Stock);
    urgent.finish();
    urgent.wait_idle();
    lower.advance(2);

    urgent.spin();
    lower.wait_contexts("disabled", |context| context.disabled);
    urgent.stop_spinning();
    urgent.leave_warned(3, "setting them has no effect");
    lower.wait_slice(Stock);
    lower.leave();
}

/// As under gVisor, with its default capabilities.
#[test]
fn a_sandbox_that_tells_neither_slices_nor_counts_has_level_3() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut client] = rig.join([with_flaws("no-read-back,no-counts,no-modes")(rig.client(0))]);
    client.assert_is_interrupted("");
    client.leave();
}

#[test]
fn a_sandbox_that_refuses_the_controls_has_level_2_and_one_warning() {
    not_on_gpu!();
    for (flaw, answer) in [("unlisted-controls", "returned 86"), ("invalid-controls", "returned -22")] {
        let rig = Rig::new(3);
        let [mut urgent, mut client] = rig.join([rig.client(URGENT), with_flaws(flaw)(rig.client(0))]);
        urgent.start(BURSTS);
        client.start(STEADY);
        client.wait_holds(3);
        urgent.leave();
        client.leave_warned(2, &format!("{answer}. Using level 2"));
    }
}

#[test]
fn slices_that_work_are_kept_whatever_the_leader_does() {
    let rig = Rig::new(3);
    let [mut urgent, mut lower, mut equal] = rig.join([URGENT, 0, 0].map(|priority| rig.client(priority)));
    lower.start(STEADY);
    equal.start(STEADY);
    for (job, steps) in [("kernel micros=5000 batch=20 wait=stream pause=10000", 300), (BURSTS, 450)] {
        urgent.start(job);
        urgent.advance(steps);
        urgent.finish();
        urgent.wait_slice(Long);
    }
    leave_all([urgent, lower, equal]);
}
