//! Commands that are cancelled through a failed user event. `cancel.c` checks that they did not run, that their
//! queues work afterwards, and that no event is left over.

use xsched_tests::opencl::{C, Client, client, compile_layer, on_pocl};
use xsched_tests::{Domain, Program};

use crate::{NEVER_RUNS, URGENT, release};

/// Those that see their commands fail even if nothing runs, and how many rounds are soon done.
const SCENARIOS: [(&str, u32); 8] = [
    ("one", 300),
    ("chain", 100),
    ("across-queues", 100),
    ("out-of-order", 100),
    ("two-events", 100),
    ("beside-work", 30),
    ("blocking", 5),
    ("unseen", 3),
];
const FROM_CALLBACK: (&str, u32) = ("from-callback", 100);

/// On PoCL, since what a failure does is up to the driver. Memory that has been freed is overwritten.
fn cancel(domain: &Domain) -> Program {
    let program = on_pocl(C::Cancel.linked(domain));
    program.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165")
}

fn slowly(domain: &Domain, program: Program) -> Program {
    program
        .env("OPENCL_LAYERS", compile_layer(domain.scratch(), include_str!("../../c/slow_failures.c"), &[]))
}

fn playing(program: &Program, (scenario, rounds): (&str, u32)) -> Program {
    program.clone().args([scenario, &rounds.to_string()])
}

#[track_caller]
fn assert_survives(domain: &Domain, program: &Program) {
    let outcome = program.run();
    assert_eq!(outcome.assert_clean().stdout, "cancelled\nok\n");
    domain.assert_scheduled(outcome.pid);
}

#[test]
fn a_lone_program_cancels_as_it_does_unloaded() {
    let domain = Domain::new();
    let program = cancel(&domain);
    for scenario in SCENARIOS.into_iter().chain([FROM_CALLBACK]) {
        playing(&program, scenario).unloaded().run().assert_success();
        assert_survives(&domain, &playing(&program, scenario));
    }
}

#[test]
fn a_program_cancels_under_constant_preemption() {
    let domain = Domain::new();
    let program = cancel(&domain);
    let urgent = Client::pulsing(&on_pocl(client(&domain)).priority(URGENT));
    for (scenario, rounds) in SCENARIOS.into_iter().chain([FROM_CALLBACK]) {
        assert_survives(&domain, &playing(&program, (scenario, rounds.min(20))));
    }
    urgent.finish(&domain);
}

#[test]
fn a_held_program_cancels_at_once_and_goes_on_after_the_hold() {
    let domain = Domain::new();
    let program = cancel(&domain).priority(NEVER_RUNS);
    for (scenario, _) in SCENARIOS {
        let mut held = playing(&program, (scenario, 2)).spawn();
        held.expect("cancelled");
        release(&domain, &held);
        held.expect("ok");
        assert!(domain.assert_scheduled(held.finish().assert_clean().pid).holds > 0, "{scenario}");
    }
}

#[test]
fn held_work_before_a_cancelled_command_keeps_its_place() {
    let domain = Domain::new();
    let mut held = playing(&cancel(&domain), ("behind-held-work", 1)).priority(NEVER_RUNS).spawn();
    held.expect("cancelled");
    held.expect("queued");
    release(&domain, &held);
    held.expect("ok");
    domain.assert_scheduled(held.finish().assert_clean().pid);
}

#[test]
fn no_gate_opens_while_a_failure_spreads() {
    let domain = Domain::new();
    let program = slowly(&domain, cancel(&domain));
    let check = || {
        for (scenario, rounds) in SCENARIOS.into_iter().chain([FROM_CALLBACK]) {
            assert_survives(&domain, &playing(&program, (scenario, rounds.min(5))));
        }
    };
    check();
    let urgent = Client::pulsing(&on_pocl(client(&domain)).priority(URGENT));
    check();
    urgent.finish(&domain);
}

#[test]
fn nor_does_one_that_was_left_closed_at_exit() {
    let domain = Domain::new();
    let outcome = playing(&slowly(&domain, cancel(&domain)), ("at-exit", 1)).run();
    assert_eq!(outcome.assert_clean().stdout, "cancelled\n");
    domain.assert_scheduled(outcome.pid);
}
