//! What the routes answer and what `xcli` prints.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use xsched_tests::{Domain, gpu_turn, wait_until};

use super::{Server, assert_fails, error, named, success};
use crate::ask::{ODD_NAME_SHOWN, ask, start_oddly_named};
use crate::client::{STEADY, leave_all, wait_for};
use crate::rig::Rig;

/// The words of the line of `table` that has `handle`.
#[track_caller]
fn line_of(table: &str, handle: u64) -> Vec<&str> {
    let line = table.lines().find(|line| line.contains(&format!(" {handle:#x} ")));
    line.unwrap_or_else(|| panic!("no {handle:#x} in {table}")).split_whitespace().collect()
}

#[test]
fn queues_are_listed_with_their_state_until_their_process_dies() {
    let rig = Rig::new(2);
    let server = Server::start(&rig.domain, "HPF");
    assert_eq!(server.get("/xqueues"), (200, json!({"xqueues": [], "processes": []})));
    let [mut low, mut high] = rig.join([rig.client(0), rig.holder()]);
    low.start(STEADY);
    let handle = server.busy_queue(low.pid);

    let (status, one) = server.get(&format!("/xqueue/{handle:x}"));
    let queue = one["xqueue"].as_object().expect("an object");
    let kinds: Vec<_> = queue.iter().map(|(key, value)| (key.as_str(), value.is_u64())).collect();
    let is_number = |key| (key, !["ready", "suspended"].contains(&key));
    let keys = ["batch_size", "device", "handle", "level", "pid", "ready", "suspended", "threshold"];
    assert_eq!((status, &kinds[..]), (200, &keys.map(is_number)[..]));
    assert_eq!(
        [&queue["handle"], &queue["pid"], &queue["level"]],
        [&json!(handle), &json!(low.pid), &json!(2)]
    );
    let cmdline = std::fs::read_to_string(format!("/proc/{}/cmdline", low.pid)).expect("it lives");
    assert_eq!(one["process"], json!({"pid": low.pid, "cmdline": cmdline.replace('\0', " ")}));
    let processes = server.get("/xqueues").1["processes"].as_array().expect("an array").clone();
    assert!(processes.contains(&one["process"]), "{processes:?}");

    high.start("kernel micros=5000 batch=50");
    let device = format!("GPU({:#x})", queue["device"].as_u64().expect("a number"));
    let wanted = [&low.pid.to_string(), &device, &format!("{handle:#x}"), "RDY", "SUS", "2"];
    let table =
        wait_for("listed as held", || server.xcli("list"), |table| line_of(table, handle)[..6] == wanted);
    let headings: Vec<_> = table.split_whitespace().take(7).collect();
    assert_eq!(headings, ["PID", "DEV", "XQUEUE", "STAT", "SCHED", "LV", "CMD"]);
    assert!(
        table
            .lines()
            .skip(1)
            .filter_map(|line| line.split_whitespace().next()?.parse::<u32>().ok())
            .is_sorted()
    );

    low.child.kill();
    assert_eq!(server.get(&format!("/xqueue/{handle:#x}")), error(404, "XQueue not found"));
    leave_all([high]);
}

#[test]
fn a_command_line_stays_text() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let (server, echo) = (Server::start(&domain, "HPF"), start_oddly_named(&domain));
    let cmdline = server.get("/xqueues").1["processes"][0]["cmdline"].clone();
    assert!(cmdline.as_str().is_some_and(|text| text.ends_with(&format!("{ODD_NAME_SHOWN} "))), "{cmdline}");
    let table = server.xcli("list");
    assert!(table.ends_with(&format!("{ODD_NAME_SHOWN}\n")) && table.contains(" BLK "), "{table}");
    domain.assert_scheduled(echo.finish().assert_clean().pid);
}

#[test]
fn policies_have_xscheds_numbers_and_names() {
    let domain = Domain::new();
    let server = Server::start(&domain, "kedf");
    assert_eq!(server.get("/policy"), (200, json!({"policy": 7})));
    let names = ["HPF", "HHPF", "CHPF", "UP", "PUP", "SPUP", "KEDF", "LAX", "AWF", "CFS", "MLFQ"];
    for (name, number) in names.into_iter().zip(1..) {
        assert_eq!(server.xcli(&format!("policy -s -n {name}")), format!("Policy set to {name}\n"));
        assert_eq!(server.get("/policy").1["policy"], number);
    }
    assert_eq!(server.post("/policy?policy=5", ""), success());
    assert_eq!(ask(&domain, "policy"), "share\n");
    let shown = format!("Current policy:\n  PUP\nAvailable policies:\n  {}\n", names.join("\n  "));
    assert_eq!(server.xcli("policy --query"), shown);
}

