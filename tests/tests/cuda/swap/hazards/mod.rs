//! Nothing is ever lost: what a move can collide with, and what a program may do while its memory is away.

mod answers;
mod captures;
mod copies;
mod devices;
mod endings;
mod fence;
mod frees;
mod host;
mod mappings;
mod pointers;
mod shared;
mod standin;
mod work;

use std::time::Duration;

use sched_core::model::Phase;
use standin_device::heap::PAGE;
use xsched_tests::{Child, Program};

use super::model::Model;
use super::stage::Stage;
use crate::memory::MIB;
use crate::memory::caller::{Answer, Caller, OUT, parse};

/// The name of the job whose memory moves.
const JOB: &str = "owner";
/// What [`Caller::multiply`] multiplies by.
const FACTOR: usize = 1_664_525;
/// Several pieces.
const BLOCK: usize = 8 * MIB;
/// How long something is watched that must not happen yet.
const WHILE: Duration = Duration::from_millis(200);

const INVALID_VALUE: i32 = 1;
const NOT_READY: i32 = 600;
const ILLEGAL_ADDRESS: i32 = 700;
const RELAXED: usize = 2;
const READ: usize = 1;
const READ_WRITE: usize = 3;

/// `CUmemLocation`.
fn location(device: usize) -> usize {
    1 | device << 32
}

impl Caller<'_> {
    #[track_caller]
    fn hazard(&mut self, request: &str) {
        self.child.send(&format!("hazard {request}"));
        self.child.expect("ok");
    }

    #[track_caller]
    fn count(&mut self, what: &str) -> usize {
        self.child.ask(&format!("hazard {what}")).parse().expect("a number")
    }

    #[track_caller]
    fn context(&mut self) -> usize {
        self.get(&format!("cuCtxGetCurrent {OUT}"))
    }

    #[track_caller]
    fn new_stream(&mut self) -> usize {
        self.get(&format!("cuStreamCreate {OUT} 1"))
    }

    #[track_caller]
    fn launch(&mut self, kernel: &str, stream: usize, arguments: &str) {
        assert_eq!(
            self.count(&format!("launch {kernel} {stream} 1 {arguments}")),
            0,
            "the launch of {kernel}"
        );
    }

    /// Launches a kernel that multiplies the word at `at` by [`FACTOR`], and counts up the next one.
    #[track_caller]
    fn multiply(&mut self, stream: usize, at: usize) {
        self.launch("churn", stream, &format!("{at} 0 1 {}", at + 4));
    }

    /// Launches a kernel that lasts until `hazard raise`, and then writes 1 to `seen`.
    #[track_caller]
    fn spin(&mut self, stream: usize, seen: usize) {
        let flag = self.count("flag");
        // It may be registered already.
        _ = self.try_call(&format!("cuMemHostRegister_v2 {flag} 4 3"));
        self.hazard("lower");
        self.launch("await_flag", stream, &format!("{flag} {seen} 600000"));
    }

    #[track_caller]
    fn word(&mut self, at: usize) -> usize {
        self.get(&format!("cuMemcpyDtoH_v2 {OUT} {at} 4"))
    }

    #[track_caller]
    fn set_word(&mut self, at: usize, value: usize) {
        self.call(&format!("cuMemcpyHtoD_v2 {at} [{value}] 4"));
    }

    /// Gives both ends of each page a value of their own.
    #[track_caller]
    fn mark(&mut self, at: usize, bytes: usize, seed: usize) {
        marks(bytes, seed).for_each(|(offset, value)| self.set_word(at + offset, value));
    }

    #[track_caller]
    fn assert_marked(&mut self, at: usize, bytes: usize, seed: usize) {
        for (offset, value) in marks(bytes, seed) {
            assert_eq!(self.word(at + offset), value, "at byte {offset:#x}");
        }
    }

    #[track_caller]
    fn allow(&mut self, at: usize, bytes: usize, device: usize, rights: usize) {
        self.call(&format!("cuMemSetAccess {at} {bytes} [{},{rights}] 1", location(device)));
    }

    #[track_caller]
    fn rights(&mut self, at: usize, device: usize) -> usize {
        self.get(&format!("cuMemGetAccess {OUT} [{}] {at}", location(device)))
    }

    /// Maps `handle`, of [`BLOCK`] bytes, at new addresses that the current device may read and write.
    #[track_caller]
    fn map_open(&mut self, handle: usize) -> usize {
        let at = self.map(&[handle], BLOCK);
        self.allow(at, BLOCK, self.device, READ_WRITE);
        at
    }

    /// Makes `call` on another thread.
    #[track_caller]
    fn detach(&mut self, call: &str) {
        self.hazard(&format!("detach dlsym {call}"));
    }

    #[track_caller]
    fn collect(&mut self) -> Answer {
        parse(&self.child.ask("hazard collect"))
    }
}

fn marks(bytes: usize, seed: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = (0..bytes).step_by(PAGE).flat_map(move |page| [page, (page + PAGE).min(bytes) - 4]);
    offsets.zip(seed << 16..)
}

impl Stage {
    fn owners(&self) -> Program {
        self.swapping(JOB, 0)
    }

    /// The job whose memory moves, with a model of [`BLOCK`] bytes.
    #[track_caller]
    fn owner(&self) -> Model<'_> {
        self.loaded(&self.owners(), BLOCK)
    }

    /// The same, but a block takes half a second to move.
    #[track_caller]
    fn slow_owner(&self) -> Model<'_> {
        self.loaded(&self.owners().env("STANDIN_CUDA_COPY_SPEED", (2 * BLOCK).to_string()), BLOCK)
    }
}

impl Model<'_> {
    /// Runs `xsched VERB` on its job, and does not wait for that.
    fn order(&self, verb: &str) -> Child {
        self.stage.xsched(&format!("{verb} {JOB}")).spawn()
    }

    /// Has all of its movable memory, of so many `bytes`, go to the host and stay there.
    #[track_caller]
    fn go_out(&self, bytes: usize) {
        let before = self.resident();
        self.order("swap").finish().assert_success();
        self.wait_away(bytes);
        assert_eq!(self.resident(), before - bytes);
    }

    #[track_caller]
    fn come_back(&self) {
        self.order("resume").finish().assert_success();
        self.wait_away(0);
    }

    #[track_caller]
    fn round_trip(&self, bytes: usize) {
        self.go_out(bytes);
        self.come_back();
        self.assert_balanced("after a round trip");
    }

    /// Asks it to leave, which it must put off.
    #[track_caller]
    fn assert_lingers(&self) -> Child {
        let command = self.order("swap");
        self.wait_phase(Phase::Draining);
        std::thread::sleep(WHILE);
        assert_eq!((self.swap().phase, self.away()), (Phase::Draining, 0));
        command
    }
}
