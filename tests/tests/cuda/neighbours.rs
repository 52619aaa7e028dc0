//! Level 3 among everyday neighbours: nobody pays for a leader's work that it does not do.

use sched_core::model::Slice::{Long, Modest, Short, Stock};
use xsched_tests::{on_gpu, skip};

use crate::client::{BURSTS, Client, STEADY, leave_all, wait_for};
use crate::rig::{Rig, URGENT, WARM_UP};

const TOKENS: &str = "kernel micros=2000 batch=1 wait=stream pause=100";
const NOTEBOOK: &str = "kernel micros=20 batch=1 wait=stream pause=20000";

/// How often it is held in its next `steps`.
fn holds_in(client: &mut Client, steps: u32) -> u64 {
    let before = client.unit().holds;
    client.advance(steps);
    client.unit().holds - before
}

#[test]
fn brief_steps_take_turns_only_while_the_leader_is_in_use() {
    let rig = Rig::new(3);
    let [mut urgent, mut tokens, mut job] = rig.join([URGENT, 0, 0].map(|priority| rig.client(priority)));
    tokens.start(TOKENS);
    job.start(STEADY);
    for is_in_use in [false, true, false] {
        if is_in_use {
            urgent.start(BURSTS);
        }
        [&tokens, &job].iter().for_each(|client| client.wait_slice(if is_in_use { Short } else { Stock }));
        wait_for("held or not", || holds_in(&mut tokens, 40), |holds| (*holds > 0) == is_in_use);
        if is_in_use {
            urgent.finish();
        }
    }
    leave_all([urgent, tokens, job]);
}

#[test]
fn light_work_is_the_guest_of_a_job_on_a_short_slice() {
    if !on_gpu() {
        // No step of the stand-in's takes less than a millisecond.
        skip!("needs an NVIDIA GPU");
    }
    let rig = Rig::new(3);
    let [mut urgent, mut notebook, mut job] = rig.join([URGENT, 0, 0].map(|priority| rig.client(priority)));
    urgent.start(BURSTS);
    job.start(STEADY);
    notebook.start(NOTEBOOK);
    notebook.wait_slice(Stock);
    job.wait_slice(Short);
    wait_for("never held", || holds_in(&mut notebook, 10), |holds| *holds == 0);

    // A guest that begins a long kernel is one no longer.
    notebook.finish();
    notebook.spin();
    notebook.wait_slice(Short);
    notebook.wait_holds(2);
    notebook.stop_spinning();
    leave_all([urgent, notebook, job]);
}

#[test]
fn a_cap_on_brief_steps_needs_no_control() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut capped] = rig.join([rig.client(0).env("XSCHED_CAP", "30")]);
    capped.start("kernel micros=1000 batch=1 wait=stream pause=100");
    let stretch = || {
        let disables = capped.contexts()[0].disables;
        (holds_in(&mut capped, 30), capped.contexts()[0].disables - disables)
    };
    wait_for("held often, and never stopped", stretch, |&(holds, disables)| holds >= 8 && disables == 0);

    // A kernel that outlasts the lenience is stopped after all.
    capped.finish();
    capped.spin();
    capped.wait_contexts("disabled", |context| context.disabled);
    capped.stop_spinning();
    capped.leave();
}

#[test]
fn a_leader_keeps_its_long_slice_only_while_that_costs_no_outsider() {
    let rig = Rig::new(3);
    let mut outsider = rig.spawn(&rig.client(0).unloaded().arg(WARM_UP));
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    outsider.digest();
    lower.wait_idle();
    urgent.wait_slice(Stock);

    lower.start(STEADY);
    urgent.start(BURSTS);
    urgent.wait_slice(Long);
    outsider.start(NOTEBOOK);
    urgent.wait_slice(Modest);
    outsider.finish();
    urgent.wait_slice(Long);

    // Beside a leader that never pauses, nothing would show an outsider.
    urgent.finish();
    urgent.start(STEADY);
    lower.wait_held();
    urgent.wait_slice(Modest);
    leave_all([urgent, lower]);
}