#[test]
fn bad_requests_get_their_status_and_change_nothing() {
    let domain = Domain::new();
    let server = Server::start(&domain, "CFS");
    for (answer, wanted) in [
        (server.get("/xqueue/0"), error(400, "invalid handle")),
        (server.get("/xqueue/abc"), error(404, "XQueue not found")),
        (server.post("/config/1?level=x", ""), error(400, "invalid level")),
        (server.post("/config/1?level=1", ""), error(404, "XQueue not found")),
        (server.post("/policy?policy=12", ""), error(400, "invalid policy")),
        (server.post("/hint", r#"{"hint_type": 6}"#), error(400, "invalid hint type")),
        (server.post("/hint", &" ".repeat(100_000)), error(413, "a body may have 8192 bytes")),
        (server.get(&"/".repeat(9000)), (431, Value::Null)),
        (server.send("\0\r\n\r\n"), (400, Value::Null)),
    ] {
        assert_eq!(answer, wanted);
    }
    let chunked = "POST /hint HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (request, status) in [
        ("GET /metrics HTTP/1.1\r\n\r\n".into(), 404),
        ("PUT /policy?policy=1 HTTP/1.1\r\n\r\n".into(), 405),
        ("POST /policy?policy=1 HTTP/1.1\r\nContent-Length: -1\r\n\r\n".into(), 400),
        ("POST /hint HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n".into(), 413),
        (format!("{chunked}{}", "1\r\n \r\n".repeat(2000)), 413),
        (format!("{chunked}zz\r\n"), 400),
    ] {
        assert_eq!(server.send(&request).0, status, "{request:.80}");
    }
    assert_eq!(server.get("/policy?policy=1").1["policy"], 10);

    let unknown = server.post("/hint", r#"{"hint_type": 1, "handle": 1, "priority": 1}"#);
    assert_eq!(unknown, (200, json!({"info": "success", "warning": "XQueue not found"})));
    let outcome = server.client("hint -x 1 -p 1").run();
    assert!(outcome.stdout.is_empty() && outcome.assert_success().stderr.contains("not found"), "{outcome}");
}

#[test]
fn a_body_may_come_in_chunks_or_after_a_go_ahead() {
    let domain = Domain::new();
    let server = Server::start(&domain, "HPF");
    let chunks =
        "POST /policy HTTP/1.1\r\ntransfer-encoding: Chunked\r\n\r\n3\r\npol\r\n5;x\r\nicy=4\r\n0\r\n\r\n";
    assert_eq!((server.send(chunks), ask(&domain, "policy")), (success(), "UP\n".into()));

    let (mut stream, mut go_ahead) = (server.connect(), [0; 25]);
    write!(stream, "POST /policy HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 8\r\n\r\n")
        .expect("it reads");
    stream.read_exact(&mut go_ahead).expect("it answers");
    assert_eq!(&go_ahead, b"HTTP/1.1 100 Continue\r\n\r\n");
    write!(stream, "policy=9").and_then(|()| stream.read_to_end(&mut Vec::new())).expect("it answers");
    assert_eq!(ask(&domain, "policy"), "AWF\n");
}

#[test]
fn a_body_that_drips_is_cut_off_and_holds_up_nobody() {
    let domain = Domain::new();
    let server = Server::start(&domain, "HPF");
    let mut dripping = server.connect();
    write!(dripping, "POST /policy?policy=2 HTTP/1.1\r\nContent-Length: 8000\r\n\r\n").expect("it reads");
    assert_eq!(server.post("/policy?policy=3", ""), success());
    wait_until("the server hangs up", || {
        thread::sleep(Duration::from_millis(100));
        dripping.write_all(b" ").is_err()
    });
    assert_eq!(server.get("/policy").1["policy"], 3);
}

#[test]
fn xcli_shows_help_or_names_the_fault() {
    let domain = Domain::new();
    let server = Server::start(&domain, "HPF");
    for (words, usage) in
        [("", "xcli"), ("policy", "xcli policy"), ("policy -s", "xcli policy"), ("hint --pid 1", "xcli hint")]
    {
        let outcome = server.client(words).run();
        assert!(
            outcome.status.code() == Some(1) && outcome.stdout.contains(&format!("Usage: {usage} ")),
            "{outcome}"
        );
    }
    for (words, status, why) in [
        ("hint -p 1", 1, "--xqueue or --pid"),
        ("hint --pid 1 -p -256", 2, "-255..=255"),
        ("hint -t 99", 2, "100..=10000000"),
        ("config -l 1", 2, "--xqueue"),
        ("config -x queue", 2, "give a handle"),
        ("config -x 0x1 -l 1", 1, "XQueue not found"),
        ("policy -s -n fastest", 2, "HPF"),
        ("top -f 31", 2, "0.1 to 30"),
    ] {
        assert_fails(&server.client(words), status, why);
    }
    for program in [server.client("policy -h"), named(&domain, "xserver").arg("-h")] {
        let help = program.run().stdout;
        assert!([" HPF,", " PUP,", " KEDF,", " CFS,"].iter().all(|name| help.contains(name)), "{help}");
    }
    let mut top = server.client("top -f 30").spawn();
    (0..3).for_each(|_| while !top.line().starts_with("PID") {});
}

#[test]
fn xcli_keeps_all_64_bits_and_trusts_no_text_from_a_server() {
    let (domain, listener) = (Domain::new(), TcpListener::bind("127.0.0.1:0").expect("a free port"));
    let port = listener.local_addr().expect("it is bound").port().to_string();
    let xcli = named(&domain, "xcli").args(["--addr", "127.0.0.1", "--port", &port, "list"]);
    let answered_with = |answer: &str| {
        let child = xcli.spawn();
        let (mut stream, _) = listener.accept().expect("it connects");
        stream.write_all(answer.as_bytes()).and_then(|()| stream.read(&mut [0; 1024])).expect("it asks");
        child.finish()
    };
    let queue = json!({"handle": u64::MAX - 2, "device": 3_u64 << 32 | 8, "level": 1, "pid": 7,
        "threshold": 16, "batch_size": 8, "ready": false, "suspended": false});
    let body = json!({"xqueues": [queue], "processes": [{"pid": 7, "cmdline": "a\x1b[2J\nb "}]}).to_string();
    let listed = answered_with(&format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    let wanted = ["7", "NPU(0x300000008)", "0xfffffffffffffffd", "BLK", "RUN", "1", r"a\x1b[2J\nb"];
    assert_eq!(line_of(&listed.assert_success().stdout, u64::MAX - 2), wanted);
    for (answer, why) in [
        ("hello\r\n\r\n", "not HTTP"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", "not that of an xserver"),
        ("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "HTTP 404"),
    ] {
        let outcome = answered_with(answer);
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(why), "{outcome}");
    }
}
