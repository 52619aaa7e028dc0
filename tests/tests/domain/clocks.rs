//! Programs, and the command, to which libfaketime tells another time.

use std::path::PathBuf;

use serde_json::Value;
use xsched_tests::opencl::{C, Client, client, start_echo};
use xsched_tests::{Domain, Program, artifact, library, skip};

use crate::assert_yields_to_a_newcomer;

/// Ahead, behind, frozen, fast and slow.
const CLOCKS: [&str; 5] = ["+400d", "-400d", "2020-01-01 00:00:00", "+0 x1000", "+0 x0.001"];

fn libfaketime() -> PathBuf {
    format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH).into()
}

fn faked(program: Program, clock: &str) -> Program {
    program.env("FAKETIME", clock).env("FAKETIME_DONT_FAKE_MONOTONIC", "0")
}

/// Runs `test` with each clock, with the two preloads in one order or the other.
fn with_each_clock(test: impl Fn(&Domain, &dyn Fn(Program) -> Program)) {
    if !libfaketime().exists() {
        skip!("libfaketime is not installed");
    }
    for (index, clock) in CLOCKS.into_iter().enumerate() {
        let mut preloads = [library(), libfaketime()];
        preloads.rotate_left(index % 2);
        eprintln!("FAKETIME={clock:?} with {preloads:?}");
        test(&Domain::new(), &|program| faked(program, clock).preloads(&preloads));
    }
}

#[test]
fn a_program_gives_way_whatever_its_clock() {
    with_each_clock(|domain, fake| {
        let mut echo = start_echo(&fake(C::Echo.linked(domain)));
        assert_yields_to_a_newcomer(domain, &mut echo);
        let report = domain.assert_scheduled(echo.finish().assert_clean().pid);
        assert!(report.holds > 0 && (1e-6..1000.0).contains(&report.held_seconds), "{report:?}");
    });
}

#[test]
fn a_program_holds_others_whatever_its_clock_until_it_is_stopped() {
    with_each_clock(|domain, fake| {
        let mut urgent = Client::busy(&fake(client(domain).priority(10)));
        let mut low = Client::start(&fake(client(domain)));
        low.request("in-order");
        domain.wait_until_held(low.pid());
        // Longer than a lease.
        urgent.request("round").request("round");
        assert!(low.pending() > 0);
        // Nobody wakes the other now: its own timeout must.
        urgent.signal(libc::SIGSTOP);
        low.request("check");
        assert!(low.finish(domain).holds > 0);
        // Killed, it would leave libfaketime's files in /dev/shm.
        urgent.signal(libc::SIGCONT);
        urgent.finish(domain);
    });
}

#[test]
fn the_command_sees_and_steers_whatever_its_clock() {
    if !libfaketime().exists() {
        skip!("libfaketime is not installed");
    }
    let domain = Domain::new();
    let busy = Client::busy(&client(&domain));
    for clock in CLOCKS {
        let ask = |words: &str| {
            let command = faked(Program::new(artifact("xsched", "xsched")), clock).preloads([libfaketime()]);
            command
                .env("XSCHED_DOMAIN", domain.path())
                .args(words.split(' '))
                .run()
                .assert_success()
                .stdout
                .clone()
        };
        let state = || serde_json::from_str::<Value>(&ask("ps --json")).unwrap()[0]["state"].clone();
        xsched_tests::wait_until(&format!("it is seen to run with {clock:?}"), || state() == "running");
        ask(&format!("pause {}", busy.pid()));
        assert_eq!(state(), "paused", "{clock}");
        ask(&format!("resume {}", busy.pid()));
    }
    busy.finish(&domain);
}
