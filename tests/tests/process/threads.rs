//! Cancellation, `errno`, and the end of the program's last thread.

use xsched_tests::Program;

use crate::build;
use crate::handlers::with_lockless_driver;
use crate::rig::Rig;

/// The driver has no thread and makes no system call, so all such effects are ours.
fn scenario(rig: &Rig, name: &str) -> Program {
    with_lockless_driver(rig, build(rig, "threads", include_str!("threads.c"))).arg(name)
}

/// Runs alone, and under a cap, which has it wait in our hooks.
#[track_caller]
fn assert_as_unloaded(name: &str, stdout: &str) {
    for cap in ["100", "30"] {
        let rig = Rig::new(2);
        let outcome = scenario(&rig, name).env("XSCHED_CAP", cap).run_same_as_unloaded();
        assert_eq!(outcome.assert_clean().stdout, stdout);
        rig.domain.assert_scheduled(outcome.pid);
    }
}

#[test]
fn a_call_that_succeeds_leaves_errno_alone() {
    assert_as_unloaded("errno", "");
}

#[test]
fn no_hook_is_a_cancellation_point() {
    assert_as_unloaded("cancel", "done 1, cancelled 1\n");
}

#[test]
fn reads_and_waits_for_signals_can_still_be_cancelled() {
    assert_as_unloaded("cancel-waits", "cancelled 1\ncancelled 1\n");
}

#[test]
fn the_process_ends_with_the_programs_last_thread_and_not_before() {
    assert_as_unloaded("leave", "exit handler\n");
    assert_as_unloaded("heir", "last thread\nexit handler\n");
}

#[test]
fn it_also_ends_if_it_is_profiled_and_runs_unscheduled() {
    let rig = Rig::new(2);
    let program = scenario(&rig, "leave").env("XSCHED_PROFILE", rig.domain.scratch().join("profile"));
    rig.domain.assert_scheduled(program.run().assert_success().pid);
    let outcome = program.env("XSCHED_DOMAIN", "/dev/null/domain").run();
    assert_eq!(outcome.assert_one_warning(&["unscheduled"]).stdout, "exit handler\n");
}
