//! `xsched serve`, on loopback.

use std::fs;
use std::io::{Read, Write};
use std::time::Duration;

use xsched_tests::{Domain, Program, find_program, gpu_turn, skip, wait_until};

use crate::ask::{ODD_NAME_SHOWN, ask, refused, row, start_oddly_named};
use crate::client::{BURSTS, leave_all, wait_for};
use crate::rig::Rig;
use crate::scraping::{Server, sample};
use crate::xsched;

#[test]
fn the_metrics_agree_with_ps_and_follow_the_domain() {
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain);
    for _ in ["made after the server started", "made again"] {
        assert_eq!(sample(&server.metrics(), "xsched_priority", ""), None);
        let [mut client] = rig.join([rig.client(-4)]);
        client.run("kernel steps=20");
        client.wait_idle();
        ask(&rig.domain, &format!("pause {}", client.pid));
        let (page, row) = (server.metrics(), row(&rig.domain, client.pid));
        let job = format!("user={},job_name={},job_id={}", row["user"], row["job"], row["job_id"]);
        let pid = format!("pid=\"{}\",{job},program=\"cuda-client\",device={}", client.pid, row["device"]);
        for name in ["priority", "level", "commands_total", "device_seconds_total", "held_seconds_total"] {
            let wanted = row[name.trim_end_matches("_total")].as_f64().expect("a number");
            let found = sample(&page, &format!("xsched_{name}"), &pid);
            assert!(found.is_some_and(|found| (found - wanted).abs() < 1e-9), "{name} of {row:#} in {page}");
        }
        let states =
            ["paused", "idle"].map(|state| sample(&page, "xsched_state", &format!("state={state:?}")));
        assert_eq!(states, [Some(1.0), Some(0.0)]);
        ask(&rig.domain, &format!("resume {}", client.pid));
        client.leave();
        fs::remove_dir_all(rig.domain.path()).expect("it is ours");
    }
}

#[test]
fn scraping_keeps_a_lone_servers_steps_timed() {
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain);
    let [mut client] = rig.join([rig.client(0)]);
    client.start(BURSTS);
    let count = |page: &String| sample(page, "xsched_step_seconds_count", "");
    let page = wait_for("timed", || server.metrics(), |page| count(page) > Some(9.0));
    let lines = page.lines().filter(|line| line.starts_with("xsched_step_seconds_bucket"));
    let buckets: Vec<f64> = lines.filter_map(|line| line.rsplit_once(' ')?.1.parse().ok()).collect();
    assert!(buckets.is_sorted() && buckets.last().copied() == count(&page), "{page}");
    // Each step has three kernels of 1 ms. The first may have been timed only in part.
    assert!(
        sample(&page, "xsched_step_seconds_bucket", "le=\"0.001024\"").is_some_and(|few| few <= 1.0),
        "{page}"
    );
    assert!(sample(&page, "xsched_step_seconds_sum", "") > count(&page).map(|count| count * 0.002), "{page}");
    client.leave();
}

#[test]
fn waits_are_counted_by_cause_and_job() {
    let Some(promtool) = find_program("promtool") else { skip!("promtool is not installed") };
    let rig = Rig::new(2);
    let server = Server::start(&rig.domain);
    let holder = rig.holder().env("XSCHED_NAME", "a \"b\"\n");
    let [mut urgent, mut lower] = rig.join([holder, rig.client(0).env("XSCHED_CAP", "20")]);
    urgent.start(BURSTS);
    lower.start(BURSTS);
    let causes = ["cause=\"cap\"}", r#"cause="job",for_job_name="a \"b\""#];
    let has_both =
        |page: &String| causes.iter().all(|it| sample(page, "xsched_waited_seconds_total", it) > Some(0.0));
    let page = wait_for("both causes", || server.metrics(), has_both);
    let mut checker = Program::new(&promtool).args(["check", "metrics"]).spawn();
    checker.send(&page);
    checker.finish().assert_success();
    leave_all([urgent, lower]);
}

#[test]
fn promtool_accepts_the_metrics() {
    let Some(promtool) = find_program("promtool") else { skip!("promtool is not installed") };
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let server = Server::start(&domain);
    let check = |page: &str| {
        let mut checker = Program::new(&promtool).args(["check", "metrics"]).spawn();
        checker.send(page);
        checker.finish().assert_success();
    };
    check(&server.metrics());

    let echo = start_oddly_named(&domain);
    ask(&domain, "policy deadline");
    ask(&domain, &format!("set {} --deadline 1us", echo.pid()));
    let page = server.metrics();
    let program = format!("program={ODD_NAME_SHOWN:?}");
    assert_eq!(sample(&page, "xsched_deadline_seconds", &program), Some(1e-6), "{page}");
    assert_eq!(sample(&page, "xsched_policy_info", "deadline"), Some(1.0), "{page}");
    check(&page);
    domain.assert_scheduled(echo.finish().assert_clean().pid);
}

#[test]
fn other_requests_get_the_fitting_status() {
    let domain = Domain::new();
    let server = Server::start(&domain);
    let long = format!("GET /metrics HTTP/1.1\r\nCookie: {}\r\n\r\n", "a".repeat(9000));
    for (request, status) in [
        (&b"GET /metrics?a=b HTTP/1.0\n\n"[..], 200),
        (b"GET / HTTP/1.1\r\n\r\n", 404),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nab", 405),
        (b"\xff\0\r\n\r\n", 400),
        (long.as_bytes(), 431),
    ] {
        assert_eq!(server.send(request).0, status, "{}", request.escape_ascii());
    }
    assert_eq!(server.send(b"HEAD /metrics HTTP/1.1\r\n\r\n"), (200, String::new()));

    fs::create_dir(domain.path()).and_then(|()| fs::write(domain.table(), "?")).expect("it is writable");
    assert_eq!(server.send(b"GET /metrics HTTP/1.1\r\n\r\n").0, 500);
    fs::remove_file(domain.table()).expect("it is ours");
    refused(&domain, &format!("serve --listen {}", server.address), 1, "cannot listen");
    refused(&domain, "serve --listen everywhere", 2, "give a port");
    server.metrics();
}

#[test]
fn slow_clients_are_dropped_and_hold_up_nobody() {
    let domain = Domain::new();
    let server = Server::start(&domain);
    let (mut silent, mut dripping) = (server.connect(), server.connect());
    server.connect().write_all(b"GET /metrics HTTP/1.1\r\n\r\n").expect("it leaves before the answer");
    server.metrics();
    wait_until("the server hangs up", || {
        std::thread::sleep(Duration::from_millis(100));
        dripping.write_all(b"a").is_err()
    });
    assert_eq!(silent.read(&mut [0]).expect("it was closed in time"), 0);
    server.metrics();
}

#[test]
fn the_default_address_is_on_loopback() {
    let help = ask(&Domain::new(), "serve --help").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(help.contains("[default: 127.0.0.1:"), "{help}");
}

#[test]
fn localhost_is_loopback() {
    let domain = Domain::new();
    let mut server = xsched(&domain).args(["serve", "--listen", "localhost:0"]).spawn();
    assert!(server.line().starts_with("http://127.0.0.1:"));
}
