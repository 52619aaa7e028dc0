//! When each alert fires, and when it must not.

use std::fs;

use sched_core::model::{Level3, Slice};
use xsched_tests::Program;

use super::replay::{Scene, assert_alerts};
use crate::ask::ask;
use crate::client::{BURSTS, Client, STEADY, leave_all, wait_for};
use crate::rig::{Rig, URGENT, side_by_side};
use crate::scraping::{Server, sample};

const LONG: usize = 30;
const STEPS: &str = "xsched_step_seconds_count";

fn named(name: &str, program: Program) -> Program {
    program.env("XSCHED_NAME", name)
}

#[track_caller]
fn wait_level_3(client: &Client, state: Level3) {
    client.wait_unit(&format!("{state:?}"), |unit| unit.level_3 == Some(state));
}

/// The last steps are counted a moment after their end.
fn without_steps(server: &Server) -> Scene {
    wait_for("no step ends", || Scene::of(server, &[]), |scene| scene.0 == scene.with(&[STEPS], 0.0).0)
}

#[test]
fn a_target_is_missed_only_while_steps_are_slow() {
    needs_promtool!();
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain);
    let [mut client] = rig.join([named("web", rig.client(URGENT)).env("XSCHED_LATENCY", "100us")]);
    client.start(BURSTS);
    wait_for(
        "enough steps",
        || sample(&server.metrics(), "xsched_recent_steps", ""),
        |it| *it >= Some(100.0),
    );
    let slow = Scene::of(&server, &[STEPS]);
    assert_alerts(&[(&slow, LONG)], &[["XschedTargetMissed", "web"]]);
    assert_alerts(&[(&slow.with(&["xsched_recent_steps"], 20.0), LONG)], &[]);

    // The percentile stays above the target in both of these.
    client.pause(true);
    client.wait_held();
    let paused = without_steps(&server);
    client.pause(false);
    client.finish();
    client.wait_idle();
    let idle = without_steps(&server);
    for after in [paused, idle] {
        assert!(after.0.iter().any(|(series, value)| series.contains("step_p99") && *value > 0.001));
        assert_alerts(&[(&slow, 2), (&after, LONG)], &[]);
    }

    ask(&rig.domain, "set web --latency 60s");
    client.start(BURSTS);
    assert_alerts(&[(&Scene::of(&server, &[STEPS]), LONG)], &[]);
    client.leave();
}

#[test]
fn a_level_is_lost_only_where_it_has_worked() {
    needs_promtool!();
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain);
    let flawed = |name, flaw| named(name, rig.client(0)).env("STANDIN_CUDA_FLAWS", flaw);

    // One is refused at once. The other has level 3 until its first slice is set.
    let [refused, mut ignored] =
        rig.join([flawed("refused", "refuse-controls"), flawed("ignored", "ignore-slice")]);
    wait_level_3(&refused, Level3::Refused);
    wait_level_3(&ignored, Level3::Untried);
    let untried = Scene::of(&server, &[]);
    refused.leave_warned(2, "Using level 2");
    let [urgent] = rig.join([flawed("urgent", "ignore-slice").priority(URGENT)]);
    ignored.start(STEADY);
    wait_level_3(&ignored, Level3::Refused);
    let never = Scene::of(&server, &[]);
    assert_alerts(&[(&untried, LONG), (&never, LONG)], &[]);
    ignored.leave_warned(2, "Using level 2");
    urgent.child.kill();

    let [urgent, mut lower] = rig.join([rig.client(URGENT), named("train", rig.client(0))]);
    lower.start(STEADY);
    lower.wait_slice(Slice::Short);
    wait_level_3(&lower, Level3::Works);
    let works = Scene::of(&server, &[]);
    assert_alerts(&[(&works, LONG)], &[]);
    assert_alerts(&[(&works, 1), (&untried, LONG)], &[["XschedLevelLost", "refused"]]);

    let outage = rig.domain.scratch().join(format!("Slices.{}", lower.pid));
    fs::write(&outage, "").unwrap();
    urgent.child.kill();
    wait_level_3(&lower, Level3::Lost);
    let [limited] = rig.join([named("limited", rig.client(0)).max_level(2)]);
    assert_eq!((limited.unit().level, limited.unit().level_3), (2, None));
    assert_alerts(&[(&Scene::of(&server, &[]), LONG)], &[["XschedLevelLost", "train"]]);
    fs::remove_file(outage).unwrap();
    lower.leave_warned(2, "Using level 2");
    assert_alerts(&[(&works, LONG), (&Scene::of(&server, &[]), LONG)], &[]);
    limited.child.finish().assert_clean();
}

#[test]
fn a_job_starves_only_if_other_jobs_take_all() {
    needs_promtool!();
    side_by_side([2, 3], |level| {
        let rig = Rig::new(level);
        let server = Server::start(&rig.domain);
        let urgent = named("web", rig.client(URGENT)).env("XSCHED_LATENCY", "60s");
        let [mut urgent, mut lower] = rig.join([urgent, named("train", rig.client(0))]);
        lower.start(STEADY);
        urgent.spin();
        lower.wait_held();
        // On a loaded machine the urgent one may lapse for a moment.
        let is_starved = |scene: &Scene| {
            let of_train = |name| {
                scene.0.iter().find(|(series, _)| series.starts_with(name) && series.contains("train"))
            };
            of_train("xsched_device_seconds").is_some_and(|(_, part)| *part < 0.015)
                && of_train("xsched_held_seconds").is_some_and(|(_, part)| *part > 0.8)
        };
        let starved = wait_for("starved", || Scene::of(&server, &["cause=\"job\""]), is_starved);
        assert_alerts(&[(&starved, LONG)], &[["XschedJobStarved", "train"]]);
        assert_alerts(&[(&starved.with(&["xsched_slack_given", "web"], 0.5), LONG)], &[]);

        lower.pause(true);
        assert_alerts(&[(&starved, 10), (&Scene::of(&server, &["cause=\"pause\""]), LONG)], &[]);
        lower.pause(false);
        ask(&rig.domain, "set train -p -256");
        assert_alerts(&[(&Scene::of(&server, &["cause=\"priority\""]), LONG)], &[]);

        ask(&rig.domain, "set train -p 0");
        ask(&rig.domain, "set web --latency off");
        urgent.stop_spinning();
        urgent.start(BURSTS);
        lower.advance(2);
        assert_alerts(&[(&starved, 10), (&Scene::of(&server, &["cause=\"job\""]), LONG)], &[]);
        urgent.finish();
        ask(&rig.domain, "set train --cap 1");
        assert_alerts(&[(&Scene::of(&server, &["cause=\"cap\""]), LONG)], &[]);
        ask(&rig.domain, "set train --cap 100");
        urgent.leave();
        // On a slow machine it has also said that it was paused for long.
        rig.domain.assert_scheduled(lower.child.finish().assert_success().pid);
    });
}

#[test]
fn a_job_that_waits_for_room_starves_too() {
    needs_promtool!();
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain);
    let clients = rig.join([named("model", rig.client(0)).env("XSCHED_SWAP", "1")]);
    let idle = Scene::of(&server, &[]);
    assert_alerts(&[(&idle.with(&["swap_state=\"out\""], 1.0), LONG)], &[]);
    let waiting = idle.with(&["swap_state=\"waiting\""], 1.0);
    assert_alerts(&[(&waiting, LONG)], &[["XschedJobStarved", "model"]]);
    assert_alerts(&[(&waiting.with(&[",state=\"paused\""], 1.0), LONG)], &[]);
    leave_all(clients);
}
