//! Nobody waits without bound for a process that is stopped, killed or stuck, and whoever must wait says why.

use std::fs;

use libc::{SIGCONT, SIGSTOP};
use sched_core::model::{Hindrance, Phase};
use xsched_tests::wait_until;

use super::model::{How, Model};
use super::stage::{MOST, SLIGHT, Stage, THIRD};
use crate::client::let_work_escape;
use crate::memory::OUT_OF_MEMORY;

in_each_mode! {
    an_outsider_that_takes_the_room_is_waited_for,
    a_stopped_giver_is_passed_over,
    a_giver_that_is_stopped_in_its_move_is_given_up,
    a_giver_that_is_killed_in_its_move_leaves_its_room,
    a_giver_that_is_stuck_in_a_kernel_is_given_up,
    a_job_that_wants_back_outlasts_a_stopped_giver,
    an_asker_that_is_killed_leaves_nobody_out,
    an_asker_that_is_stopped_leaves_nobody_out,
    a_waiting_job_that_is_stopped_keeps_nobody_behind_it,
    a_job_that_is_out_outlives_its_table,
    a_job_that_was_sent_out_outlives_its_table,
}

fn stop(model: &Model) {
    model.child.signal(SIGSTOP);
    model.child.wait_until_still();
}

fn an_outsider_that_takes_the_room_is_waited_for(stage: &Stage) {
    let mut job = stage.loaded(&stage.swapping("job", 0), MOST);
    stage.command("swap job");
    job.wait_away(MOST);
    let mut outsider = stage.model(&stage.outsider());
    outsider.load(MOST, How::Allocated);
    stage.command("resume job");
    job.child.send("model step");
    job.child.wait_told("outsider");
    job.wait_waiting();
    let_work_escape();
    assert!(job.is_waiting());

    outsider.verify();
    outsider.caller.finish().assert_success();
    job.child.expect("stepped");
    job.end().assert_one_warning(&["outsider", "wait"]);
}

fn a_stopped_giver_is_passed_over(stage: &Stage) {
    let [stopped, next] = [("stopped", 0), ("next", 5)]
        .map(|(name, priority)| stage.loaded(&stage.swapping(name, priority), THIRD));
    let mut asker = stage.small(&stage.swapping("asker", 10));
    stop(&stopped);
    asker.overload(THIRD).expect("there is another giver");
    assert_eq!((stopped.away(), next.away()), (0, THIRD));
    assert_eq!(asker.overload(THIRD), Err(OUT_OF_MEMORY));

    stopped.child.signal(SIGCONT);
    wait_until("it gives again", || asker.overload(THIRD).is_ok());
    asker.end();
    [stopped, next].into_iter().for_each(Model::leave);
}

fn a_giver_that_is_stopped_in_its_move_is_given_up(stage: &Stage) {
    let giver = stage.slow("giver");
    let mut asker = stage.small(&stage.swapping("asker", 10));
    asker.begin_load(stage.free_pages() + MOST, How::Allocated);
    giver.wait_phase(Phase::Leaving);
    stop(&giver);
    assert_eq!(asker.end_load(), Err(OUT_OF_MEMORY));
    asker.assert_balanced("after the refusal");
    asker.step();
    giver.child.signal(SIGCONT);
    giver.leave();
    asker.end();
}

fn a_giver_that_is_killed_in_its_move_leaves_its_room(stage: &Stage) {
    let giver = stage.slow("giver");
    let mut asker = stage.small(&stage.swapping("asker", 10));
    asker.begin_load(stage.free_pages() + MOST, How::Allocated);
    giver.wait_phase(Phase::Leaving);
    giver.caller.child.kill();
    asker.end_load().expect("the giver's memory is free");
    asker.leave();
}

