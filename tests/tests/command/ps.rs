//! `xsched ps`.

use std::fs;

use serde_json::{Value, json};
use xsched_tests::{Domain, Program, gpu_turn, opencl};

use crate::ask::{ODD_NAME_SHOWN, ask, assert_row, has, refused, row, rows, start_oddly_named, wait_row};
use crate::client::{BURSTS, STEADY, leave_all, wait_for};
use crate::pty::Pty;
use crate::rig::{Rig, URGENT, WARM_UP, client_path};
use crate::xsched;

at_each_level! {
    it_says_who_holds_up_whom [2, 3],
    queues_say_what_they_wait_for [3],
    time_goes_to_the_process_that_has_the_device [3],
    it_says_for_whom_steps_wait [3],
}

fn words_of_lines(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect()).collect()
}

/// The lines before those of outsiders, which a real GPU may have.
fn members(table: &str) -> Vec<&str> {
    table.lines().take_while(|line| !line.is_empty()).collect()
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
        assert_eq!(members(&ask(&domain, "ps")).len(), 1);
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
    assert!(matches!(members(&table)[..], [_, line] if line.ends_with(&format!("  {command}"))), "{table}");
    domain.assert_scheduled(echo.finish().assert_clean().pid);
}

#[test]
fn columns_are_named_by_key_or_heading_in_any_case() {
    let table = ask(&Domain::new(), "ps -o PID,PRI,time,Held_By");
    assert_eq!(words_of_lines(&table).concat(), ["PID", "PRI", "TIME", "BY"]);
}

#[test]
fn rows_name_the_user_and_the_job() {
    let rig = Rig::new(2);
    let worker = || rig.client(0).env("XSCHED_JOB", "pair").env("XSCHED_NAME", "workers");
    let clients = rig.join([worker(), worker(), rig.client(0)]);
    let [first, second, other] = clients.each_ref().map(|client| row(&rig.domain, client.pid));
    let id = Program::new("sh").args(["-c", "id -un 2>/dev/null || true"]).run().stdout;
    let user = id.trim_end();
    assert!(has(&first, &json!({"job": "workers", "workload": "workers", "user": user})), "{first:#}");
    assert!(has(&other, &json!({"job": "cuda-client", "user": user})), "{other:#}");
    assert!(first["job_id"] == second["job_id"] && first["job_id"] != other["job_id"], "{first:#} {other:#}");
    let (table, pid) = (ask(&rig.domain, "ps"), clients[0].pid.to_string());
    assert!(words_of_lines(&table).iter().any(|line| line.starts_with(&[&pid, user, "workers"])), "{table}");
    leave_all(clients);
}

#[test]
fn a_lone_server_gets_step_times_by_being_asked() {
    let rig = Rig::new(3);
    let [mut server] = rig.join([rig.client(0)]);
    server.start(BURSTS);
    server.advance(9);
    let timed =
        wait_for("timed", || row(&rig.domain, server.pid), |row| row["recent_steps"].as_u64() > Some(2));
    let [p50, p99] =
        ["step_p50_seconds", "step_p99_seconds"].map(|key| timed[key].as_f64().expect("seconds"));
    // Each step has three kernels of 1 ms.
    assert!(0.002 < p50 && p50 <= p99, "{timed:#}");
    assert!(
        has(&timed, &json!({"step_wait_ratio": 0.0, "step_wait_job": null, "step_wait_reason": null})),
        "{timed:#}"
    );
    assert!(words_of_lines(&ask(&rig.domain, "ps"))[0].ends_with(&["P50", "P99", "WAIT", "COMMAND"]));
    server.leave();
}

fn it_says_for_whom_steps_wait(rig: &Rig) {
    let [mut urgent, mut lower] = rig.join([rig.client(URGENT).env("XSCHED_NAME", "server"), rig.client(0)]);
    urgent.start(BURSTS);
    lower.start("kernel micros=2000 batch=5 wait=stream");
    let row = wait_row(&rig.domain, lower.pid, json!({"step_wait_job": "server", "step_wait_reason": "job"}));
    assert!(row["step_wait_ratio"].as_f64().is_some_and(|part| 0.0 < part && part <= 1.0), "{row:#}");
    leave_all([urgent, lower]);
}

#[test]
fn a_terminal_keeps_the_script_of_a_long_command() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let folder = domain.scratch().join("miniconda3/envs/a-long-name-for-an-environment/bin");
    fs::create_dir_all(&folder).expect("the scratch folder is writable");
    let python = folder.join("python3.11");
    fs::rename(opencl::C::Echo.compile(&domain, "echo", &[opencl::LINK_TO_LOADER]), &python)
        .expect("it is ours");
    let program = domain.program(python).args(["-u", "/home/somebody/projects/vision/experiments/train.py"]);
    let mut echo = opencl::start_echo(&opencl::on_device(program.env("XSCHED_NAME", "run")));
    opencl::echo_until_in_table(&domain, &mut echo);
    for view in ["ps", "top"] {
        let mut command = crate::top::command(&domain);
        command.arg(view);
        Pty::spawn(command).expect(&[&echo.pid().to_string(), " run ", "train.py"]);
    }
    domain.assert_scheduled(echo.finish().assert_clean().pid);
}
