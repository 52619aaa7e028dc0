//! `xsched serve` and `xserver` beside a thousand clients that stall.
//!
//! A server that made new clients wait for those would need minutes, and so fail by the harness's timeout.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::{fs, ptr};

use xsched_tests::{Child, Domain, TIMEOUT, skip, wait_until};

use crate::ask::ask;
use crate::xsched;

const CLIENTS: usize = 1000;

struct Kind {
    words: &'static str,
    /// A route that reads the table.
    path: &'static str,
    /// What its answer has under the policy LAX.
    under_lax: &'static str,
}

const SERVE: Kind = Kind { words: "serve --listen 0", path: "/metrics", under_lax: r#"policy="LAX""# };
const XSERVER: Kind = Kind { words: "xserver LAX 0", path: "/policy", under_lax: r#"{"policy":8}"# };

struct Server {
    kind: &'static Kind,
    child: Child,
    address: String,
    domain: Domain,
}

impl Server {
    /// `limits` are those on its descriptors, as `SOFT:HARD`.
    fn start(kind: &'static Kind, limits: &str) -> Self {
        let domain = Domain::new();
        ask(&domain, "policy LAX");
        let command = xsched(&domain).args(kind.words.split(' '));
        let mut child = command.through(["prlimit", &format!("--nofile={limits}")]).spawn();
        let address = child.line().replace("http://", "").replace("/metrics", "");
        Self { kind, child, address, domain }
    }

    fn send(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).expect("it listens");
        stream.set_read_timeout(Some(TIMEOUT)).expect("it is not zero");
        stream.write_all(bytes.as_bytes()).expect("the socket has room");
        stream
    }

    fn request(&self) -> String {
        format!("GET {} HTTP/1.1\r\n\r\n", self.kind.path)
    }

    fn stall(&self, after: &str) -> Vec<TcpStream> {
        (0..CLIENTS).map(|_| self.send(after)).collect()
    }

    #[track_caller]
    fn assert_answer(&self, stream: TcpStream) {
        let answer = answer_on(stream);
        assert!(answer.starts_with("HTTP/1.1 200 ") && answer.contains(self.kind.under_lax), "{answer}");
    }

    #[track_caller]
    fn assert_answers(&self) {
        self.assert_answer(self.send(&self.request()));
    }

    /// The server needs a free descriptor to open the new table.
    #[track_caller]
    fn assert_follows_a_new_table(&self) {
        fs::remove_dir_all(self.domain.path()).expect("it is ours");
        ask(&self.domain, "policy LAX");
        self.assert_answers();
    }

    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.pid())).expect("it runs").count()
    }
}

#[track_caller]
fn answer_on(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).expect("it answers with text");
    answer
}

/// Sets the soft limit on the descriptors of `pid`, which is 0 for ourselves, within its hard limit.
/// Returns the limit that it then has.
fn allow_descriptors(pid: u32, count: u64) -> u64 {
    let (pid, mut limit) = (pid.cast_signed(), libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: these calls only read and write `limit`.
    unsafe {
        assert_eq!(libc::prlimit(pid, libc::RLIMIT_NOFILE, ptr::null(), &mut limit), 0);
        limit.rlim_cur = count.min(limit.rlim_max);
        assert_eq!(libc::prlimit(pid, libc::RLIMIT_NOFILE, &limit, ptr::null_mut()), 0);
    }
    limit.rlim_cur
}

/// Whether this process can hold the clients of all tests of this file at once.
fn has_room() -> bool {
    allow_descriptors(0, 8192) == 8192
}

fn stalled_clients_keep_nobody_out(kind: &'static Kind) {
    let post = "POST /policy?policy=1 HTTP/1.1\r\n";
    for limits in ["1024:4096", "1024:1024"] {
        let server = Server::start(kind, limits);
        for sent in [
            "",
            "GET /metrics HTTP/1.1\r\nHo",
            &format!("{post}Content-Length: 100\r\n\r\nhalf"),
            &format!("{post}Transfer-Encoding: chunked\r\n\r\n4\r\nha"),
            // These never read their answers.
            &server.request(),
        ] {
            let _stalled = server.stall(sent);
            server.assert_answers();
            server.assert_follows_a_new_table();
        }
    }
}

#[test]
fn a_thousand_stalled_clients_keep_nobody_from_serve() {
    if !has_room() {
        skip!("needs 8192 descriptors");
    }
    stalled_clients_keep_nobody_out(&SERVE);
}

#[test]
fn a_thousand_stalled_clients_keep_nobody_from_xserver() {
    if !has_room() {
        skip!("needs 8192 descriptors");
    }
    stalled_clients_keep_nobody_out(&XSERVER);
}

#[test]
fn far_more_clients_than_descriptors_cost_neither_the_table_nor_a_clean_end() {
    if !has_room() {
        skip!("needs 8192 descriptors");
    }
    let server = Server::start(&XSERVER, "100:100");
    let _stalled = server.stall("");
    // A change also needs descriptors to find the client's user.
    let answer = answer_on(server.send("POST /policy?policy=5 HTTP/1.1\r\n\r\n"));
    assert_eq!(ask(&server.domain, "policy"), "share\n", "{answer}");
    server.child.signal(libc::SIGTERM);
    assert_eq!(server.child.finish().assert_success().stderr, "");
    assert_eq!(ask(&server.domain, "policy"), "LAX\n");
}

#[test]
fn a_server_recovers_when_it_runs_out_of_descriptors() {
    if !has_room() {
        skip!("needs 8192 descriptors");
    }
    for kind in [&SERVE, &XSERVER] {
        let server = Server::start(kind, "4096:4096");
        let when_idle = server.descriptors();
        allow_descriptors(server.child.pid(), 200);
        let stalled = server.stall("");
        server.assert_answers();
        server.assert_follows_a_new_table();

        allow_descriptors(server.child.pid(), 0);
        let waiting = server.send(&server.request());
        wait_until("it has closed the stalled clients", || server.descriptors() <= when_idle + 1);
        allow_descriptors(server.child.pid(), 200);
        server.assert_answer(waiting);
        drop(stalled);
    }
}

#[test]
fn a_client_may_stop_sending_or_leave_before_its_answer() {
    for kind in [&SERVE, &XSERVER] {
        let server = Server::start(kind, "1024:1024");
        // The first write to a client that has left resets the connection, and the second could raise SIGPIPE.
        server.child.signal(libc::SIGSTOP);
        server.child.wait_until_still();
        drop(server.send("POST /hint HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"));
        let half_closed = server.send(&server.request());
        half_closed.shutdown(Shutdown::Write).expect("it is connected");
        server.child.signal(libc::SIGCONT);
        server.assert_answer(half_closed);
        server.assert_answers();
    }
}

#[test]
fn a_head_is_refused_once_it_is_too_long_though_it_has_not_ended() {
    let server = Server::start(&SERVE, "1024:1024");
    let start = format!("GET /metrics HTTP/1.1\r\n{}", "a: b\r\n".repeat(1300));
    let filled_to = |length: usize| format!("{start}c:{}", "d".repeat(length - start.len() - 2));
    server.assert_answer(server.send(&(filled_to(8188) + "\r\n\r\n")));
    for head in [filled_to(8189) + "\r\n\r\n", filled_to(9000)] {
        let answer = answer_on(server.send(&head));
        assert!(answer.starts_with("HTTP/1.1 431 "), "{answer}");
    }
}
