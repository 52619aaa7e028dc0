//! `xserver` and `xcli`. Each test talks to a server of its own, on a free port or in a network of its own.

mod access;
mod effects;
mod lifetime;
mod routes;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use xsched_tests::{Child, Domain, Outcome, Program, TIMEOUT, artifact};

/// The command under another of its names.
fn named(domain: &Domain, name: &str) -> Program {
    let link = domain.scratch().join(name);
    if fs::symlink_metadata(&link).is_err() {
        symlink(artifact("xsched", "xsched"), &link).expect("the scratch folder is writable");
    }
    Program::new(link).env("XSCHED_DOMAIN", domain.path())
}

struct Server<'a> {
    domain: &'a Domain,
    child: Child,
    port: u16,
}

impl<'a> Server<'a> {
    fn start(domain: &'a Domain, policy: &str) -> Self {
        Self::of(domain, &named(domain, "xserver").args([policy, "0"]))
    }

    fn of(domain: &'a Domain, program: &Program) -> Self {
        let mut child = program.spawn();
        let url = child.line();
        let port = url.strip_prefix("http://127.0.0.1:").and_then(|port| port.parse().ok());
        Self { domain, child, port: port.unwrap_or_else(|| panic!("not on loopback: {url}")) }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).expect("it listens");
        stream.set_read_timeout(Some(TIMEOUT)).expect("it is not zero");
        stream
    }

    /// The last status, and the body if there is one.
    #[track_caller]
    fn send(&self, request: &str) -> (u16, Value) {
        let (mut stream, mut answer) = (self.connect(), String::new());
        stream.write_all(request.as_bytes()).expect("it reads");
        stream.read_to_string(&mut answer).expect("it answers with text");
        let answer = answer.trim_start_matches("HTTP/1.1 100 Continue\r\n\r\n");
        let (head, body) = answer.split_once("\r\n\r\n").expect("a head");
        let body = if body.is_empty() { Value::Null } else { serde_json::from_str(body).expect("JSON") };
        (head[9..12].parse().expect("a status"), body)
    }

    #[track_caller]
    fn get(&self, path: &str) -> (u16, Value) {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    #[track_caller]
    fn post(&self, target: &str, body: &str) -> (u16, Value) {
        self.send(&format!("POST {target} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
    }

    #[track_caller]
    fn hint(&self, hint: Value) {
        assert_eq!(self.post("/hint", &hint.to_string()), success(), "{hint}");
    }

    #[track_caller]
    fn queues_of(&self, pid: u32) -> Vec<Value> {
        let all = self.get("/xqueues").1["xqueues"].as_array().expect("an array").clone();
        all.into_iter().filter(|queue| queue["pid"] == pid).collect()
    }

    /// The handle of a queue of `pid` that has work.
    #[track_caller]
    fn busy_queue(&self, pid: u32) -> u64 {
        let find = || self.queues_of(pid).into_iter().find(|queue| queue["ready"] == true);
        let queue = crate::client::wait_for("listed as ready", find, Option::is_some);
        queue.and_then(|queue| queue["handle"].as_u64()).expect("an integer")
    }

    fn client(&self, words: &str) -> Program {
        named(self.domain, "xcli").args(["-p", &self.port.to_string()]).args(words.split_whitespace())
    }

    /// Runs `xcli`, which must succeed in silence, and returns its output.
    #[track_caller]
    fn xcli(&self, words: &str) -> String {
        let outcome = self.client(words).run();
        assert!(outcome.stderr.is_empty(), "{outcome}");
        outcome.assert_success().stdout.clone()
    }

    #[track_caller]
    fn stop(self, signal: i32) -> Outcome {
        self.child.signal(signal);
        self.child.finish()
    }
}

fn success() -> (u16, Value) {
    (200, json!({"info": "success"}))
}

fn error(status: u16, why: &str) -> (u16, Value) {
    (status, json!({"error": why}))
}

#[track_caller]
fn assert_fails(program: &Program, status: i32, why: &str) {
    let outcome = program.run();
    assert!(outcome.status.code() == Some(status) && outcome.stderr.contains(why), "no {why:?} in {outcome}");
}

/// A network namespace, whose only addresses are loopback and [`Self::OUTSIDE`].
struct Network(Child);

impl Network {
    const OUTSIDE: &str = "192.0.2.1";

    /// `None` where the test may not make one.
    fn new() -> Option<Self> {
        let set_up =
            format!("ip link set lo up && ip address add {}/32 dev lo && echo up && cat", Self::OUTSIDE);
        let holder = Program::new("unshare").args(["--net", "sh", "-c", &set_up]);
        holder.run().status.success().then(|| {
            let mut child = holder.spawn();
            child.expect("up");
            Self(child)
        })
    }

    fn inside(&self, program: Program) -> Program {
        program.through(["nsenter", &format!("--net=/proc/{}/ns/net", self.0.pid())])
    }
}
