//! Starting and stopping the server, and doing without it.

use std::fs;

use serde_json::json;
use xsched_tests::{Domain, skip, wait_until};

use super::{Network, Server, assert_fails, named, success};
use crate::ask::{ask, assert_row};
use crate::client::leave_all;
use crate::rig::Rig;
use crate::usage::wait_split;
use crate::xsched;

#[test]
fn programs_keep_their_hints_when_the_server_hangs_dies_or_ends() {
    not_on_gpu!();
    let rig = Rig::new(2);
    let mut clients = rig.join([rig.client(0), rig.client(0)]);
    clients.iter_mut().for_each(|client| client.start("kernel micros=5000 batch=50"));
    for (signal, priority, split) in
        [(libc::SIGSTOP, 1, [100, 0]), (libc::SIGKILL, -1, [0, 100]), (libc::SIGINT, 1, [100, 0])]
    {
        let server = Server::start(&rig.domain, "HPF");
        server
            .hint(json!({"hint_type": 1, "handle": server.busy_queue(clients[0].pid), "priority": priority}));
        server.child.signal(signal);
        server.child.wait_until_still();
        wait_split(&mut clients, split);
    }
    leave_all(clients);
}

#[test]
fn the_policy_lasts_as_long_as_the_server() {
    let domain = Domain::new();
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        let server = Server::of(&domain, &xsched(&domain).args(["xserver", "MLFQ", "0"]));
        assert_eq!(ask(&domain, "policy"), "MLFQ\n");
        assert_eq!(server.post("/policy?policy=5", ""), success());
        assert_eq!(server.stop(signal).assert_success().stderr, "");
        assert!(ask(&domain, "policy --list").contains("left to the processes"));
    }

    ask(&domain, "policy LAX");
    let outcome = Server::start(&domain, "UP").stop(libc::SIGINT);
    assert!(outcome.stderr.contains("UP in place of LAX"), "{outcome}");
    assert_eq!(ask(&domain, "policy"), "LAX\n");

    let server = Server::start(&domain, "UP");
    fs::remove_dir_all(domain.path()).expect("it is ours");
    assert_eq!(server.get("/policy").1["policy"], 4);
    sched_core::table::Admin::create(&sched_core::table::Domain::new(Some(&domain.path()))).expect("it can");
    wait_until("the new domain has the policy", || ask(&domain, "policy") == "UP\n");
    ask(&domain, "policy AWF");
    server.stop(libc::SIGINT);
    assert_eq!(ask(&domain, "policy"), "AWF\n");
}

#[test]
fn a_server_that_cannot_start_changes_nothing() {
    let (domain, other) = (Domain::new(), Domain::new());
    let taken = Server::start(&other, "HPF");
    for (words, why) in [
        ("HPF", "<PORT>"),
        ("HPF 0 0", "unexpected argument"),
        ("fastest 0", "give one of"),
        ("HPF 65536", "65535"),
        ("HPF 0 --listen everywhere", "give an IP address"),
        ("HPF 0 --listen 127.0.0.1:1", "two ports"),
        ("HPF 0 --token-file /dev/null", "one word"),
        ("HPF 0 --token-file /dev/zero", "one word"),
        (&format!("HPF {}", taken.port), "cannot listen"),
    ] {
        assert_fails(&named(&domain, "xserver").args(words.split(' ')), 1, why);
    }
    assert!(!domain.path().exists());
}

#[test]
fn the_defaults_are_xscheds_and_xcli_needs_no_server() {
    let Some(network) = Network::new() else { skip!("cannot make a network namespace") };
    let (rig, elsewhere) = (Rig::new(3), Domain::new());
    let xcli = |domain, words: &str| network.inside(named(domain, "xcli").args(words.split(' ')));
    let server = Server::of(&rig.domain, &network.inside(named(&rig.domain, "xserver")));
    assert_eq!(server.port, 50000);
    assert!(
        xcli(&elsewhere, "policy -q").run().assert_success().stdout.starts_with("Current policy:\n  HPF\n")
    );
    xcli(&elsewhere, "policy -s -n PUP").run().assert_success();
    assert_eq!(ask(&rig.domain, "policy"), "share\n");
    assert_fails(&xcli(&elsewhere, &format!("-a {} list", Network::OUTSIDE)), 1, "cannot reach");
    assert!(!elsewhere.path().exists());
    xcli(&rig.domain, "policy -s -n LAX --domain").arg(elsewhere.path()).run().assert_success();
    assert_eq!([ask(&elsewhere, "policy"), ask(&rig.domain, "policy")], ["LAX\n", "share\n"]);
    server.stop(libc::SIGINT).assert_success();

    let [client] = rig.join([rig.client(0)]);
    let outcome = xcli(&rig.domain, &format!("hint --pid {} -u 30", client.pid)).run();
    assert!(outcome.assert_success().stderr.contains("no xserver is running"), "{outcome}");
    assert_row(&rig.domain, client.pid, json!({"share": 30}));
    assert_fails(&xcli(&rig.domain, "-p 50000 list"), 1, "cannot reach an xserver at 127.0.0.1:50000");
    client.leave();
}
