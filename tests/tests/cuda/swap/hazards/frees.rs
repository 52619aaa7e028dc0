//! A free waits for the work that uses the memory, and never for room.

use super::*;
use crate::client::wait_for;
use crate::swap::model::How;

in_each_mode! {
    memory_that_is_away_is_freed_without_room,
    an_allocation_counts_for_all_that_it_takes,
    a_free_waits_for_a_kernel,
    a_free_in_a_stream_comes_after_its_work,
    a_free_in_the_middle_of_a_move_loses_nothing_else,
    a_free_lets_a_waiting_thread_go_on,
    what_is_away_counts_against_the_limit_until_it_is_freed,
}

fn memory_that_is_away_is_freed_without_room(stage: &Stage) {
    let mut owner = stage.owner();
    owner.load(BLOCK, How::Allocated);
    owner.load(BLOCK, How::Mapped);
    let (handle, small) = (owner.try_create(BLOCK).unwrap(), owner.alloc(256));
    owner.go_out(4 * BLOCK);
    let mut outsider = stage.open(&stage.outsider());
    outsider.alloc(stage.free_pages());
    stage.command(&format!("resume {JOB}"));
    owner.free(small);
    owner.call(&format!("cuMemRelease {handle}"));
    owner.wait_away(3 * BLOCK);
    for left in [2, 1] {
        owner.unload();
        owner.wait_away(left * BLOCK);
        owner.assert_balanced("after a free");
    }
    outsider.finish().assert_clean();
    owner.end();
}

fn an_allocation_counts_for_all_that_it_takes(stage: &Stage) {
    let mut owner = stage.owner();
    let at = owner.alloc(PAGE + 4);
    owner.mark(at, PAGE + 4, 1);
    owner.round_trip(BLOCK + 2 * PAGE);
    owner.assert_marked(at, PAGE, 1);
    owner.free(at);
    owner.assert_balanced("after the free");
    owner.leave();
}

fn a_free_waits_for_a_kernel(stage: &Stage) {
    let mut owner = stage.owner();
    let before = owner.resident();
    let (at, stream) = (owner.alloc(BLOCK), owner.new_stream());
    owner.spin(stream, at);
    // It is the work of the memory's context that counts.
    let context = owner.get(&format!("cuCtxCreate_v2 {OUT} 0 1"));
    owner.detach(&format!("cuMemFree_v2 {at}"));
    std::thread::sleep(WHILE);
    assert_eq!(owner.resident(), before + BLOCK);
    owner.hazard("raise");
    assert_eq!(owner.collect(), Ok(vec![]));
    assert_eq!(owner.resident(), before);
    owner.call(&format!("cuCtxDestroy_v2 {context}"));
    owner.leave();
}

fn a_free_in_a_stream_comes_after_its_work(stage: &Stage) {
    let mut owner = stage.owner();
    let before = owner.resident();
    let (at, stream) = (owner.alloc(BLOCK), owner.new_stream());
    owner.spin(stream, at);
    // It must return, since the same thread ends the kernel.
    owner.call(&format!("cuMemFreeAsync {at} {stream}"));
    assert_eq!(owner.resident(), before + BLOCK);
    owner.hazard("raise");
    owner.call(&format!("cuStreamSynchronize {stream}"));
    wait_for("rid of the block", || owner.resident(), |&now| now == before);
    owner.round_trip(BLOCK);
    owner.leave();
}

fn a_free_in_the_middle_of_a_move_loses_nothing_else(stage: &Stage) {
    for phase in [Phase::Leaving, Phase::Returning] {
        let mut owner = stage.slow_owner();
        let before = owner.resident();
        let blocks = [(); 3].map(|()| owner.alloc(BLOCK));
        owner.mark(blocks[1], BLOCK, 1);
        owner.load(BLOCK, How::Mapped);
        let command = if phase == Phase::Leaving {
            owner.order("swap")
        } else {
            owner.go_out(5 * BLOCK);
            owner.order("resume")
        };
        owner.wait_phase(phase);
        owner.free(blocks[0]);
        owner.unload();
        owner.free(blocks[2]);
        owner.wait_away(if phase == Phase::Leaving { 2 * BLOCK } else { 0 });
        command.finish().assert_success();
        owner.come_back();
        owner.assert_marked(blocks[1], BLOCK, 1);
        assert_eq!(owner.resident(), before + BLOCK);
        owner.assert_balanced("in the end");
        owner.leave();
    }
}

fn a_free_lets_a_waiting_thread_go_on(stage: &Stage) {
    let mut owner = stage.owner();
    let (kept, large) = (owner.alloc(BLOCK), owner.alloc(4 * BLOCK));
    owner.set_word(kept, 9);
    owner.go_out(6 * BLOCK);
    let mut outsider = stage.open(&stage.outsider());
    outsider.alloc(stage.free_pages() - 3 * BLOCK);
    stage.command(&format!("resume {JOB}"));
    owner.detach(&format!("cuMemcpyDtoH_v2 {OUT} {kept} 4"));
    owner.wait_waiting();
    owner.free(large);
    assert_eq!(owner.collect(), Ok(vec![9]));
    owner.end();
}

fn what_is_away_counts_against_the_limit_until_it_is_freed(stage: &Stage) {
    let limited = stage.owners().env("XSCHED_MEMORY", "64m");
    let mut owner = stage.loaded(&limited, BLOCK);
    let at = owner.alloc(4 * BLOCK);
    let mut mate = stage.open(&limited.env("XSCHED_SWAP", "0"));
    let free = mate.info().0;
    assert!(free < 4 * BLOCK);
    owner.go_out(5 * BLOCK);
    assert_eq!([owner.info().0, mate.info().0], [free; 2]);
    assert_eq!(mate.try_alloc(4 * BLOCK), Err(crate::memory::OUT_OF_MEMORY));
    owner.free(at);
    owner.wait_away(BLOCK);
    mate.alloc(free + 4 * BLOCK - PAGE);
    // At the limit, the rest comes back all the same.
    owner.come_back();
    owner.leave();
}
