//! `xsched top`, in a real terminal.

use std::process::Command;

use sched_core::model::State;
use xsched_tests::{Domain, artifact, wait_until};

use crate::client::{STEADY, leave_all};
use crate::pty::Pty;
use crate::rig::{Rig, URGENT};
use crate::xsched;

const HELP: &[&str] = &["q quit", "select"];

/// The command with no arguments, for a [`Pty`].
pub fn command(domain: &Domain) -> Command {
    let mut command = Command::new(artifact("xsched", "xsched"));
    command.env_clear().env("XSCHED_DOMAIN", domain.path()).env("XSCHED_CONFIG", "/dev/null");
    command
}

fn top(domain: &Domain, no_color: &str) -> Pty {
    let mut command = command(domain);
    command.env("NO_COLOR", no_color);
    start(command)
}

pub fn start(mut command: Command) -> Pty {
    command.arg("top");
    let mut top = Pty::spawn(command);
    top.expect(HELP);
    top
}

#[test]
fn it_shows_programs_that_come_later_and_its_keys_steer_them() {
    let rig = Rig::new(2);
    let mut top = top(&rig.domain, "");
    top.expect(&["No program"]);
    let [mut urgent, mut low] = rig.join([rig.client(URGENT), rig.client(0)]);
    let (urgent_pid, low_pid) = (format!(" {} ", urgent.pid), format!(" {} ", low.pid));
    low.start(STEADY);
    urgent.start(STEADY);
    top.expect(&[&low_pid, "held", &urgent_pid]);
    top.expect(&[&low_pid, "cuda-client", "×"]);
    top.expect(&[&urgent_pid, "cuda-client", "▇"]);

    top.press("jr20\r+");
    rig.domain.wait_for(low.pid, "raised", |unit| unit.priority == 21);
    top.expect(&[&urgent_pid, " 10  held", &low_pid]);
    top.press("p");
    rig.domain.wait_for(low.pid, "paused", |unit| unit.state == State::Paused);
    top.expect(&[&low_pid, "cuda-client", "="]);
    top.press("p");
    rig.domain.wait_for(low.pid, "running", |unit| unit.state == State::Running);

    urgent.child.send("finish");
    low.finish();
    urgent.digest();
    for client in [urgent, low] {
        rig.assert_scheduled(&client.child.finish());
    }
    top.expect(&["No program"]);
}

#[test]
fn its_keys_reach_a_whole_job_or_one_of_its_processes() {
    let rig = Rig::new(2);
    let worker = || rig.client(0).env("XSCHED_JOB", "pair").env("XSCHED_NAME", "workers");
    let workers = rig.join([worker(), worker()]);
    let mut top = top(&rig.domain, "");
    top.expect(&["2 processes in 1 job"]);
    top.expect(&[">", "workers", "2 processes"]);
    let wait_for = |wanted: [(i32, bool); 2]| {
        rig.domain.wait_for_units(&format!("{wanted:?}"), |units| {
            let mut found: Vec<_> = units.iter().map(|unit| (unit.priority, unit.paused)).collect();
            found.sort_unstable();
            found == wanted
        })
    };
    top.press("+p");
    wait_for([(1, true), (1, true)]);
    top.press("pj+");
    wait_for([(1, false), (2, false)]);
    leave_all(workers);
}

#[test]
fn it_follows_a_program_that_is_stopped_and_a_domain_that_is_deleted() {
    let rig = Rig::new(2);
    let [mut client] = rig.join([rig.client(0)]);
    client.start(STEADY);
    let mut top = top(&rig.domain, "");
    top.expect(&["▇▇"]);
    client.child.signal(libc::SIGSTOP);
    top.expect(&["cuda-client", "··· "]);
    std::fs::remove_dir_all(rig.domain.path()).unwrap();
    top.expect(&["No program"]);
    client.child.signal(libc::SIGCONT);
    top.expect(&["cuda-client", "▇▇▇ "]);
    client.finish();
    rig.assert_scheduled(&client.child.finish());
}

#[test]
fn every_way_out_restores_the_terminal() {
    let domain = Domain::new();
    let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT].map(Err);
    for way in [Ok("q"), Ok("\x03")].into_iter().chain(signals) {
        let mut top = top(&domain, "");
        assert!(!top.is_restored());
        match way {
            Ok(keys) => top.press(keys),
            Err(signal) => top.signal(signal),
        }
        assert!(top.wait().success(), "{way:?}");
        wait_until("the terminal is restored", || top.is_restored());
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_it_is_continued() {
    let domain = Domain::new();
    let mut top = top(&domain, "");
    top.press("\x1a");
    wait_until("it has stopped in a restored terminal", || top.is_restored() && top.is_stopped());
    top.signal(libc::SIGCONT);
    top.expect(HELP);
    assert!(!top.is_restored());
}

#[test]
fn it_ends_without_a_panic_when_the_terminal_hangs_up() {
    let domain = Domain::new();
    let mut top = top(&domain, "");
    top.hang_up();
    assert!(matches!(top.wait().code(), Some(0 | 1)));
}

#[test]
fn it_follows_the_size_of_the_terminal() {
    let domain = Domain::new();
    let mut top = top(&domain, "");
    top.resize(20, 6);
    top.expect(&["STATE  "]);
    top.resize(140, 40);
    top.expect(&["DEADLINE", "COMMAND"]);
    wait_until("the help is at the bottom", || top.screen().contents_between(39, 0, 39, 6) == "q quit");
}

#[test]
fn no_color_is_honoured() {
    let domain = Domain::new();
    for (no_color, is_plain) in [("", false), ("1", true)] {
        let color = top(&domain, no_color).screen().cell(23, 0).unwrap().fgcolor();
        assert_eq!(color == vt100::Color::Default, is_plain);
    }
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    let outcome = xsched(&Domain::new()).arg("top").run();
    assert!(outcome.status.code() == Some(1) && outcome.stdout.is_empty(), "{outcome}");
    assert!(outcome.stderr.contains("needs a terminal") && outcome.stderr.contains("xsched ps"), "{outcome}");
}
