//! `xsched ps`.

use std::fs;

use serde_json::{Value, json};
use xsched_tests::{Domain, gpu_turn, opencl};

use crate::ask::{ODD_NAME_SHOWN, ask, assert_row, has, refused, row, rows, start_oddly_named, wait_row};
use crate::client::{STEADY, leave_all, wait_for};
use crate::rig::{Rig, URGENT, WARM_UP, client_path};
use crate::xsched;

at_each_level! {
    it_says_who_holds_up_whom [2, 3],
    queues_say_what_they_wait_for [3],
    time_goes_to_the_process_that_has_the_device [3],
}

fn words_of_lines(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect()).collect()
}

fn it_says_who_holds_up_whom(rig: &Rig) {
    let domain = &rig.domain;
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(-3)]);
    let command = format!("{} {WARM_UP}", client_path().display());
    let idle = json!({"state": "idle", "held_by": null, "held_reason": null, "deadline_seconds": null});
    assert_row(domain, lower.pid, idle);
    assert_row(domain, lower.pid, json!({"priority": -3, "level": rig.level, "command": command}));

    lower.start(STEADY);
    wait_row(domain, lower.pid, json!({"state": "running", "held_by": null}));
    // Work in steps would soon count as a burst, in which the lower one is held at level 3 too.
    urgent.spin();
    let state = if rig.level == 3 { "yielding" } else { "held" };
    let held =
        wait_row(domain, lower.pid, json!({"state": state, "held_by": urgent.pid, "held_reason": "process"}));
    assert!(held["commands"].as_u64() > Some(0), "{held:#}");
    wait_row(domain, urgent.pid, json!({"state": "running", "held_by": null, "device": held["device"]}));

    let wanted = format!("PID STATE BY {} running - {} {state} {}", urgent.pid, lower.pid, urgent.pid);
    let table = || words_of_lines(&ask(domain, "ps -o pid,state,held_by")).concat().join(" ");
    wait_for(&wanted, table, |table| *table == wanted);
    urgent.stop_spinning();
    leave_all([urgent, lower]);
    assert_eq!(ask(domain, "ps --json"), "[]\n");
}

#[test]
fn a_process_that_is_clearing_a_dead_members_slot_is_not_taken_for_its_owner() {
    let rig = Rig::new(2);
    let [dead] = rig.join([rig.client(0)]);
    let pid = dead.pid;
    dead.child.signal(libc::SIGKILL);
    wait_for("gone", || ask(&rig.domain, "ps --json"), |rows| rows == "[]\n");
    let table = std::fs::File::open(rig.domain.table()).unwrap();
    let lock = libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start: 256, l_len: 256, l_pid: 0 };
    // SAFETY: this command takes a pointer to a `flock`.
    assert_eq!(unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&table), libc::F_SETLK, &lock) }, 0);
    assert_eq!(ask(&rig.domain, "ps --json"), "[]\n", "the entry of {pid} is shown");
}

fn queues_say_what_they_wait_for(rig: &Rig) {
    let [mut client] = rig.join([rig.client(0)]);
    let pid = client.pid;
    let wait_busiest = |wanted: Value| {
        let busiest = || rows(&rig.domain, "ps --json --queues")[0]["queues"][0].clone();
        wait_for(&wanted.to_string(), busiest, |queue| has(queue, &wanted))
    };
    client.spin();
    let queue = wait_busiest(json!({"waits_for": "device"}));
    assert!(queue["pending"].as_u64() > Some(0), "{queue:#}");
    let table = ask(&rig.domain, "ps --queues -o pid");
    let line = format!("{pid} {} {} device", queue["handle"].as_str().expect("text"), queue["pending"]);
    assert_eq!(words_of_lines(&table)[1].join(" "), line);

    client.stop_spinning();
    ask(&rig.domain, &format!("pause {pid}"));
    client.start("kernel steps=1");
    wait_busiest(json!({"waits_for": "scheduler", "pending": 1}));
    ask(&rig.domain, &format!("resume {pid}"));
    client.finish();
    let is_empty = |queue: &Value| has(queue, &json!({"waits_for": "nothing", "pending": 0}));
    let queues = || rows(&rig.domain, "ps --json --queues")[0]["queues"].clone();
    wait_for("done", queues, |queues| queues.as_array().expect("an array").iter().all(is_empty));
    client.leave();
}

