//! What a program is told when the device itself has no more.

use super::caller::OUT;
use super::kinds::{KINDS, Kind};
use super::stage::{Mode, Stage};
use super::{GIB, MIB, OUT_OF_MEMORY};

in_each_mode! {
    one_line_names_the_holders_and_the_outsiders,
    it_is_said_for_every_kind,
}

fn one_line_names_the_holders_and_the_outsiders(stage: &Stage) {
    let holding = |program, bytes| {
        let mut caller = stage.open(&program);
        caller.alloc(bytes - stage.machine().held_by(caller.pid(), 0));
        caller
    };
    let (training, _outsider) =
        (holding(stage.of_job("training"), 2 * GIB), holding(stage.plain().unloaded(), GIB));
    let mut server = holding(stage.of_job("server"), 512 * MIB);
    for _ in 0..3 {
        assert_eq!(server.try_alloc(GIB), Err(OUT_OF_MEMORY));
    }
    let words =
        ["out of memory", "training", "holds 2 GiB", "server", "holds 512 MiB", "outsiders", "hold 1 GiB"];
    let outcome = server.finish();
    assert!(!outcome.assert_one_warning(&words).stderr.contains("limit"), "{outcome}");
    training.finish().assert_clean();
}

fn it_is_said_for_every_kind(stage: &Stage) {
    let mut training = stage.open(&stage.of_job("training"));
    training.alloc(3 * GIB + 512 * MIB - training.held());
    // A device has no end of managed memory.
    for kind in KINDS.into_iter().filter(|kind| *kind != Kind::Managed) {
        let mut caller = stage.open(&stage.plain());
        assert_eq!(caller.take(kind, GIB), Err(OUT_OF_MEMORY), "{kind:?}");
        caller.assert_balanced(&format!("after {kind:?} has failed"));
        let outcome = caller.finish();
        assert_eq!(outcome.warnings().len(), 1, "after {kind:?}: {outcome}");
        outcome.assert_one_warning(&["out of memory", "training", "holds 3.5 GiB"]);
    }
}

#[test]
fn it_is_said_when_there_is_no_room_for_a_context() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let mut training = stage.open(&stage.of_job("training"));
    let free = training.info().0;
    training.alloc(free);
    let mut late = stage.start(&stage.plain());
    late.call("cuInit 0");
    assert_eq!(late.try_call(&format!("cuDevicePrimaryCtxRetain {OUT} 0")), Err(OUT_OF_MEMORY));
    late.finish().assert_one_warning(&["out of memory", "training", "holds 4 GiB"]);
}
