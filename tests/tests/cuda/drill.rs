//! Programs of mixed priorities are killed, stopped, replaced and forked at seeded random moments.
//!
//! `XSCHED_TEST_SEED` and `XSCHED_TEST_EVENTS` choose another drill, or a longer one.

use std::time::Duration;
use std::{env, mem, thread};

use fastrand::Rng;
use xsched_tests::on_gpu;

use crate::client::{BURSTS, Client};
use crate::rig::Rig;

/// Those above 0 leave gaps, so that everybody can advance.
const PRIORITIES: [i32; 8] = [9, 0, 0, 5, 0, 0, 9, 0];
const LOWER_JOBS: [&str; 5] =
    ["kernel", "graph", "mixed stream=null", "events", "kernel micros=10000 batch=2"];

struct Member<'a> {
    client: Client<'a>,
    priority: i32,
    stopped: bool,
}

impl<'a> Member<'a> {
    fn new(rig: &'a Rig, priority: i32, rng: &mut Rng) -> Self {
        let mut member = Self { client: rig.spawn(&rig.client(priority)), priority, stopped: false };
        member.client.child.send(&member.first_request(rng));
        member
    }

    fn first_request(&self, rng: &mut Rng) -> String {
        match self.priority {
            0 => format!("start {}", LOWER_JOBS[rng.usize(..LOWER_JOBS.len())]),
            _ => format!("start {BURSTS} pause=30000"),
        }
    }

    fn started(mut self) -> Self {
        self.client.child.expect("started");
        self
    }

    fn set_stopped(&mut self, stopped: bool) {
        self.client.child.signal(if stopped { libc::SIGSTOP } else { libc::SIGCONT });
        self.stopped = stopped;
    }

    fn upset(&mut self, rig: &'a Rig, rng: &mut Rng) -> &'static str {
        let event = match self.stopped {
            true => ["continue", "continue", "kill"][rng.usize(..3)],
            false => ["stop", "stop", "stop", "kill", "exit", "return", "fork", "exec"][rng.usize(..8)],
        };
        match event {
            "stop" | "continue" => self.set_stopped(event == "stop"),
            "fork" => {
                self.client.request("fork say child", "child");
                self.client.child.line();
            }
            "exec" => {
                let request = format!("exec {}", self.first_request(rng));
                self.client.request(&request, "started");
            }
            _ => {
                let mut old = mem::replace(self, Self::new(rig, self.priority, rng)).client;
                match event {
                    "kill" => assert_eq!(old.child.kill().stderr, ""),
                    "return" => _ = old.leave(),
                    _ => {
                        old.child.send("exit 0");
                        old.child.finish().assert_clean();
                    }
                }
                self.client.child.expect("started");
            }
        }
        event
    }
}

pub fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |value| value.parse().expect("a number"))
}

at_each_level! {
    survivors_go_on_and_compute_right [3],
}

fn survivors_go_on_and_compute_right(rig: &Rig) {
    let seed = number("XSCHED_TEST_SEED", 1) + u64::from(rig.level);
    let (size, events) = if on_gpu() { (4, 10) } else { (PRIORITIES.len(), 24) };
    let rng = &mut Rng::with_seed(seed);
    let members: Vec<_> =
        PRIORITIES[..size].iter().map(|&priority| Member::new(rig, priority, rng)).collect();
    let mut members: Vec<_> = members.into_iter().map(Member::started).collect();

    for _ in 0..number("XSCHED_TEST_EVENTS", events) {
        thread::sleep(Duration::from_millis(rng.u64(..60)));
        let member = &mut members[rng.usize(..size)];
        let (pid, priority) = (member.client.pid, member.priority);
        eprintln!("{}: pid {pid} of priority {priority}", member.upset(rig, rng));
        members.iter_mut().filter(|member| !member.stopped).for_each(|member| member.client.advance(1));
    }

    members.iter_mut().for_each(|member| member.set_stopped(false));
    let holds: u64 = members.into_iter().rev().map(|member| member.client.leave().holds).sum();
    assert!(holds > 0, "nobody was ever held");
}
