//! The end of a context or of the process, and a fork, while memory is away or on its way.

use super::*;
use crate::client::wait_for;

in_each_mode! {
    a_context_takes_its_memory_along,
    a_reset_takes_the_memory_along,
    a_context_ends_while_its_work_is_waited_for,
    a_program_that_has_faulted_holds_nobody_up,
    an_exit_needs_no_room,
    an_exit_handler_finds_its_memory,
    a_forked_child_leaves_the_memory_alone,
}

const MOMENTS: [Phase; 4] = [Phase::In, Phase::Leaving, Phase::Out, Phase::Returning];

/// Brings `owner`, which is slow and has so many movable `bytes`, to `phase`. Returns the command that may still run.
#[track_caller]
fn bring_to(owner: &Model, phase: Phase, bytes: usize) -> Option<Child> {
    if matches!(phase, Phase::Out | Phase::Returning) {
        owner.go_out(bytes);
    }
    let command = match phase {
        Phase::Leaving => owner.order("swap"),
        Phase::Returning => owner.order("resume"),
        _ => return None,
    };
    owner.wait_phase(phase);
    Some(command)
}

fn a_context_takes_its_memory_along(stage: &Stage) {
    let mut owner = stage.slow_owner();
    let before = owner.resident();
    for phase in MOMENTS {
        let context = owner.get(&format!("cuCtxCreate_v2 {OUT} 0 0"));
        let at = owner.alloc(2 * BLOCK);
        let command = bring_to(&owner, phase, 3 * BLOCK);
        owner.call(&format!("cuCtxDestroy_v2 {context}"));
        command.map(Child::finish);
        owner.come_back();
        assert_eq!(owner.resident(), before, "{phase:?}");
        owner.assert_balanced(&format!("{phase:?}"));
        assert_eq!(owner.try_call(&format!("cuMemFree_v2 {at}")), Err(INVALID_VALUE));
        owner.verify();
    }
    owner.leave();
}

fn a_reset_takes_the_memory_along(stage: &Stage) {
    let mut owner = stage.model(&stage.owners().env("STANDIN_CUDA_COPY_SPEED", (2 * BLOCK).to_string()));
    for (phase, end) in MOMENTS.into_iter().flat_map(|phase| [(phase, "Release"), (phase, "Reset")]) {
        let at = owner.alloc(2 * BLOCK);
        owner.mark(at, 2 * BLOCK, 1);
        let command = bring_to(&owner, phase, 2 * BLOCK);
        owner.call(&format!("cuDevicePrimaryCtx{end}_v2 0"));
        assert_eq!(owner.resident(), 0, "{phase:?} {end}");
        wait_for("without memory", || owner.swap().stock, |stock| stock.away + stock.movable == 0);
        command.map(Child::finish);
        if end == "Reset" {
            owner.call("cuDevicePrimaryCtxRelease_v2 0");
        }
        stage.command(&format!("resume {JOB}"));
        owner.enter(0);
    }
    // A release that is not the last ends nothing.
    let at = owner.alloc(BLOCK);
    owner.mark(at, BLOCK, 2);
    owner.enter(0);
    owner.go_out(BLOCK);
    owner.call("cuDevicePrimaryCtxRelease_v2 0");
    owner.come_back();
    owner.assert_marked(at, BLOCK, 2);
    owner.leave();
}

fn a_context_ends_while_its_work_is_waited_for(stage: &Stage) {
    let mut owner = stage.owner();
    let context = owner.get(&format!("cuCtxCreate_v2 {OUT} 0 0"));
    let at = owner.alloc(BLOCK);
    owner.spin(0, at);
    let _command = owner.assert_lingers();
    owner.detach(&format!("cuCtxDestroy_v2 {context}"));
    std::thread::sleep(WHILE);
    owner.hazard("raise");
    assert_eq!(owner.collect(), Ok(vec![]));
    owner.wait_away(BLOCK);
    owner.come_back();
    owner.leave();
}

fn a_program_that_has_faulted_holds_nobody_up(stage: &Stage) {
    let mut owner = stage.owner();
    let handle = owner.try_create(BLOCK).unwrap();
    let forbidden = owner.map(&[handle], BLOCK);
    owner.multiply(0, forbidden);
    assert_eq!(owner.try_call("cuCtxSynchronize"), Err(ILLEGAL_ADDRESS));
    let mut asker = stage.small(&stage.fixed("asker", 10));
    assert_eq!(asker.overload(BLOCK), Err(crate::memory::OUT_OF_MEMORY));
    assert_eq!(owner.try_alloc(BLOCK), Err(ILLEGAL_ADDRESS));
    stage.domain.assert_scheduled(owner.caller.finish().assert_success().pid);
    asker.end();
}

fn an_exit_needs_no_room(stage: &Stage) {
    for (phase, has_waiter) in MOMENTS.into_iter().flat_map(|phase| [(phase, false), (phase, true)]) {
        let mut owner = stage.slow_owner();
        let at = owner.alloc(BLOCK);
        let _command = bring_to(&owner, phase, 2 * BLOCK);
        if has_waiter {
            owner.detach(&format!("cuMemsetD32_v2 {at} 1 1"));
        }
        owner.child.send("exit 0");
        stage.domain.assert_scheduled(owner.caller.finish().assert_clean().pid);
        assert_eq!(stage.free(), stage.capacity);
    }
}

fn an_exit_handler_finds_its_memory(stage: &Stage) {
    // One that was set first runs after those of the library and the driver.
    for (phase, is_first) in MOMENTS.into_iter().flat_map(|phase| [(phase, true), (phase, false)]) {
        let mut caller = stage.start(&stage.owners().env("STANDIN_CUDA_COPY_SPEED", (4 * BLOCK).to_string()));
        if is_first {
            caller.hazard("verify-at-exit");
        }
        let mut owner = Model::new(caller);
        owner.load(2 * BLOCK, crate::swap::model::How::Allocated);
        if !is_first {
            owner.hazard("verify-at-exit");
        }
        let _command = bring_to(&owner, phase, 2 * BLOCK);
        owner.child.send("exit 0");
        // It may have been let in for its last work, and be gone.
        if owner.child.line_within(WHILE).inspect(|line| assert_eq!(line, "right")).is_none() {
            owner.order("resume").finish();
            owner.child.expect("right");
        }
        stage.domain.assert_scheduled(owner.caller.finish().assert_success().pid);
    }
}

fn a_forked_child_leaves_the_memory_alone(stage: &Stage) {
    const NOT_INITIALIZED: &str = "3";
    let mut owner = stage.slow_owner();
    let at = owner.alloc(BLOCK);
    owner.mark(at, BLOCK, 1);
    for phase in MOMENTS {
        let command = bring_to(&owner, phase, 2 * BLOCK);
        for call in [
            format!("cuMemsetD32_v2 {at} 0 1"),
            format!("cuMemFree_v2 {at}"),
            format!("cuMemAlloc_v2 [0] {BLOCK}"),
        ] {
            let answer = owner.child.ask(&format!("fork call dlsym {call}"));
            assert_eq!(answer.split(' ').next(), Some(NOT_INITIALIZED), "{call} in {phase:?}");
            owner.child.line();
        }
        command.map(Child::finish);
        owner.come_back();
        owner.assert_marked(at, BLOCK, 1);
    }
    owner.leave();
}
