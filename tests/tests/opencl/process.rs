//! Signals, forks, execs and exits.

use std::fs;

use xsched_tests::opencl::{C, Client, echo_until_in_table, start_echo};
use xsched_tests::{Domain, Outcome, on_gpu, skip};

use crate::{NEVER_RUNS, URGENT, gated};

#[track_caller]
fn scheduled_and_as_unloaded(scenario: &str) -> Outcome {
    let domain = Domain::new();
    let outcome = C::Process.linked(&domain).arg(scenario).run_same_as_unloaded();
    domain.assert_scheduled(outcome.pid);
    outcome
}

#[test]
fn signal_handlers_and_masks_stay_the_programs() {
    scheduled_and_as_unloaded("handlers").assert_clean();
}

#[test]
fn signals_that_the_program_waits_for_reach_it() {
    if on_gpu() {
        skip!("NVIDIA's driver starts threads of its own at any time");
    }
    scheduled_and_as_unloaded("waited-signals").assert_clean();
}

#[test]
fn destructors_and_exit_handlers_may_use_the_device() {
    if on_gpu() {
        skip!("NVIDIA's driver shuts down in an exit handler of its own");
    }
    let outcome = scheduled_and_as_unloaded("destructors");
    assert_eq!(
        outcome.assert_clean().stdout,
        "thread\nthread-local destructor\natexit\natexit\nstatic destructor\n"
    );
}

#[test]
fn a_program_that_skips_its_exit_handlers_is_reported_too() {
    assert_eq!(scheduled_and_as_unloaded("leave-abruptly").status.code(), Some(42));
}

#[test]
fn a_signal_handler_may_exit_at_any_moment() {
    let domain = Domain::new();
    let program = C::Process.linked(&domain).arg("leave-on-signal");
    let urgent = Client::pulsing(&gated(&domain, URGENT));
    for _ in 0..if on_gpu() { 2 } else { 30 } {
        let child = start_echo(&program);
        child.signal(libc::SIGTERM);
        let outcome = child.finish();
        assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(42), ""), "{outcome}");
        domain.assert_scheduled(outcome.pid);
    }
    urgent.finish(&domain);
}

#[test]
fn the_exit_of_a_child_that_shares_its_memory_is_not_the_programs() {
    let domain = Domain::new();
    let mut parent = start_echo(&C::Process.linked(&domain).arg("spawn-children"));
    assert_eq!(parent.ask("again"), "ok");
    assert_eq!((domain.units().len(), domain.reports().len()), (1, 0));
    assert_eq!(domain.assert_scheduled(parent.finish().assert_clean().pid).commands, 6);
}

#[test]
fn forked_workers_are_processes_of_their_own() {
    let domain = Domain::new();
    let mut parent = C::Process.linked(&domain).arg("fork-workers").spawn();
    let workers: [u32; 3] = [(); 3].map(|()| parent.line().parse().expect("a pid"));
    for worker in workers {
        domain.unit(worker);
    }
    parent.finish().assert_clean();
    assert_eq!(workers.map(|worker| domain.assert_scheduled(worker).commands), [2; 3]);
    assert_eq!(domain.reports().len(), 3, "the parent used no device");
}

#[test]
fn a_busy_parent_keeps_its_place_when_forked_children_exit() {
    let domain = Domain::new();
    let mut urgent = Client::busy(&gated(&domain, URGENT));
    let mut low = Client::start(&gated(&domain, 0));
    low.request("in-order");
    domain.wait_until_held(low.pid());
    for _ in 0..10 {
        urgent.request("fork");
        low.request("fork");
        assert_eq!(domain.units().len(), 2);
    }
    urgent.request("round");
    assert_eq!(low.pending(), 100);
    urgent.finish(&domain);
    low.request("check");
    low.finish(&domain);
    assert_eq!(domain.reports().len(), 2, "the children used no device");
}

#[test]
fn exec_carries_over_neither_a_turn_nor_a_descriptor() {
    let domain = Domain::new();
    let mut urgent = Client::busy(&gated(&domain, URGENT));
    let mut low = Client::start(&gated(&domain, 0));
    low.request("in-order");
    domain.wait_until_held(low.pid());
    let entries = |pid| domain.units().iter().filter(|unit| unit.pid == pid).count();
    let tables_open = |pid| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).expect("the process lives").flatten();
        open.filter(|fd| fs::read_link(fd.path()).is_ok_and(|file| file == domain.table())).count()
    };
    assert_eq!((entries(urgent.pid()), tables_open(urgent.pid())), (1, 1));

    // The new program has no queue until it is asked for work.
    urgent.request("exec idle");
    assert_eq!((entries(urgent.pid()), tables_open(urgent.pid())), (0, 0));
    low.request("check");
    urgent.become_busy();
    assert_eq!((entries(urgent.pid()), tables_open(urgent.pid())), (1, 1));
    urgent.finish(&domain);
    low.finish(&domain);
}

#[test]
fn a_program_exits_with_its_own_status_while_its_work_is_held() {
    let domain = Domain::new();
    let mut urgent = Client::busy(&gated(&domain, URGENT));
    let program = C::Process.linked(&domain).arg("leave-work").max_level(2);
    for priority in [0, NEVER_RUNS] {
        let mut held = program.clone().priority(priority).spawn();
        held.expect("queued");
        domain.wait_until_held(held.pid());
        let outcome = held.finish();
        assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(42), ""), "{outcome}");
        assert!(domain.assert_scheduled(outcome.pid).holds > 0);
        urgent.request("round");
    }
    urgent.finish(&domain);
}

#[test]
fn a_program_that_closes_every_descriptor_joins_again() {
    if on_gpu() {
        skip!("NVIDIA's driver needs its own descriptors");
    }
    let domain = Domain::new();
    let mut daemon = C::Process.linked(&domain).arg("close-descriptors").spawn();
    daemon.expect("ok");
    echo_until_in_table(&domain, &mut daemon);
    let mut urgent = Client::busy(&gated(&domain, URGENT));
    daemon.send("again");
    domain.wait_until_held(daemon.pid());
    urgent.request("idle");
    domain.assert_scheduled(daemon.finish().assert_clean().pid);
    urgent.finish(&domain);
}
