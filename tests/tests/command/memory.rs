//! Memory in `ps`, `top`, the metrics, the history and `why`, on the stand-in driver's devices of 16 GiB.

use serde_json::{Value, json};
use xsched_tests::{Child, Program, artifact, find_program, install_nvml, library, skip};

use crate::ask::{ask, assert_row, has, row, rows};
use crate::client::Client;
use crate::pty::Pty;
use crate::rig::Rig;
use crate::scraping::Server;
use crate::why::follow;
use crate::{top, xsched};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// What the stand-in takes for a context.
const CONTEXT: u64 = 6 * MIB;

fn named(rig: &Rig, job: &str) -> Program {
    rig.client(0).env("XSCHED_JOB", job).env("XSCHED_NAME", job)
}

/// Makes a call that must succeed, and returns what it has written.
#[track_caller]
fn call(client: &mut Client, call: &str) -> String {
    let answer = client.child.ask(&format!("call dlsym {call}"));
    answer.strip_prefix('0').unwrap_or_else(|| panic!("{call} gave {answer}")).trim().into()
}

/// Has it hold `bytes` of a device that it has not used, its context included. Returns the block's address.
#[track_caller]
fn hold(client: &mut Client, device: u32, bytes: u64) -> String {
    call(client, "cuInit 0");
    let context = call(client, &format!("cuDevicePrimaryCtxRetain [0] {device}"));
    call(client, &format!("cuCtxSetCurrent {context}"));
    call(client, &format!("cuMemAlloc_v2 [0] {}", bytes - CONTEXT))
}

/// A dormant member that holds `bytes` of the first device.
#[track_caller]
fn holding<'a>(rig: &'a Rig, program: Program, bytes: u64) -> Client<'a> {
    let mut client = rig.spawn(&program);
    hold(&mut client, 0, bytes);
    client
}

/// A job of `xsched run` that uses no device.
fn reserving(rig: &Rig, size: &str) -> Child {
    // This builds the library beside the command.
    library();
    let mut job =
        xsched(&rig.domain).args(["run", "--name", "early", "--reserve", size, "--", "cat"]).spawn();
    assert_eq!(job.ask("started"), "started");
    job
}

/// The command under the preload, with the stand-in for NVML.
fn with_nvml(rig: &Rig, words: &str) -> Program {
    install_nvml(rig.domain.scratch());
    rig.program(artifact("xsched", "xsched")).args(words.split(' '))
}

#[track_caller]
fn assert_words(text: &str, lines: &[&str]) {
    let found: Vec<_> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(
        lines.iter().all(|wanted| found.iter().any(|line| line.contains(wanted))),
        "{lines:?} in\n{text}"
    );
}

fn values(page: &str, name: &str) -> Vec<u64> {
    let series = page.lines().filter(|line| line.starts_with(&format!("xsched_{name}{{")));
    let mut values: Vec<_> = series.filter_map(|line| line.rsplit_once(' ')?.1.parse().ok()).collect();
    values.sort_unstable();
    values
}

