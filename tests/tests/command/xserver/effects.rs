//! What hints and configurations do to programs.

use serde_json::json;

use super::{Server, error, success};
use crate::ask::{ask, assert_row, has, wait_row};
use crate::client::{Client, STEADY, leave_all, wait_for};
use crate::rig::Rig;
use crate::usage::{is_split, start_all, wait_split, wait_usage};

#[test]
fn a_priority_for_a_queue_or_a_process_decides_who_runs() {
    not_on_gpu!();
    let rig = Rig::new(2);
    let server = Server::start(&rig.domain, "HPF");
    let mut clients = rig.join([rig.client(0), rig.client(0)]);
    clients.iter_mut().for_each(|client| client.start("kernel micros=5000 batch=50"));
    let [first, second] = clients.each_ref().map(|client| server.busy_queue(client.pid));

    server.hint(json!({"hint_type": 1, "handle": first, "priority": 5}));
    wait_split(&mut clients, [100, 0]);
    let said = server.xcli(&format!("hint --pid {} -p 6", clients[1].pid));
    assert!(said.contains(&format!("Priority of XQueue {second:#x} set to 6\n")), "{said}");
    wait_split(&mut clients, [0, 100]);
    server.xcli(&format!("hint -x {second} -p -3"));
    wait_split(&mut clients, [100, 0]);
    leave_all(clients);
}

#[test]
fn utilizations_and_the_timeslice_shape_the_turns_of_queues() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain, "UP");
    let mut clients = rig.join([rig.client(0), rig.client(0)]);
    start_all(&mut clients);
    for (client, share) in clients.iter().zip([75, 25]) {
        server.xcli(&format!("hint -x {:#x} -u {share}", server.busy_queue(client.pid)));
    }
    for (micros, rounds) in [(300_000, 2), (100_000, 6)] {
        assert_eq!(server.xcli(&format!("hint -t {micros}")), format!("Timeslice set to {micros}us\n"));
        wait_usage(&format!("held {rounds} times"), &mut clients, |usage| {
            is_split(usage, [75, 25]) && usage.iter().all(|each| each.holds == rounds)
        });
    }
    let mut wait_usual_turns = || {
        ask(&rig.domain, "policy UP");
        wait_usage("back at the usual turns", &mut clients, |usage| {
            is_split(usage, [75, 25]) && usage.iter().all(|each| each.holds == 3)
        });
    };
    server.stop(libc::SIGINT).assert_success();
    wait_usual_turns();

    let killed = Server::start(&rig.domain, "UP");
    killed.hint(json!({"hint_type": 3, "timeslice": 100_000}));
    killed.stop(libc::SIGKILL);
    ask(&rig.domain, "policy --reset");
    wait_usual_turns();
    leave_all(clients);
}

#[test]
fn a_utilization_reaches_a_process_even_before_it_uses_a_device() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain, "PUP");
    let ([early], late) = (rig.join([rig.client(0)]), start_late(&rig));
    server.hint(json!({"hint_type": 2, "handle": 0, "pid": early.pid, "utilization": 20}));
    assert_row(&rig.domain, early.pid, json!({"share": 20}));
    server.xcli(&format!("hint --pid {} -u 60", late.pid));
    let mut clients = [early, late];
    clients[1].child.send("");
    start_all(&mut clients);
    wait_split(&mut clients, [25, 75]);
    leave_all(clients);
}

/// A client that does not begin until it is sent a line.
fn start_late(rig: &Rig) -> Client<'_> {
    rig.spawn(&rig.client(0).through(["sh", "-c", r#"read -r _ && exec "$0" "$@""#]))
}

#[test]
fn each_display_has_one_active_window() {
    not_on_gpu!();
    let rig = Rig::new(2);
    let server = Server::start(&rig.domain, "AWF");
    let activate =
        |pid: u32, display: u64| server.hint(json!({"hint_type": 7, "pid": pid, "display": display}));
    let ([first], mut second) = (rig.join([rig.client(0)]), start_late(&rig));
    let pids = [first.pid, second.pid];
    activate(second.pid, 0);
    second.child.send("");
    let mut clients = [first, second];
    clients.iter_mut().for_each(|client| client.start("kernel micros=5000 batch=50"));
    wait_split(&mut clients, [0, 100]);
    activate(pids[0], 0);
    wait_split(&mut clients, [100, 0]);

    let without_a_device = std::process::id();
    for (pid, display, focused) in [
        (0, 0, [true, false]),
        (pids[1], u64::MAX, [true, true]),
        (pids[0], u64::MAX, [true, false]),
        (without_a_device, 0, [true, false]),
        (without_a_device, u64::MAX, [false, false]),
    ] {
        activate(pid, display);
        (0..2).for_each(|index| assert_row(&rig.domain, pids[index], json!({"focused": focused[index]})));
    }
    leave_all(clients);
}

#[test]
fn a_config_bounds_the_commands_in_flight() {
    not_on_gpu!();
    let rig = Rig::new(1);
    let server = Server::start(&rig.domain, "HPF");
    let [mut client, rival] = rig.join([rig.client(0), rig.client(5)]);
    client.start("kernel micros=5000 batch=1000");
    let handle = server.busy_queue(client.pid);
    let queue = || server.get(&format!("/xqueue/{handle:x}")).1["xqueue"].clone();
    let configure = |query: &str| server.post(&format!("/config/{handle:x}{query}"), "");
    let mut wait_in_flight = |most: u32| {
        let mut in_flight = || {
            client.advance(1);
            let (submitted, finished) = client.progress();
            submitted.saturating_sub(finished)
        };
        let peak = || (0..30).map(|_| in_flight()).max().unwrap_or_default();
        wait_for(&format!("at most {most} ahead"), peak, |peak| *peak == most);
    };

    let table = server.xcli(&format!("config -x {handle:#x} -t 40 -b 10"));
    assert!(
        table.contains("XQUEUE") && has(&queue(), &json!({"threshold": 40, "batch_size": 10})),
        "{table}"
    );
    // Within the threshold, windows are sized by time: two such kernels are enough.
    wait_in_flight(2);
    for query in ["?batch_size=40", "?threshold=4&batch_size=4"] {
        assert_eq!(configure(query), error(400, "batch size must be less than threshold"));
    }
    assert_eq!(configure(""), (200, json!({"warning": "no change"})));
    assert_eq!(configure("?batch_size=2"), success());
    assert_eq!(configure("?threshold=1"), success());
    assert!(has(&queue(), &json!({"level": 1, "threshold": 1, "batch_size": 1})), "{}", queue());
    wait_in_flight(1);
    leave_all([client, rival]);
}

#[test]
fn a_level_can_be_given_alone_and_to_a_stopped_process() {
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain, "HPF");
    let [mut client] = rig.join([rig.client(0)]);
    client.start(STEADY);
    let handle = server.busy_queue(client.pid);
    let level = || server.get(&format!("/xqueue/{handle:x}")).1["xqueue"]["level"].clone();
    for wanted in [1, 3] {
        server.xcli(&format!("config --xqueue {handle:#x} --level {wanted}"));
        assert_eq!(level(), wanted);
        client.advance(2);
    }
    client.child.signal(libc::SIGSTOP);
    client.child.wait_until_still();
    server.hint(json!({"hint_type": 2, "pid": client.pid, "utilization": 9}));
    assert_eq!(server.post(&format!("/config/{handle:x}?level=2"), ""), success());
    client.child.signal(libc::SIGCONT);
    wait_for("at level 2", level, |level| *level == 2);
    wait_row(&rig.domain, client.pid, json!({"share": 9}));
    leave_all([client]);
}
