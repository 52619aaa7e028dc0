//! Who may change what: web pages, other machines and other users.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use xsched_tests::{Domain, Program, artifact, is_root, skip};

use super::{Network, Server, assert_fails, named, success};
use crate::ask::{ask, assert_row};
use crate::client::{STEADY, leave_all};
use crate::rig::{Rig, WARM_UP};

const TOKEN: &str = "0123456789abcdef-token";
const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

#[test]
fn web_pages_and_proxies_change_nothing() {
    let domain = Domain::new();
    let server =
        Server::of(&domain, &named(&domain, "xserver").args(["HPF", "0"]).env("XSCHED_TOKEN", TOKEN));
    let (own, bearer) = (format!("127.0.0.1:{}", server.port), format!("Authorization: Bearer {TOKEN}"));
    let post = |headers: &str| server.send(&format!("POST /policy?policy=5 HTTP/1.1\r\n{headers}\r\n\r\n"));
    for (headers, status) in [
        (format!("Host: {own}\r\nOrigin: https://page.example"), 403),
        (format!("Host: {own}\r\norigin: null"), 403),
        (format!("Host: {own}\r\nOrigin: http://127.0.0.1:1"), 403),
        (format!("Host: {own}\r\nOrigin: https://page.example\r\n{bearer}"), 403),
        ("Host: page.example\r\nOrigin: http://page.example".into(), 403),
        ("Host: 127.0.0.1.page.example".into(), 403),
        ("Host: localhost.page.example:80".into(), 403),
        (format!("Host: {own}\r\nX-Forwarded-For: 192.0.2.1"), 401),
        (format!("Via: 1.1 proxy\r\n{bearer}x"), 401),
    ] {
        assert_eq!(post(&headers).0, status, "{headers}");
    }
    assert_eq!(server.send("GET /xqueues HTTP/1.1\r\nHost: page.example\r\n\r\n").0, 403);
    assert_eq!(ask(&domain, "policy"), "priority\n");
    for headers in [
        format!("Host: {own}\r\nOrigin: http://{own}"),
        "Host: LocalHost".into(),
        "Host: [::1]:80".into(),
        format!("Host: gpu.example\r\nVia: 1.1 proxy\r\nauthorization: bearer {TOKEN}"),
    ] {
        assert_eq!(post(&headers), success(), "{headers}");
    }
}

#[test]
fn other_machines_may_look_and_need_the_token_for_more() {
    let Some(network) = Network::new() else { skip!("cannot make a network namespace") };
    let rig = Rig::new(3);
    let (domain, [mut client]) = (&rig.domain, rig.join([rig.client(0)]));
    client.start(STEADY);
    client.advance(1);
    let xserver = network.inside(named(domain, "xserver").args(["--listen", "0.0.0.0"]));
    let xcli = |flags: &[&str], words: &str| {
        network
            .inside(named(domain, "xcli").args(["-a", Network::OUTSIDE]).args(flags).args(words.split(' ')))
    };
    let hint = format!("hint --pid {} -u 7", client.pid);

    let mut server = xserver.spawn();
    server.expect("http://0.0.0.0:50000");
    assert_fails(&xcli(&[], &hint).env("XSCHED_TOKEN", TOKEN), 1, "this server has none");
    assert!(server.kill().stderr.contains("can only look"));

    let file = domain.scratch().join("token");
    fs::write(&file, format!("\u{feff}{TOKEN}\r\n")).expect("the scratch folder is writable");
    let with_file = ["--token-file", file.to_str().expect("a plain path")];
    let mut server = xserver.args(with_file).spawn();
    server.line();
    assert_fails(&xcli(&[], &hint), 1, "need the token (HTTP 401)");
    assert_fails(&xcli(&[], "policy -s -n UP").env("XSCHED_TOKEN", &TOKEN[1..]), 1, "wrong token");
    assert_row(domain, client.pid, json!({"share": 100}));
    assert!(xcli(&[], "list").run().assert_success().stdout.ends_with(" cuda-client\n"));

    assert!(xcli(&with_file, "list").run().assert_success().stdout.contains(WARM_UP));
    xcli(&[], &hint).env("XSCHED_TOKEN", TOKEN).run().assert_success();
    assert_row(domain, client.pid, json!({"share": 7}));
    assert_eq!(server.kill().stderr, "");
    leave_all([client]);
}

#[test]
fn another_user_may_change_only_their_own_processes() {
    if !is_root() {
        skip!("needs root, to act as another user");
    }
    let rig = Rig::new(3);
    let (domain, [mut client]) = (&rig.domain, rig.join([rig.client(0)]));
    client.start(STEADY);
    let server = Server::of(domain, &named(domain, "xserver").args(["HPF", "0"]).env("XSCHED_TOKEN", TOKEN));
    let copy = domain.scratch().join("xsched");
    Program::new("cp").args([&artifact("xsched", "xsched"), &copy]).run().assert_success();
    fs::set_permissions(domain.scratch(), Permissions::from_mode(0o755)).expect("it is ours");
    let nobody = Program::new(copy).args(["xcli", "-p", &server.port.to_string()]).through(AS_NOBODY);
    let nobody = |words: &str| nobody.clone().args(words.split(' '));

    let (pid, handle) = (client.pid, server.busy_queue(client.pid));
    for (words, why) in [
        (format!("hint --pid {pid} -u 7"), "another user"),
        (format!("hint --pid {pid} -p 7"), "another user"),
        (format!("config -x {handle} -l 1"), "another user"),
        ("hint -t 1000".into(), "whole domain"),
        ("policy -s -n UP".into(), "whole domain"),
    ] {
        assert_fails(&nobody(&words), 1, why);
    }
    assert_row(domain, pid, json!({"priority": 0, "share": 100, "level": 3}));
    assert_eq!(ask(domain, "policy"), "priority\n");
    assert!(nobody("list").run().assert_success().stdout.ends_with(" cuda-client\n"));

    let mut own = Program::new("cat").through(AS_NOBODY).spawn();
    assert_eq!(own.ask("it runs"), "it runs");
    assert!(
        nobody(&format!("hint --pid {} -u 7", own.pid())).run().assert_success().stdout.contains("set to 7")
    );
    nobody(&format!("hint --pid {pid} -u 7")).env("XSCHED_TOKEN", TOKEN).run().assert_success();
    assert_row(domain, pid, json!({"share": 7}));
    leave_all([client]);
}
