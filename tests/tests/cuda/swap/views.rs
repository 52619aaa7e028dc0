//! `xsched swap` and `resume`, and what the views show of real moves.

// What the `command` suite looks with, of which these tests need only a part.
#[allow(dead_code)]
#[path = "../../command/ask.rs"]
mod ask;
#[allow(dead_code)]
#[path = "../../command/pty.rs"]
mod pty;
#[allow(dead_code)]
#[path = "../../command/scraping.rs"]
mod scraping;

use std::fs;
use std::process::Command;

use libc::{SIGCONT, SIGINT, SIGSTOP};
use sched_core::model::Phase;
use serde_json::{Value, json};
use xsched_tests::{Domain, Program, artifact, find_program, skip, wait_until};

use self::ask::{assert_row, has, refused, row, wait_row};
use self::pty::Pty;
use self::scraping::{Server, sample};
use super::model::{How, Model};
use super::stage::{MOST, Stage, THIRD};
use crate::client::wait_for;
use crate::memory::MIB;
use crate::memory::stage::Mode;

/// Each test runs where memory is heard. The command reads the same table either way.
macro_rules! on_a_stage {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn heard() {
                not_on_gpu!();
                super::$test(&super::Stage::new(super::Mode::Heard));
            }
        }
    )*};
}

on_a_stage! {
    swap_and_resume_return_when_the_memory_has_moved,
    swap_takes_jobs_and_pids_and_leaves_processes_without_the_setting,
    a_swap_that_fails_says_why_and_holds_nobody,
    a_job_that_is_stopped_or_killed_in_its_move_ends_the_wait,
    a_job_in_its_grace_is_not_sent_out,
    resume_and_why_say_that_an_outsider_has_the_room,
    the_views_say_that_a_job_waits_for_a_higher_one,
    a_terminal_shows_the_progress_and_top_resumes,
    the_trace_has_each_move_and_the_time_between,
    the_metrics_count_the_moves,
}

fn xsched(domain: &Domain) -> Program {
    Program::new(artifact("xsched", "xsched")).env("XSCHED_DOMAIN", domain.path())
}

fn on_terminal(stage: &Stage, words: &str) -> Pty {
    let mut command = Command::new(artifact("xsched", "xsched"));
    command
        .args(words.split(' '))
        .env("XSCHED_DOMAIN", stage.domain.path())
        .env("XSCHED_CONFIG", "/dev/null");
    Pty::spawn(command)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(parts.iter().all(|part| words.contains(part)), "expected {parts:?} in\n{text}");
}

fn swap_and_resume_return_when_the_memory_has_moved(stage: &Stage) {
    let (domain, mut job) = (&stage.domain, stage.loaded(&stage.launched("--swap --name job"), MOST));
    let stays = job.resident() - MOST;
    assert_row(
        domain,
        job.pid(),
        json!({"swap_state": "in", "movable_bytes": MOST, "unmovable_bytes": stays}),
    );

    let stays_said = format!("; {} MiB stays on the device", stays / MIB);
    assert_has(&stage.command("swap job"), &["job job: 96 MiB moved to the host in", &stays_said]);
    assert_eq!(job.resident(), stays);
    let out = json!({"swap": true, "swap_state": "out", "state": "idle", "memory_bytes": stays, "movable_bytes": 0,
        "swapped_bytes": MOST, "swap_host_bytes": MOST, "swapped_out_bytes_total": MOST, "swapped_in_bytes_total": 0});
    assert_row(domain, job.pid(), out);
    assert_has(&stage.command("swap job"), &["0 B moved", "96 MiB was there already"]);
    assert_has(&stage.command("ps"), &["MEM OUT STAYS", "swapped swap", " 96M "]);
    assert_has(
        &stage.command("ps --memory"),
        &["MEM OUT STAYS SWAP", &format!("96M {}M swapped", stays / MIB)],
    );
    assert_has(&stage.command("why job"), &["sent out by `xsched swap`: 96 MiB", "`xsched resume job`"]);

    job.child.send("model step");
    stage.command("pause job");
    assert_has(&stage.command("resume job"), &["job job: 96 MiB moved back to the device in"]);
    assert_eq!(job.resident(), stays + MOST);
    job.child.expect("stepped");
    let back = row(domain, job.pid());
    assert!(
        has(&back, &json!({"swap_state": "in", "swapped_bytes": 0, "swapped_in_bytes_total": MOST})),
        "{back:#}"
    );
    let moves = back["swap_moves"].as_array().expect("an array");
    assert_eq!(moves.len(), 2, "{back:#}");
    for (it, direction) in moves.iter().zip(["out", "in"]) {
        let whole = json!({"direction": direction, "bytes": MOST, "goal_bytes": MOST, "ended": true});
        assert!(has(it, &whole) && it["seconds"].as_f64() > Some(0.0), "{back:#}");
    }
    assert_eq!(stage.command("resume job"), "");
    job.leave();
}

