//! A move waits for an open capture and never spoils it. Graphs outlive moves.

use super::*;
use crate::memory::stage::Mode;
use crate::rig::side_by_side;

in_each_mode! {
    allocations_and_frees_in_a_capture_go_on,
    a_graph_runs_after_each_move,
}

impl Caller<'_> {
    #[track_caller]
    fn begin_capture(&mut self, mode: usize) -> usize {
        let stream = self.new_stream();
        self.call(&format!("cuStreamBeginCapture_v2 {stream} {mode}"));
        stream
    }

    #[track_caller]
    fn instantiate(&mut self, graph: usize) -> usize {
        self.get(&format!("cuGraphInstantiateWithFlags {OUT} {graph} 0"))
    }

    #[track_caller]
    fn end_capture(&mut self, stream: usize) -> usize {
        self.get(&format!("cuStreamEndCapture {stream} {OUT}"))
    }

    #[track_caller]
    fn replay(&mut self, executable: usize) {
        self.call(&format!("cuGraphLaunch {executable} 0"));
    }
}

fn in_each_capture_mode(test: impl Fn(&Stage, usize) + Sync) {
    not_on_gpu!();
    side_by_side(0..=RELAXED, |mode| test(&Stage::new(Mode::Heard), mode));
}

#[test]
fn an_open_capture_ends_first() {
    in_each_capture_mode(|stage, mode| {
        let mut owner = stage.owner();
        let at = owner.alloc(BLOCK);
        let stream = owner.begin_capture(mode);
        owner.call(&format!("cuMemsetD32Async {at} 3 1 {stream}"));
        let _command = owner.assert_lingers();
        owner.multiply(stream, at);
        let graph = owner.end_capture(stream);
        owner.wait_away(2 * BLOCK);
        assert_eq!(owner.swap().hindrance, None, "the capture had to wait");
        owner.come_back();
        let executable = owner.instantiate(graph);
        owner.replay(executable);
        assert_eq!(owner.word(at), 3 * FACTOR);
        owner.leave();
    });
}

#[test]
fn a_capture_that_begins_while_memory_is_away_is_not_spoiled() {
    in_each_capture_mode(|stage, mode| {
        let mut owner = stage.slow_owner();
        let stream = owner.new_stream();
        owner.alloc(2 * BLOCK);
        owner.go_out(3 * BLOCK);
        let _command = owner.order("resume");
        owner.wait_phase(Phase::Returning);
        owner.call(&format!("cuStreamBeginCapture_v2 {stream} {mode}"));
        owner.wait_away(0);
        owner.end_capture(stream);
        owner.leave();
    });
}

fn allocations_and_frees_in_a_capture_go_on(stage: &Stage) {
    let mut owner = stage.owner();
    let [old, busy] = [(); 2].map(|()| owner.alloc(BLOCK));
    let stream = owner.begin_capture(RELAXED);
    let _command = owner.assert_lingers();
    let new = owner.alloc(2 * BLOCK);
    owner.free(old);
    let scratch = owner.get(&format!("cuMemAllocAsync {OUT} 4 {stream}"));
    owner.call(&format!("cuMemsetD32Async {scratch} 5 1 {stream}"));
    owner.call(&format!("cuMemcpyDtoDAsync_v2 {new} {scratch} 4 {stream}"));
    owner.call(&format!("cuMemFreeAsync {scratch} {stream}"));
    let graph = owner.end_capture(stream);
    owner.wait_away(4 * BLOCK);
    assert_eq!(owner.swap().hindrance, None, "the capture had to wait");
    owner.come_back();
    let executable = owner.instantiate(graph);
    owner.replay(executable);
    assert_eq!(owner.word(new), 5);

    // Without a move too, a free in a capture neither pulls memory from under a kernel nor keeps it for good.
    let (before, other) = (owner.resident(), owner.new_stream());
    owner.spin(other, busy);
    let stream = owner.begin_capture(RELAXED);
    owner.detach(&format!("cuMemFree_v2 {busy}"));
    std::thread::sleep(WHILE);
    owner.hazard("raise");
    assert_eq!(owner.collect(), Ok(vec![]));
    owner.end_capture(stream);
    crate::client::wait_for("rid of the block", || owner.resident(), |&now| now == before - BLOCK);
    owner.leave();
}

#[test]
fn a_capture_that_ends_badly_holds_nothing_up() {
    in_each_capture_mode(|stage, mode| {
        let mut owner = stage.owner();
        let stream = owner.begin_capture(mode);
        assert!(owner.try_call(&format!("cuStreamBeginCapture_v2 {stream} {mode}")).is_err());
        assert!(owner.try_call(&format!("cuStreamSynchronize {stream}")).is_err());
        for _ in 0..2 {
            assert!(owner.try_call(&format!("cuStreamEndCapture {stream} {OUT}")).is_err());
        }
        owner.round_trip(BLOCK);

        let context = owner.get(&format!("cuCtxCreate_v2 {OUT} 0 0"));
        owner.begin_capture(mode);
        owner.call(&format!("cuCtxDestroy_v2 {context}"));
        owner.round_trip(BLOCK);
        owner.leave();
    });
}

fn a_graph_runs_after_each_move(stage: &Stage) {
    let mut owner = stage.owner();
    let at = owner.alloc(BLOCK);
    let copy = at + BLOCK - 4;
    owner.set_word(at, 1);
    let stream = owner.begin_capture(0);
    owner.multiply(stream, at);
    owner.call(&format!("cuMemcpyDtoDAsync_v2 {copy} {at} 4 {stream}"));
    let graph = owner.end_capture(stream);
    let executable = owner.instantiate(graph);
    for runs in 1..=3 {
        owner.go_out(2 * BLOCK);
        owner.detach(&format!("cuGraphLaunch {executable} 0"));
        std::thread::sleep(WHILE);
        owner.come_back();
        assert_eq!(owner.collect(), Ok(vec![]));
        assert_eq!(owner.word(copy), (FACTOR as u32).wrapping_pow(runs) as usize);
    }
    owner.leave();
}
