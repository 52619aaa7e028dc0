//! A job that is out comes back by itself, and busy equals take turns.

use std::fs;
use std::time::Instant;

use super::model::{How, Model};
use super::stage::{MOST, PIECE, SLIGHT, Stage};
use crate::client::{let_work_escape, wait_for};

in_each_mode! {
    a_busy_job_is_held_and_goes_on_once_there_is_room,
    an_idle_job_comes_back_unasked,
    a_job_that_only_just_fits_comes_back_after_a_refusal,
    a_server_gets_its_memory_back_from_busy_training,
    two_busy_equals_take_turns,
    three_busy_equals_take_turns,
    equals_that_ask_at_the_same_moment_never_wait_for_each_other,
    equals_that_grow_at_the_same_moment_never_wait_for_each_other,
}

fn a_busy_job_is_held_and_goes_on_once_there_is_room(stage: &Stage) {
    let mut trainer = stage.loaded(&stage.swapping("trainer", 0), MOST);
    trainer.train();
    for how_it_ends in ["frees", "exits", "is killed"] {
        trainer.advance();
        let mut server = stage.loaded(&stage.fixed("server", 10), MOST);
        trainer.wait_waiting();
        let before = trainer.trained();
        let_work_escape();
        assert_eq!(trainer.trained(), before, "it ran while it was out");
        match how_it_ends {
            "frees" => {
                server.unload();
                trainer.advance();
                server.leave();
            }
            "exits" => server.leave(),
            _ => _ = server.caller.child.kill(),
        }
        trainer.advance();
        assert_eq!(trainer.away(), 0, "after the server {how_it_ends}");
    }
    trainer.rest();
    trainer.end();
}

fn an_idle_job_comes_back_unasked(stage: &Stage) {
    let notebook = stage.loaded(&stage.swapping("notebook", 0), MOST);
    let whole = notebook.resident();
    let asker = stage.loaded(&stage.swapping("asker", 0), MOST);
    assert!(notebook.resident() < whole);
    asker.leave();
    notebook.wait_away(0);
    assert_eq!(notebook.resident(), whole);
    notebook.assert_balanced("after its return");
    notebook.leave();
}

fn a_job_that_only_just_fits_comes_back_after_a_refusal(stage: &Stage) {
    let mut job = stage.small(&stage.swapping("job", 0).env("STANDIN_CUDA_FAIL", "cuMemCreate"));
    let mut server = stage.small(&stage.fixed("server", 10));
    job.load(stage.free_pages(), How::Allocated);
    server.load(PIECE, How::Allocated);
    server.unload();
    job.child.send("model step");
    // Once it has given up for the time being, it says so.
    job.child.wait_told("waits for room");
    fs::write(stage.domain.scratch().join("no-failures"), "").unwrap();
    job.child.expect("stepped");
    job.end();
    server.leave();
}

fn a_server_gets_its_memory_back_from_busy_training(stage: &Stage) {
    let mut server = stage.loaded(&stage.swapping("server", 10), MOST);
    stage.command("swap server");
    server.wait_away(MOST);
    let mut trainer = stage.loaded(&stage.swapping("trainer", 0), MOST);
    trainer.train();
    trainer.advance();
    stage.command("resume server");
    server.step();
    assert!(server.away() == 0 && trainer.away() > 0);
    server.leave();
    trainer.advance();
    trainer.rest();
    trainer.end();
}

fn take_turns<const N: usize>(stage: &Stage, names: [&str; N]) {
    let (mut models, _ballast) = stage.crowd(names);
    let moves = |models: &[Model]| models.iter().map(Model::moves).sum::<usize>();
    let (start, moves_before) = (Instant::now(), moves(&models));
    models.iter_mut().for_each(Model::train);
    for _ in 0..2 {
        // Only one fits at a time, so the card changes hands for each.
        models.iter_mut().for_each(Model::advance);
    }
    let (moved, seconds) = (moves(&models) - moves_before, start.elapsed().as_secs() as usize);
    assert!(moved >= N, "{moved} moves");
    // A turn lasts a second at least, and each of the others may give something to it.
    assert!(moved <= N * (seconds + N), "{moved} moves in {seconds} s");
    models.iter_mut().for_each(|model| model.child.send("model rest"));
    models.iter_mut().for_each(|model| model.child.expect("resting"));
    models.into_iter().for_each(Model::leave);
}

fn two_busy_equals_take_turns(stage: &Stage) {
    take_turns(stage, ["a", "b"]);
}

fn three_busy_equals_take_turns(stage: &Stage) {
    take_turns(stage, ["a", "b", "c"]);
}

/// They wait while a server leaves room for none, and then each needs what the others have on the card.
fn equals_that_ask_at_the_same_moment_never_wait_for_each_other(stage: &Stage) {
    let mut server = stage.small(&stage.fixed("server", 10));
    let (mut models, _ballast) = stage.crowd(["a", "b", "c"]);
    for _ in 0..4 {
        server.load(SLIGHT - PIECE, How::Allocated);
        for model in &mut models {
            model.child.send("model step");
        }
        wait_for("waiting", || models.each_ref().map(Model::is_waiting), |all| all == &[true; 3]);
        server.unload();
        models.iter_mut().for_each(|model| model.child.expect("stepped"));
    }
    models.into_iter().for_each(|model| _ = model.end());
}

/// Each is in the middle of an allocation when the other needs its memory.
fn equals_that_grow_at_the_same_moment_never_wait_for_each_other(stage: &Stage) {
    let (mut models, _ballast) = stage.crowd(["a", "b"]);
    for how in [How::Allocated, How::Mapped, How::Allocated] {
        models.iter_mut().for_each(|model| model.begin_load(SLIGHT / 2, how));
        models.iter_mut().for_each(|model| _ = model.end_load().expect("each fits by itself"));
        models.iter_mut().for_each(Model::verify);
        models.iter_mut().for_each(Model::unload);
    }
    models.into_iter().for_each(Model::leave);
}