#[test]
fn rows_have_the_memory_of_their_process_and_of_its_job() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let worker = || named(&rig, "pair").env("XSCHED_MEMORY", "25%").env("XSCHED_RESERVE", "1g");
    let (first, mut second) = (holding(&rig, worker(), GIB), rig.spawn(&worker()));
    let block = hold(&mut second, 0, 2 * GIB);
    call(&mut second, &format!("cuMemFree_v2 {block}"));
    hold(&mut second, 1, 512 * MIB);
    let other = holding(&rig, named(&rig, "other"), 100 * MIB);

    let of_pair = json!({"job_memory_bytes": GIB + CONTEXT, "job_memory_peak_bytes": 3 * GIB,
        "job_memory_limit_bytes": 4 * GIB, "job_memory_reserve_bytes": GIB});
    assert_row(&rig.domain, first.pid, of_pair.clone());
    assert_row(&rig.domain, first.pid, json!({"memory_bytes": GIB}));
    let unbound =
        json!({"memory_bytes": 100 * MIB, "job_memory_limit_bytes": null, "job_memory_reserve_bytes": null});
    assert_row(&rig.domain, other.pid, unbound);
    let jobs = rows(&rig.domain, "ps --memory --json");
    assert!(jobs.len() == 3 && jobs.iter().any(|it| has(it, &of_pair) && it["processes"] == 2), "{jobs:#?}");
    let sum =
        |rows: &[Value], key: &str| rows.iter().map(|row| row[key].as_u64().expect("bytes")).sum::<u64>();
    let sums = [sum(&rows(&rig.domain, "ps --json"), "memory_bytes"), sum(&jobs, "job_memory_bytes")];
    assert_eq!(sums, [GIB + CONTEXT + 612 * MIB; 2]);

    let lines = ["MEM JOBMEM PEAK LIMIT RESERVE", " 6M 1G 3G 4G 1G ", " 512M 512M 512M 4G 1G ", " 100M - - "];
    assert_words(&ask(&rig.domain, "ps"), &lines);
    assert_words(&ask(&rig.domain, "ps --memory"), &["PROCS MEM PEAK LIMIT RESERVE", " 2 1G 3G 4G 1G"]);
    for view in ["ps", "top"] {
        let mut command = top::command(&rig.domain);
        command.arg(view);
        Pty::spawn(command).expect(&[&first.pid.to_string(), " 1G ", " 4G "]);
    }
}

#[test]
fn a_process_with_memory_and_no_work_is_an_idle_member_with_no_level() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut client = holding(&rig, rig.client(0), GIB);
    let listed: Value =
        serde_json::from_str(&with_nvml(&rig, "ps --json").run().assert_clean().stdout).unwrap();
    let wanted = json!({"pid": client.pid, "state": "idle", "level": null, "held_by": null, "outsiders": []});
    assert!(has(&listed[0], &wanted), "{listed:#}");
    let answer = ask(&rig.domain, &format!("why {}", client.pid));
    assert!(answer.contains("has given it no work yet"), "{answer}");
    client.run("kernel steps=1");
    assert_row(&rig.domain, client.pid, json!({"level": 3}));
    client.leave();
}

#[test]
fn a_reserve_with_no_process_is_shown_but_is_no_row() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let early = reserving(&rig, "25%");
    assert_eq!(ask(&rig.domain, "ps --json"), "[]\n");
    let [job] = rows(&rig.domain, "ps --memory --json").try_into().unwrap();
    let wanted = json!({"job": "early", "device": null, "processes": 0, "launcher_pid": early.pid(),
        "job_memory_bytes": 0, "job_memory_reserve_bytes": null});
    assert!(has(&job, &wanted), "{job:#}");
    let id = job["job_id"].as_str().expect("text");
    assert_words(
        &ask(&rig.domain, "ps"),
        &["with no process", &format!("early {id} all 25% - {}", early.pid())],
    );
    top::start(top::command(&rig.domain)).expect(&["reserved, on all: 25%", id, "early"]);
    ask(&rig.domain, "set early --reserve 3g");
    assert_eq!(rows(&rig.domain, "ps --memory --json")[0]["job_memory_reserve_bytes"], 3 * GIB);
    early.finish().assert_success();
    assert_eq!(ask(&rig.domain, "ps --memory --json"), "[]\n");
}

