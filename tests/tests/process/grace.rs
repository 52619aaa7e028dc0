//! A program that is told to end gets to save its work, and no more than that.

use std::fs;

use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use sched_core::model::State;
use sched_core::table::Cause;
use serde_json::Value;
use xsched_tests::{Child, Program, artifact, library, wait_until};

use crate::rig::Rig;
use crate::{build, pause};

fn saver(rig: &Rig) -> Program {
    build(rig, "saver", include_str!("saver.c"))
}

fn start(rig: &Rig, program: Program) -> Child {
    let mut child = program.spawn();
    child.expect("ready");
    rig.domain.wait_for(child.pid(), "a member", |_| true);
    child
}

fn start_paused(rig: &Rig, program: Program) -> Child {
    let child = start(rig, program);
    pause(&rig.domain, child.pid());
    rig.domain.wait_until_held(child.pid());
    child
}

#[track_caller]
fn assert_saves_and_ends(rig: &Rig, mut child: Child) {
    child.signal(SIGTERM);
    child.expect("saved");
    assert!(rig.assert_scheduled(&child.finish()).commands > 20);
}

at_each_level! {
    a_paused_program_saves [1, 2, 3],
    a_program_that_never_runs_saves [1, 2, 3],
    a_starved_program_saves_and_the_server_goes_on [1, 2, 3],
}

fn a_paused_program_saves(rig: &Rig) {
    assert_saves_and_ends(rig, start_paused(rig, saver(rig).args(["signal", "15"])));
}

fn a_program_that_never_runs_saves(rig: &Rig) {
    let program = saver(rig).args(["signal", "15"]);
    for program in
        [program.clone().priority(-256), program.env("XSCHED_POLICY", "SPUP").env("XSCHED_SHARE", "0")]
    {
        let child = start(rig, program);
        rig.domain.wait_until_held(child.pid());
        assert_saves_and_ends(rig, child);
    }
}

fn a_starved_program_saves_and_the_server_goes_on(rig: &Rig) {
    let [mut server] = rig.join([rig.holder()]);
    server.start("kernel micros=40000 batch=8");
    rig.domain.wait_until_busy(server.pid);
    let child = start(rig, saver(rig).args(["signal", "15"]));
    rig.domain.wait_until_held(child.pid());
    assert_saves_and_ends(rig, child);
    rig.domain.wait_for(server.pid, "running again", |unit| unit.state == State::Running);
}

#[test]
fn each_signal_counts_however_it_is_taken() {
    let rig = Rig::new(2);
    let (program, mut signals) =
        (saver(&rig), [SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGTERM].into_iter().cycle());
    let by_handler = ["signal", "sysv_signal", "sigaction"];
    let by_thread = ["sigwait", "sigwaitinfo", "sigtimedwait", "read", "checked-read", "readv", "fread"];
    for way in [&by_handler[..], &by_thread, &["asks-between-steps", "reads-between-steps"]].concat() {
        let signal = signals.next().unwrap();
        eprintln!("signal {signal} by {way}");
        let mut child = start_paused(&rig, program.clone().arg(way).arg(signal.to_string()));
        child.signal(signal);
        child.expect("saved");
    }
}

/// As behind a thin library, or in Python: the library comes into a program that has begun without it.
#[test]
fn it_is_the_same_if_the_library_is_loaded_late() {
    let rig = Rig::new(2);
    let program = build(&rig, "late", include_str!("late.c")).unloaded().arg(library());
    for when in ["before", "after", "by-plugin"] {
        let mut child = start_paused(&rig, program.clone().arg(when));
        child.signal(SIGTERM);
        child.expect("saved");
        rig.domain.assert_scheduled(child.finish().assert_clean().pid);
    }
}

#[test]
fn a_queue_with_the_priority_that_never_runs_runs_too() {
    let rig = Rig::new(2);
    let mut child = start(&rig, build(&rig, "late", include_str!("late.c")).arg(library()).arg("hinted"));
    rig.domain.wait_until_held(child.pid());
    child.signal(SIGTERM);
    child.expect("saved");
    rig.domain.assert_scheduled(child.finish().assert_clean().pid);
}

#[test]
fn a_runtimes_own_signals_begin_none() {
    let rig = Rig::new(2);
    let program = saver(&rig);
    for way in ["signal", "sigaction", "sigwait", "read"] {
        let mut child = start(&rig, program.clone().args(["own", way]));
        assert_eq!(child.ask("go"), "taken");
        pause(&rig.domain, child.pid());
        let unit = rig.domain.unit(child.pid());
        assert_eq!((unit.grace, unit.state), (0, State::Paused), "by {way}");
        child.signal(SIGUSR2);
        rig.domain.wait_for(child.pid(), "in its grace", |unit| unit.grace > 0);
    }
}

#[test]
fn the_settings_count_again_afterwards_and_only_sigterm_begins_another() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let xsched = |words: &[&str]| {
        Program::new(artifact("xsched", "xsched")).env("XSCHED_DOMAIN", rig.domain.path()).args(words).run()
    };
    let mut child = start_paused(&rig, saver(&rig).args(["signal", "2"]));
    let pid = child.pid();
    child.signal(SIGINT);
    child.expect("saved");
    let rows: Value = serde_json::from_str(&xsched(&["ps", "--json"]).stdout).unwrap();
    let left = rows[0]["grace_seconds"].as_f64().unwrap_or_default();
    assert!(rows[0]["state"] == "grace" && left > 0.0 && left <= 30.0, "{rows}");
    assert!(xsched(&["ps"]).stdout.contains("GRACE"));
    assert!(xsched(&["pause", &pid.to_string()]).assert_success().stderr.contains("only after its grace"));

    rig.domain.wait_for(pid, "paused again", |unit| unit.held && unit.held_by == Some(Cause::Pause));
    child.signal(SIGINT);
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    wait_until("it has taken the signal", || status().contains("ShdPnd:\t0000000000000000"));
    pause(&rig.domain, pid);
    assert_eq!(rig.domain.unit(pid).grace, 0);
    assert_saves_and_ends(&rig, child);
}