fn a_giver_that_is_stuck_in_a_kernel_is_given_up(stage: &Stage) {
    let mut giver = stage.loaded(&stage.swapping("giver", 0), MOST);
    let mut asker = stage.small(&stage.swapping("asker", 10));
    assert_eq!(giver.child.ask("start await steps=1 wait=stream"), "started");
    stage.domain.wait_until_busy(giver.pid());
    assert_eq!(asker.try_alloc(MOST), Err(OUT_OF_MEMORY));
    assert_eq!((giver.swap().hindrance.map(|it| it.0), giver.away()), (Some(Hindrance::Work), 0));

    giver.step();
    assert_eq!(giver.child.ask("raise"), "raised");
    assert!(giver.child.ask("finish").starts_with("ok "));
    asker.end();
    giver.end();
}

fn a_job_that_wants_back_outlasts_a_stopped_giver(stage: &Stage) {
    let ([mut first, second], _ballast) = stage.crowd(["first", "second"]);
    stop(&second);
    first.child.send("model step");
    first.child.wait_told("wait");
    second.child.signal(SIGCONT);
    first.child.expect("stepped");
    first.end();
    second.leave();
}

/// Returns a busy job that has begun to make room for the other.
fn giver_and_asker(stage: &Stage) -> [Model<'_>; 2] {
    let mut giver = stage.slow("giver");
    let mut asker = stage.small(&stage.swapping("asker", 10));
    giver.train();
    giver.advance();
    asker.begin_load(stage.free_pages() + MOST, How::Allocated);
    giver.wait_swap("giving", |swap| swap.stock.away > 0);
    [giver, asker]
}

fn an_asker_that_is_killed_leaves_nobody_out(stage: &Stage) {
    let [mut giver, asker] = giver_and_asker(stage);
    asker.caller.child.kill();
    giver.advance();
    assert_eq!(giver.away(), 0);
    giver.rest();
    giver.end();
}

fn an_asker_that_is_stopped_leaves_nobody_out(stage: &Stage) {
    let [mut giver, mut asker] = giver_and_asker(stage);
    stop(&asker);
    giver.advance();
    assert_eq!(giver.away(), 0);
    asker.child.signal(SIGCONT);
    asker.end_load().expect("it asks again");
    asker.leave();
    giver.rest();
    giver.end();
}

fn a_waiting_job_that_is_stopped_keeps_nobody_behind_it(stage: &Stage) {
    let mut server = stage.small(&stage.fixed("server", 10));
    let (mut jobs, _ballast) = stage.crowd(["first", "second"]);
    server.load(SLIGHT + SLIGHT / 2, How::Allocated);
    for job in &mut jobs {
        job.child.send("model step");
        job.wait_waiting();
    }
    let [mut first, mut second] = jobs;
    stop(&first);
    server.leave();
    second.child.expect("stepped");
    first.child.signal(SIGCONT);
    first.child.expect("stepped");
    first.end();
    second.end();
}

fn a_job_that_is_out_outlives_its_table(stage: &Stage) {
    let mut trainer = stage.loaded(&stage.swapping("trainer", 0), MOST);
    trainer.train();
    let mut server = stage.loaded(&stage.swapping("server", 10), MOST);
    trainer.wait_waiting();
    let away = trainer.away();
    fs::remove_file(stage.domain.table()).unwrap();
    trainer.wait_away(away);
    trainer.wait_waiting();
    server.unload();
    trainer.advance();

    // An idle process takes up to a second to find the new table.
    server.wait_swap("in the new table", |swap| swap.terms.is_on);
    server.load(MOST, How::Mapped);
    assert!(trainer.away() > 0);
    server.leave();
    trainer.rest();
    trainer.end();
}

fn a_job_that_was_sent_out_outlives_its_table(stage: &Stage) {
    let mut job = stage.loaded(&stage.swapping("job", 0), MOST);
    stage.command("swap job");
    job.wait_away(MOST);
    job.child.send("model step");
    fs::remove_file(stage.domain.table()).unwrap();
    job.wait_away(MOST);
    assert!(job.swap().terms.is_sent_out && job.resident() < MOST);
    stage.command("resume job");
    job.child.expect("stepped");
    job.end();
}