/// Both are busy all the time. The bounds are far from what is right, and as far from an even split.
fn time_goes_to_the_process_that_has_the_device(rig: &Rig) {
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT), rig.client(0)]);
    lower.start(STEADY);
    urgent.start("kernel micros=5000 batch=50");
    wait_row(&rig.domain, lower.pid, json!({"held_by": urgent.pid}));
    let before = rows(&rig.domain, "ps --json");
    urgent.advance(160);
    let after = rows(&rig.domain, "ps --json");
    let gain = |index: usize, key: &str| {
        let [before, after] = [&before, &after].map(|rows| rows[index][key].as_f64().expect("seconds"));
        after - before
    };
    let (won, left) = (gain(0, "device_seconds"), gain(1, "device_seconds"));
    let waited = gain(1, "held_seconds") + if rig.level == 3 { gain(1, "active_seconds") } else { 0.0 };
    assert!(won > 0.4 && left < won / 3.0 && waited > won / 2.0, "from {before:#?} to {after:#?}");
    assert_eq!(gain(0, "held_seconds"), 0.0);
    leave_all([urgent, lower]);
}

#[test]
fn a_hold_for_no_process_has_a_reason() {
    let rig = Rig::new(2);
    let [mut capped] = rig.join([rig.client(0).env("XSCHED_CAP", "5")]);
    capped.start(STEADY);
    wait_row(&rig.domain, capped.pid, json!({"state": "held", "held_by": null, "held_reason": "cap"}));
    ask(&rig.domain, &format!("set {} -p -256", capped.pid));
    wait_row(&rig.domain, capped.pid, json!({"state": "held", "held_by": null, "held_reason": "priority"}));
    assert_eq!(ask(&rig.domain, "ps -o held_by"), "BY\npriority\n");
    ask(&rig.domain, &format!("set {} -p 0 --cap 100", capped.pid));
    capped.leave();
}

#[test]
fn a_process_has_a_row_for_each_device() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut client] = rig.join([rig.client(0)]);
    client.run("kernel steps=1 device=1");
    ask(&rig.domain, &format!("set {} -p 7", client.pid));
    let rows = rows(&rig.domain, "ps --json");
    assert!(rows.len() == 2 && rows[0]["device"] != rows[1]["device"], "{rows:#?}");
    for row in &rows {
        assert!(has(row, &json!({"pid": client.pid, "priority": 7})) && row["device_name"] != "", "{row:#}");
    }
    let long = ask(&rig.domain, "ps --long");
    assert_eq!(words_of_lines(&long)[0].len(), rows[0].as_object().expect("an object").len());
    client.leave();
}

#[test]
fn a_queue_behind_a_user_event_waits_for_its_program() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let mut client = opencl::Client::idle(&opencl::client(&domain));
    client.request("user-event");
    let queues = || rows(&domain, "ps --json --queues")[0]["queues"].clone();
    wait_for("waiting for its program", queues, |queues| queues[0]["waits_for"] == "program");
    client.request("check");
    client.finish(&domain);
}

#[test]
fn a_missing_domain_is_an_empty_list_and_is_not_made() {
    let domain = Domain::new();
    for _ in ["missing", "without a table"] {
        assert_eq!(ask(&domain, "ps --json"), "[]\n");
        assert_eq!(ask(&domain, "ps --json --queues"), "[]\n");
        assert_eq!(ask(&domain, "ps").lines().count(), 1);
        assert!(!domain.table().exists());
        fs::create_dir_all(domain.path()).expect("the scratch folder is writable");
    }
    fs::write(domain.table(), "not a table").expect("the scratch folder is writable");
    refused(&domain, "ps", 1, "cannot open the domain");
}

#[test]
fn the_flag_names_the_domain_before_the_variable_does() {
    let (domain, other) = (Domain::new(), Domain::new());
    ask(&domain, "policy share");
    let policy = xsched(&other).current_dir(domain.scratch()).args(["policy", "--domain", "domain"]).run();
    assert_eq!(policy.assert_success().stdout, "share\n");
    let relative = xsched(&other).env("XSCHED_DOMAIN", "domain").arg("ps").run();
    assert!(relative.status.code() == Some(1) && relative.stderr.contains("absolute path"), "{relative}");
}

#[test]
fn an_odd_command_line_stays_text() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let echo = start_oddly_named(&domain);
    let command = format!("{}/{ODD_NAME_SHOWN}", domain.scratch().display());
    let row = row(&domain, echo.pid());
    assert!(has(&row, &json!({"program": ODD_NAME_SHOWN, "command": command})), "{row:#}");
    let table = ask(&domain, "ps");
    assert!(table.lines().count() == 2 && table.ends_with(&format!("  {command}\n")), "{table}");
    domain.assert_scheduled(echo.finish().assert_clean().pid);
}

#[test]
fn columns_are_named_by_key_or_heading_in_any_case() {
    let table = ask(&Domain::new(), "ps -o PID,PRI,time,Held_By");
    assert_eq!(words_of_lines(&table).concat(), ["PID", "PRI", "TIME", "BY"]);
}
