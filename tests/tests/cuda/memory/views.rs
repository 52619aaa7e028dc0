//! The card that a job with a limit sees.

use standin_device::books::RESERVED_BY_DRIVER;

use super::caller::{Caller, Card};
use super::stage::{CAPACITY, Stage};
use super::{GIB, MIB};

in_each_mode! {
    cuda_shows_the_limit_even_before_a_context on_gpu,
    nvml_shows_the_limit_to_a_member on_gpu,
    nvml_shows_it_to_a_process_of_the_job_that_never_uses_cuda on_gpu,
    nvml_shows_a_limit_that_was_set_to_a_later_process_of_the_job,
    free_is_no_more_than_the_device_has,
}

/// Both versions tell of a card of `limit` bytes, of which `free` are.
#[track_caller]
fn assert_card(caller: &mut Caller, limit: usize, free: usize) {
    let [old, new] = caller.nvml(0);
    assert_eq!(old, Card { total: limit, reserved: 0, free, used: limit - free });
    assert_eq!((new.total, new.free, new.reserved + new.used), (limit, free, limit - free), "{new:?}");
}

fn cuda_shows_the_limit_even_before_a_context(stage: &Stage) {
    for route in ["dlsym", "proc", "proc2"] {
        let mut caller = stage.start(&stage.limited("2 GiB"));
        caller.route = route;
        caller.call("cuInit 0");
        assert_eq!(caller.total(0), 2 * GIB, "by {route}");
        caller.enter(0);
        caller.alloc(256 * MIB);
        assert_eq!(
            (caller.info(), caller.total(0)),
            ((2 * GIB - caller.held(), 2 * GIB), 2 * GIB),
            "by {route}"
        );
        caller.finish().assert_clean();
    }
}

fn nvml_shows_the_limit_to_a_member(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("2g"));
    caller.alloc(256 * MIB);
    let free = caller.info().0;
    assert_card(&mut caller, 2 * GIB, free);
    caller.finish().assert_clean();
}

fn nvml_shows_it_to_a_process_of_the_job_that_never_uses_cuda(stage: &Stage) {
    let mut monitor = stage.start(&stage.limited("2g"));
    assert_card(&mut monitor, 2 * GIB, 2 * GIB);
    assert!(stage.domain.members().is_empty(), "asking has made it a member");

    let mut worker = stage.open(&stage.limited("2g"));
    worker.alloc(256 * MIB);
    assert_card(&mut monitor, 2 * GIB, 2 * GIB - worker.held());
    assert!(
        stage.domain.members().iter().all(|unit| unit.pid == worker.pid()),
        "asking has made it a member"
    );
    assert!(stage.start(&stage.of_job("another")).nvml(0)[0].total > 2 * GIB);
    monitor.finish().assert_clean();
}

fn nvml_shows_a_limit_that_was_set_to_a_later_process_of_the_job(stage: &Stage) {
    let worker = stage.open(&stage.limited("2g"));
    stage.xsched("set limited --memory 1g").run().assert_success();
    assert_card(&mut stage.start(&stage.limited("2g")), GIB, GIB - worker.held());
}

fn free_is_no_more_than_the_device_has(stage: &Stage) {
    let [mut caller, mut outsider] =
        [stage.limited("2g"), stage.plain().unloaded()].map(|it| stage.open(&it));
    let taken = outsider.info().0 - 300 * MIB;
    outsider.alloc(taken);
    assert_eq!(outsider.nvml(0)[0].total, CAPACITY + RESERVED_BY_DRIVER);
    assert_eq!(caller.info(), (300 * MIB, 2 * GIB));
    assert_card(&mut caller, 2 * GIB, 300 * MIB);
    caller.alloc(300 * MIB);
}