fn swap_takes_jobs_and_pids_and_leaves_processes_without_the_setting(stage: &Stage) {
    let programs = [
        stage.swapping("a", 0),
        stage.swapping("a", 0),
        stage.fixed("a", 0),
        stage.swapping("b", 0),
        stage.fixed("c", 0),
    ];
    let mut models = programs.map(|program| stage.loaded(&program, 16 * MIB));
    let away = |models: &[Model; 5]| models.each_ref().map(|model| model.away() / MIB);
    refused(&stage.domain, "swap b c", 1, "job c cannot be swapped");
    assert!(models.iter().all(|model| model.moves() == 0 && !model.swap().terms.is_sent_out));

    stage.command(&format!("swap {}", models[1].pid()));
    assert_eq!(away(&models), [0, 16, 0, 0, 0]);
    let fixed = format!("{} MiB of it in processes without the setting", models[2].resident() / MIB);
    assert_has(&stage.command("swap a b"), &["job a: 16 MiB moved", &fixed, "job b: 16 MiB moved"]);
    assert_eq!(away(&models), [16, 16, 0, 16, 0]);
    models[2].step();
    assert_has(&stage.command("resume a b"), &["job a: 32 MiB moved back", "job b: 16 MiB moved back"]);
    assert_eq!(away(&models), [0; 5]);
    models.into_iter().for_each(Model::leave);
}

fn a_swap_that_fails_says_why_and_holds_nobody(stage: &Stage) {
    let mut sound = stage.loaded(&stage.swapping("sound", 0), THIRD);
    let mut broken =
        stage.loaded(&stage.swapping("broken", 0).env("STANDIN_CUDA_FAIL", "cuMemcpyDtoH"), THIRD);
    let why = format!(
        "job broken has not been swapped: the memory of process {} cannot move, as a call",
        broken.pid()
    );
    refused(&stage.domain, "swap sound broken", 1, &why);
    assert_row(&stage.domain, broken.pid(), json!({"swap_hindrance": "driver", "swapped_bytes": 0}));
    assert_has(&stage.command("why broken"), &["a call of the driver has failed"]);
    sound.step();
    broken.step();

    sound.child.signal(SIGSTOP);
    sound.child.wait_until_still();
    refused(
        &stage.domain,
        "swap sound",
        1,
        &format!("is stopped. To continue it: `kill -CONT {}`", sound.pid()),
    );
    sound.child.signal(SIGCONT);
    sound.leave();
    broken.end();
}

fn a_job_that_is_stopped_or_killed_in_its_move_ends_the_wait(stage: &Stage) {
    let mut job = stage.slow("job");
    let begin = |job: &Model| {
        let command = stage.xsched("swap job").spawn();
        job.wait_phase(Phase::Leaving);
        command
    };
    let command = begin(&job);
    job.child.signal(SIGSTOP);
    let stopped = command.finish();
    assert!(stopped.status.code() == Some(1) && stopped.stderr.contains("is stopped"), "{stopped}");
    job.child.signal(SIGCONT);
    job.wait_swap("let in again", |swap| !swap.terms.is_sent_out);
    job.verify();

    let command = begin(&job);
    job.caller.child.kill();
    let killed = command.finish();
    assert!(killed.status.code() == Some(1) && killed.stderr.contains("it has ended"), "{killed}");
}

fn a_job_in_its_grace_is_not_sent_out(stage: &Stage) {
    let mut job = stage.loaded(&stage.swapping("job", 0), MOST);
    let mut outsider = stage.model(&stage.outsider());
    job.save_on_term();
    // With no room to save its work in, it stays in its grace.
    stage.command("swap job");
    outsider.load(THIRD + 16 * MIB, How::Allocated);
    job.child.signal(libc::SIGTERM);
    wait_row(&stage.domain, job.pid(), json!({"state": "grace", "swap_state": "waiting"}));
    assert_has(&stage.command("why job"), &["room to come back", "told to end"]);
    refused(&stage.domain, "swap job", 1, "has been told to end");
    outsider.unload();
    job.child.expect("saved");
    job.caller.finish().assert_success();
}

fn resume_and_why_say_that_an_outsider_has_the_room(stage: &Stage) {
    let mut job = stage.loaded(&stage.swapping("job", 0), MOST);
    stage.command("swap job");
    let mut outsider = stage.model(&stage.outsider());
    outsider.load(MOST, How::Allocated);
    let resume = || stage.xsched("resume job").run().assert_success().stderr.clone();
    assert_has(&resume(), &["job job is resumed, but its memory is not back", "room"]);

    job.child.send("model step");
    wait_row(&stage.domain, job.pid(), json!({"swap_state": "waiting", "swap_waits_for": "room"}));
    assert_has(&resume(), &["waits for room", "`xsched why"]);
    let outside = format!("Outside the domain: process {}", outsider.pid());
    assert_has(&stage.command("why job"), &["room to come back", "outsiders and the driver hold", &outside]);
    outsider.unload();
    job.child.expect("stepped");
    assert!(row(&stage.domain, job.pid())["swap_waited_seconds"].as_f64() > Some(0.0));
    job.end();
}

