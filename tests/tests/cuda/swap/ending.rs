//! A job that is out and is told to end gets to save its work, wherever room can be made.

use std::os::unix::process::ExitStatusExt;

use libc::SIGTERM;

use super::model::Model;
use super::stage::{MOST, Stage};
use crate::client::wait_for;

in_each_mode! {
    it_takes_the_room_from_a_busy_equal,
    it_takes_the_room_from_a_busy_higher_job,
    it_saves_although_it_was_sent_out,
    it_saves_although_it_is_paused,
    it_saves_once_a_job_without_the_setting_has_left,
    two_that_are_told_at_once_both_save,
    one_with_no_handler_ends_at_once,
    a_higher_job_does_not_wait_for_the_end_of_the_grace,
}

fn saver<'a>(stage: &'a Stage, name: &str) -> Model<'a> {
    let mut saver = stage.loaded(&stage.swapping(name, 0), MOST);
    saver.save_on_term();
    saver
}

#[track_caller]
fn assert_saves(mut saver: Model) {
    saver.child.expect("saved");
    let stage = saver.stage;
    stage.domain.assert_scheduled(saver.caller.finish().assert_success().pid);
}

fn beside_a_busy_job(stage: &Stage, priority: i32, prepare: impl FnOnce(&mut Model)) {
    let mut saver = saver(stage, "saver");
    prepare(&mut saver);
    let mut busy = stage.loaded(&stage.swapping("busy", priority), MOST);
    busy.train();
    busy.advance();
    let moves = busy.moves();
    assert!(saver.away() > 0);
    saver.child.signal(SIGTERM);
    assert_saves(saver);
    assert!(busy.moves() > moves);
    busy.advance();
    busy.rest();
    busy.end();
}

fn it_takes_the_room_from_a_busy_equal(stage: &Stage) {
    beside_a_busy_job(stage, 0, |_| {});
}

fn it_takes_the_room_from_a_busy_higher_job(stage: &Stage) {
    beside_a_busy_job(stage, 10, |saver| saver.train());
}

fn it_saves_although_it_was_sent_out(stage: &Stage) {
    beside_a_busy_job(stage, 10, |saver| {
        saver.train();
        stage.command("swap saver");
        saver.wait_away(MOST);
    });
}

fn it_saves_although_it_is_paused(stage: &Stage) {
    beside_a_busy_job(stage, 0, |saver| {
        saver.train();
        stage.command("pause saver");
    });
}

fn it_saves_once_a_job_without_the_setting_has_left(stage: &Stage) {
    let saver = saver(stage, "saver");
    let fixed = stage.loaded(&stage.fixed("fixed", 10), MOST);
    saver.child.signal(SIGTERM);
    saver.wait_waiting();
    fixed.leave();
    assert_saves(saver);
}

fn two_that_are_told_at_once_both_save(stage: &Stage) {
    let savers = ["a", "b"].map(|name| saver(stage, name));
    let server = stage.loaded(&stage.swapping("server", 10), MOST);
    savers.iter().for_each(|saver| saver.child.signal(SIGTERM));
    savers.into_iter().for_each(assert_saves);
    server.end();
}

fn one_with_no_handler_ends_at_once(stage: &Stage) {
    let mut job = stage.loaded(&stage.swapping("job", 0), MOST);
    job.train();
    let server = stage.loaded(&stage.swapping("server", 10), MOST);
    job.wait_waiting();
    job.child.signal(SIGTERM);
    assert_eq!(job.caller.finish().status.signal(), Some(SIGTERM));
    assert_eq!(server.moves(), 0);
    server.leave();
}

fn a_higher_job_does_not_wait_for_the_end_of_the_grace(stage: &Stage) {
    let ([mut job, mut server], _ballast) = stage.crowd(["job", "server"]);
    stage.command("set server -p 10");
    job.child.send("model survive-term");
    job.child.expect("ok");
    job.train();
    job.child.signal(SIGTERM);
    let grace =
        || stage.domain.members().iter().find(|unit| unit.pid == job.pid()).map_or(0, |unit| unit.grace);
    wait_for("in its grace", grace, |left| *left > 0);
    job.advance();
    server.verify();
    assert!(
        stage.domain.members().iter().any(|unit| unit.grace > 0),
        "the server has waited for the whole grace"
    );
    job.advance();
    job.rest();
    job.leave();
    server.leave();
}