#[test]
fn the_metrics_count_each_byte_and_each_limit_once() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let worker = || named(&rig, "a \"pair\"").env("XSCHED_MEMORY", "5g").env("XSCHED_RESERVE", "1g");
    let workers = [GIB, 2 * GIB].map(|bytes| holding(&rig, worker(), bytes));
    let (_early, page) = (reserving(&rig, "25%"), Server::start(&rig.domain).metrics());
    for (name, gibs) in [
        ("memory_bytes", &[1, 2][..]),
        ("job_memory_bytes", &[0, 3]),
        ("job_memory_peak_bytes", &[3]),
        ("job_memory_limit_bytes", &[5]),
        ("job_memory_reserve_bytes", &[1, 4]),
    ] {
        assert_eq!(values(&page, name), Vec::from_iter(gibs.iter().map(|gib| gib * GIB)), "{name} in {page}");
    }
    let device = format!("device={}", row(&rig.domain, workers[0].pid)["device"]);
    assert!(page.lines().filter(|line| line.starts_with("xsched_job_")).all(|line| line.contains(&device)));
    let Some(promtool) = find_program("promtool") else { skip!("promtool is not installed") };
    let mut checker = Program::new(&promtool).args(["check", "metrics"]).spawn();
    checker.send(&page);
    checker.finish().assert_success();
}

#[test]
fn the_history_keeps_the_peaks_of_a_job_that_was_killed() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let file = rig.domain.scratch().join("history.jsonl");
    let worker = || named(&rig, "pair").env("XSCHED_HISTORY", &file);
    let (first, mut second) = (holding(&rig, worker(), GIB), rig.spawn(&worker()));
    let block = hold(&mut second, 0, 2 * GIB);
    call(&mut second, &format!("cuMemFree_v2 {block}"));
    let shared = row(&rig.domain, first.pid)["device"].clone();
    first.child.finish().assert_clean();
    hold(&mut second, 1, 512 * MIB);
    second.child.kill();

    let listed = xsched(&rig.domain).env("XSCHED_HISTORY", &file).args(["history", "--json"]).run();
    let [job]: [Value; 1] = serde_json::from_str(&listed.assert_success().stdout).unwrap();
    assert!(has(&job, &json!({"outcome": "killed", "devices": 2, "memory_peak_bytes": 3 * GIB})), "{job:#}");
    let peaks = job["memory_peaks"].as_array().expect("an array");
    let is_right = |peak: &Value| peak["bytes"] == if peak["device"] == shared { 3 * GIB } else { 512 * MIB };
    assert!(peaks.len() == 2 && peaks.iter().all(is_right), "{job:#}");
}

#[test]
fn why_names_a_limit_that_is_near_and_its_advice_works() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut client = holding(&rig, named(&rig, "tight").env("XSCHED_MEMORY", "2g"), 2 * GIB);
    // The command is in the same job, and must still see the whole card.
    let inside = with_nvml(&rig, "why tight").env("XSCHED_JOB", "tight").env("XSCHED_MEMORY", "2g").run();
    let answer = &inside.assert_clean().stdout;
    assert_words(
        answer,
        &["holds 2 GiB against a memory limit of 2 GiB", "Of 16 GiB, tight (", "14 GiB is unused"],
    );
    follow(&rig.domain, answer);
    call(&mut client, &format!("cuMemAlloc_v2 [0] {GIB}"));
    assert!(!ask(&rig.domain, "why tight").contains("limit"));
}

#[test]
fn why_names_a_reserve_that_is_unmet_or_in_the_way_and_its_advice_works() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut greedy = holding(&rig, named(&rig, "greedy"), 10 * GIB);
    let _early = reserving(&rig, "8g");
    let why = |job: &str| with_nvml(&rig, &format!("why {job}")).run().assert_clean().stdout.clone();
    let answer = why("early");
    assert_words(&answer, &["lacks 2 GiB now", ") holds 10 GiB"]);
    follow(&rig.domain, &answer);
    assert!(!why("early").contains("lacks"));

    let answer = why("greedy");
    assert_words(&answer, &["reserves leave the job no more memory", "holds 0 B and reserves 6 GiB"]);
    follow(&rig.domain, &answer);
    call(&mut greedy, &format!("cuMemAlloc_v2 [0] {GIB}"));
    assert!(why("greedy").contains("Nothing in xsched holds it."));
}
