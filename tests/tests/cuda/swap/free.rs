//! What a member could get by swap counts as free memory for it, in CUDA and NVML alike.

use super::model::{How, Model};
use super::stage::{MOST, PIECE, Stage, THIRD};
use crate::memory::caller::Caller;
use crate::memory::{MIB, OUT_OF_MEMORY};

in_each_mode! {
    each_is_shown_what_it_could_take,
    all_that_is_shown_can_be_had_and_no_more,
    a_process_that_never_uses_cuda_is_shown_it_too,
    with_no_job_that_swaps_the_figures_are_the_drivers,
}

/// What it is shown beyond what is really free.
#[track_caller]
fn extra(stage: &Stage, caller: &mut Caller) -> usize {
    let ((free, total), [old, new]) = (caller.info(), caller.nvml(0));
    assert_eq!((total, old.free, new.free), (stage.capacity, free, free));
    assert_eq!((old.free + old.used, new.free + new.used + new.reserved), (old.total, new.total));
    free - stage.free()
}

fn each_is_shown_what_it_could_take(stage: &Stage) {
    let programs = [
        (stage.swapping("above", 9), 16 + 32),
        (stage.fixed("fixed-above", 9), 16 + 32),
        (stage.swapping("equal", 5), 16 + 32),
        (stage.fixed("fixed-equal", 5), 16),
        (stage.swapping("below", -1), 0),
        (stage.outsider(), 0),
    ];
    let mut askers = programs.map(|(program, wanted)| (stage.open(&program), wanted * MIB, program));
    let low = stage.loaded(&stage.swapping("low", 0), 16 * MIB);
    let middle = stage.loaded(&stage.swapping("middle", 5), 32 * MIB);
    let fixed = stage.loaded(&stage.fixed("fixed", -5), 8 * MIB);
    middle.wait_idle();
    for (asker, wanted, program) in &mut askers {
        assert_eq!(extra(stage, asker), *wanted, "{program}");
    }
    assert_eq!([&low, &middle].map(Model::moves), [0, 0], "asking has moved memory");
    [low, middle, fixed].into_iter().for_each(Model::leave);
}

fn all_that_is_shown_can_be_had_and_no_more(stage: &Stage) {
    let keeper = stage.loaded(&stage.swapping("keeper", 0).env("XSCHED_RESERVE", "32m"), THIRD);
    let equal = stage.loaded(&stage.swapping("equal", 5), THIRD);
    let mut asker = stage.small(&stage.swapping("asker", 5));
    equal.wait_idle();
    let shown = asker.info().0 / PIECE * PIECE;
    assert!(shown > stage.free() + THIRD);
    assert_eq!(asker.try_alloc(shown + PIECE), Err(OUT_OF_MEMORY));
    asker.load(shown, How::Allocated);
    assert!(asker.info().0 < PIECE);
    asker.end();
    [keeper, equal].into_iter().for_each(Model::leave);
}

/// As `nvidia-smi` is, when a server runs it to size itself.
fn a_process_that_never_uses_cuda_is_shown_it_too(stage: &Stage) {
    let giver = stage.loaded(&stage.swapping("giver", 0), MOST);
    let mut monitor = stage.start(&stage.swapping("server", 10));
    assert_eq!(monitor.nvml(0).map(|card| card.free), [stage.free() + MOST; 2]);
    assert!(stage.domain.members().iter().all(|unit| unit.pid == giver.pid()), "asking has made it a member");
    monitor.finish().assert_clean();
    giver.leave();
}

fn with_no_job_that_swaps_the_figures_are_the_drivers(stage: &Stage) {
    let mut outsider = stage.open(&stage.outsider());
    let mut askers = [stage.fixed("fixed", 10), stage.swapping("swapping", 10)].map(|it| stage.open(&it));
    let lower = stage.loaded(&stage.fixed("lower", 0), THIRD);
    let mut assert_unchanged = |askers: &mut [Caller]| {
        for asker in askers {
            assert_eq!((asker.info(), asker.nvml(0)), (outsider.info(), outsider.nvml(0)));
        }
    };
    assert_unchanged(&mut askers);

    let killed = stage.loaded(&stage.swapping("killed", 0), THIRD);
    assert_eq!(extra(stage, &mut askers[0]), THIRD);
    killed.caller.child.kill();
    assert_unchanged(&mut askers);
    lower.leave();
}