fn the_views_say_that_a_job_waits_for_a_higher_one(stage: &Stage) {
    let mut trainer = stage.loaded(&stage.swapping("trainer", 0), MOST);
    let mut server = stage.small(&stage.swapping("server", 10));
    server.load(MOST, How::Allocated);
    server.train();
    assert_has(
        &stage.command("why trainer"),
        &["is swapped out", "job server (", "at priority 10", "no work now"],
    );

    trainer.child.send("model step");
    wait_row(&stage.domain, trainer.pid(), json!({"swap_state": "waiting", "swap_waits_for": "higher"}));
    assert_has(&stage.command("ps"), &["waiting higher"]);
    let why = stage.command("why trainer");
    assert_has(&why, &["job server, with priority 10 against 0", "idle for 30s: in", "stays on the device"]);
    assert!(!why.contains("no work") && !why.contains("Nothing in xsched"), "{why}");
    // The server could have more of the trainer's, so the full card does not bound it.
    let why = stage.command("why server");
    assert!(!why.contains("which is full"), "{why}");
    server.rest();
    server.leave();
    trainer.child.expect("stepped");
    trainer.end();
}

fn a_terminal_shows_the_progress_and_top_resumes(stage: &Stage) {
    let job = stage.slow("job");
    let mut top = on_terminal(stage, "top");
    top.expect(&["OUT", "STAYS"]);
    let mut command = on_terminal(stage, "swap job");
    command.expect(&["of 96 MiB moved to the host (job job)"]);
    top.expect(&["job", "out:", "%"]);
    assert!(command.wait().success());
    let screen = command.screen().contents();
    assert!(screen.starts_with("job job: 96 MiB moved") && !screen.contains("of 96"), "{screen}");

    top.expect(&["swapped", "swap", "96M"]);
    top.expect(&["p resume"]);
    top.press("p");
    job.wait_away(0);
    job.leave();
}

fn the_trace_has_each_move_and_the_time_between(stage: &Stage) {
    let job = stage.loaded(&stage.swapping("job", 0), MOST);
    let file = stage.domain.scratch().join("trace.json");
    let recorder = stage.xsched("trace -o").arg(&file).spawn();
    let wait_for_event =
        |text| wait_until(text, || fs::read_to_string(&file).is_ok_and(|it| it.contains(text)));
    wait_for_event("swapped_bytes");
    stage.command("swap job");
    wait_for_event("leaving");
    stage.command("resume job");
    wait_for_event("returning");
    recorder.signal(SIGINT);
    recorder.finish().assert_success();

    let trace: Value = serde_json::from_str(&fs::read_to_string(file).unwrap()).unwrap();
    let events = || trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["pid"] == job.pid());
    let track = events().find(|it| it["args"]["name"].as_str().is_some_and(|name| name.ends_with(", swap")));
    let is_slice =
        |it: &&Value| it["ph"] == "X" && it["tid"] == track.unwrap()["tid"] && it["name"] != "draining";
    let slices: Vec<_> = events().filter(is_slice).collect();
    let named: Vec<_> = slices.iter().map(|it| json!([it["name"], it["args"]["bytes"]])).collect();
    assert_eq!(json!(named), json!([["leaving", MOST], ["out", null], ["returning", MOST]]), "{trace:#}");
    let number = |it: &Value, key| it[key].as_u64().unwrap();
    assert!(slices.windows(2).all(|it| number(it[0], "ts") + number(it[0], "dur") == number(it[1], "ts")));
    let away: Vec<_> = events().filter(|it| it["ph"] == "C").map(|it| number(&it["args"], "bytes")).collect();
    assert_eq!([away.first(), away.iter().max(), away.last()], [Some(&0), Some(&(MOST as u64)), Some(&0)]);
    job.leave();
}

fn the_metrics_count_the_moves(stage: &Stage) {
    let Some(promtool) = find_program("promtool") else { skip!("promtool is not installed") };
    let (job, server) = (stage.slow("job"), Server::start(&stage.domain));
    let command = stage.xsched("swap job").spawn();
    let progress = |page: &String| sample(page, "xsched_swap_progress_ratio", "");
    let moving = wait_for("moving", || server.metrics(), |page| progress(page) > Some(0.0));
    let mut checker = Program::new(promtool).args(["check", "metrics"]).spawn();
    checker.send(&moving);
    checker.finish().assert_success();

    command.finish().assert_success();
    let page = server.metrics();
    assert_eq!(progress(&page), None);
    for (name, label, wanted) in [
        ("swapped_bytes", "", MOST),
        ("movable_bytes", "", 0),
        ("swap_host_bytes", "", MOST),
        ("swap_moved_bytes_total", "direction=\"out\"", MOST),
        ("swap_moved_bytes_total", "direction=\"in\"", 0),
        ("swap_moves_total", "", 1),
        ("swap_waited_seconds_total", "", 0),
        ("swap_state", "swap_state=\"out\"", 1),
    ] {
        assert_eq!(sample(&page, &format!("xsched_{name}"), label), Some(wanted as f64), "{name} in {page}");
    }
    stage.command("resume job");
    job.leave();
}
