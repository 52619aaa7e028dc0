//! How far into submitted work each level reaches, and which level is chosen.

use xsched_tests::{Program, library};

use crate::client::{BURSTS, let_work_escape};
use crate::rig::Rig;

at_each_level! {
    a_deep_queue_stops_when_held [1, 2, 3],
    only_level_3_stops_a_running_kernel [3],
    a_lone_program_is_left_as_the_driver_made_it [],
}

fn a_deep_queue_stops_when_held(rig: &Rig) {
    const STEPS: u32 = 100;
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    client.start(&format!("kernel micros=5000 steps={STEPS} batch={STEPS}"));
    client.advance(2);
    holder.spin();
    client.wait_held();
    let at_the_hold = client.finished();
    (0..4).for_each(|_| let_work_escape());
    client.assert_stands_still("the queue");
    // What is in flight at level 1, what has passed its gate at level 2, what was about to end at level 3.
    let most = [4, 2, 1][usize::from(rig.level) - 1];
    let finished = client.finished();
    assert!(finished < STEPS && finished - at_the_hold <= most, "from {at_the_hold} to {finished}");
    holder.stop_spinning();
    client.leave();
}

fn only_level_3_stops_a_running_kernel(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    client.spin();
    let_work_escape();
    holder.spin();
    client.wait_held();
    let_work_escape();
    client.request("raise", "raised");
    if rig.level == 3 {
        client.assert_ran_nothing("the kernel that saw its flag");
    } else {
        client.finish();
    }
    holder.stop_spinning();
    client.leave();
}

#[test]
fn level_3_stops_what_was_queued_before_any_rival_came() {
    let rig = Rig::new(3);
    let mut holder = rig.spawn(&rig.holder());
    let mut client = rig.spawn(&rig.client(0));
    client.prepare("await steps=1 wait=never");
    holder.prepare("await steps=1");
    client.go();
    client.wait_submitted(1);
    holder.go();
    client.wait_held();
    let_work_escape();
    client.request("raise", "raised");
    client.assert_ran_nothing("the kernel that saw its flag");
    holder.stop_spinning();
    client.leave();
}

#[test]
fn a_kernel_goes_on_where_it_was_after_many_interrupts() {
    let rig = Rig::new(3);
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    let holds = client.unit().holds;
    holder.start(BURSTS);
    client.run("kernel steps=1 micros=300000");
    assert!(client.leave().holds >= holds + 3);
}

/// A program whose driver is `flawed` is held at `level`, says why at most once, and computes right.
#[track_caller]
fn assert_falls_to(level: u8, rig: &Rig, flawed: impl Fn(Program) -> Program) {
    let [mut urgent, mut client] = rig.join([rig.client(1), flawed(rig.client(0))]);
    urgent.start(BURSTS);
    client.start("mixed");
    client.wait_holds(3);
    urgent.finish();
    client.finish();
    client.wait_idle();

    client.prepare("kernel steps=4");
    urgent.spin();
    client.go();
    client.wait_held();
    client.assert_ran_nothing("held work");
    urgent.stop_spinning();
    let outcome = client.child.finish();
    assert!(outcome.assert_success().warnings().len() <= 1, "{outcome}");
    assert_eq!(rig.domain.assert_scheduled(outcome.pid).level, level, "{outcome}");
}

pub fn with_flaws(flaws: &str) -> impl Fn(Program) -> Program {
    move |program| program.env("STANDIN_CUDA_FLAWS", flaws)
}

#[test]
fn refused_controls_mean_level_2() {
    not_on_gpu!();
    assert_falls_to(2, &Rig::new(3), with_flaws("refuse-controls"));
}

#[test]
fn a_slice_that_is_accepted_and_ignored_means_level_2() {
    not_on_gpu!();
    assert_falls_to(2, &Rig::new(3), with_flaws("ignore-slice"));
}

/// As under MPS or WSL.
#[test]
fn a_driver_that_shows_no_channels_means_level_2() {
    not_on_gpu!();
    assert_falls_to(2, &Rig::new(3), |program| program.preloads([library()]));
}

#[test]
fn neither_controls_nor_gates_mean_level_1() {
    not_on_gpu!();
    assert_falls_to(1, &Rig::new(3), with_flaws("refuse-controls,no-wait-value"));
}

#[test]
fn no_gates_under_a_limit_of_2_mean_level_1() {
    not_on_gpu!();
    assert_falls_to(1, &Rig::new(2), with_flaws("no-wait-value"));
}

#[test]
fn level_3_needs_no_gates() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut holder, mut client] = rig.join([rig.holder(), with_flaws("no-wait-value")(rig.client(0))]);
    holder.start(BURSTS);
    client.start("mixed");
    client.wait_holds(3);
    client.leave();
}

fn a_lone_program_is_left_as_the_driver_made_it(rig: &Rig) {
    let [mut client] = rig.join([rig.client(0)]);
    // With no window and no gates, all of this is in the driver at once.
    client.start("kernel micros=10000 steps=500 batch=500 wait=abandon");
    client.wait_contexts("queued deeply", |context| context.backlog.as_secs() >= 3);
    client.wait_slice(sched_core::model::Slice::Stock);
    assert_eq!(client.contexts()[0].disables, 0);
    assert_eq!(client.leave().holds, 0);
}
