//! A process on two GPUs, and kernels of one that use the memory of the other.

use sched_core::model::{DeviceId, Swap};
use standin_device::identity;

use super::*;
use crate::client::wait_for;

in_each_mode! {
    the_memory_of_both_devices_moves,
    peer_access_outlives_a_move,
    a_peers_kernel_ends_before_the_memory_moves,
    work_on_one_device_waits_for_memory_of_the_other,
    only_the_device_that_is_asked_for_gives,
}

impl Model<'_> {
    fn swap_on(&self, gpu: usize) -> Swap {
        let (device, mut units) =
            (DeviceId::of(&identity::uuid(gpu)).0, self.stage.domain.members().into_iter());
        units
            .find(|unit| unit.pid == self.pid() && unit.device == device)
            .map(|unit| unit.swap)
            .unwrap_or_default()
    }
}

/// What is away of each GPU's memory.
fn away(owner: &Model) -> [usize; 2] {
    [0, 1].map(|gpu| owner.swap_on(gpu).stock.away as usize)
}

#[track_caller]
fn round_trip(owner: &Model, bytes: [usize; 2]) {
    for (verb, bytes) in [("swap", bytes), ("resume", [0; 2])] {
        owner.order(verb).finish().assert_success();
        wait_for(verb, || away(owner), |&now| now == bytes);
    }
}

/// An owner whose current context is on the second device, and the context and a block of the first.
fn on_both(stage: &Stage) -> (Model<'_>, usize, usize) {
    let mut owner = stage.owner();
    let (first, at) = (owner.context(), owner.alloc(BLOCK));
    owner.enter(1);
    (owner, first, at)
}

fn the_memory_of_both_devices_moves(stage: &Stage) {
    let (mut owner, _, near) = on_both(stage);
    let far = owner.alloc(3 * BLOCK);
    owner.mark(far, 3 * BLOCK, 1);
    round_trip(&owner, [2 * BLOCK, 3 * BLOCK]);
    owner.call(&format!("cuMemcpyDtoD_v2 {near} {far} {BLOCK}"));
    owner.assert_marked(far, 3 * BLOCK, 1);
    owner.assert_marked(near, BLOCK, 1);
    assert!(stage.machine().held_by(owner.pid(), 1) >= 3 * BLOCK);
    owner.assert_balanced("after a round trip");
    owner.leave();
}

fn peer_access_outlives_a_move(stage: &Stage) {
    let (mut owner, first, older) = on_both(stage);
    owner.call(&format!("cuCtxEnablePeerAccess {first} 0"));
    owner.enter(0);
    let newer = owner.alloc(BLOCK);
    let words = [older, newer + BLOCK - 8];
    words.iter().for_each(|&word| owner.set_word(word, 1));
    owner.enter(1);
    for runs in 1..=2 {
        words.iter().for_each(|&word| owner.multiply(0, word));
        assert_eq!(words.map(|word| owner.word(word)), [(FACTOR as u32).wrapping_pow(runs) as usize; 2]);
        round_trip(&owner, [3 * BLOCK, 0]);
    }
    owner.call(&format!("cuCtxDisablePeerAccess {first}"));
    round_trip(&owner, [3 * BLOCK, 0]);
    owner.verify();
    owner.enter(1);
    owner.multiply(0, newer);
    assert_eq!(owner.try_call("cuCtxSynchronize"), Err(ILLEGAL_ADDRESS));
}

/// Has a job of higher priority take all that can be had of the first GPU.
fn press<'a>(stage: &'a Stage) -> Model<'a> {
    let mut asker = stage.small(&stage.fixed("asker", 10).env("CUDA_VISIBLE_DEVICES", "0"));
    asker.begin_load(stage.free_pages() + 2 * BLOCK, crate::swap::model::How::Allocated);
    asker
}

fn a_peers_kernel_ends_before_the_memory_moves(stage: &Stage) {
    let (mut owner, first, at) = on_both(stage);
    owner.call(&format!("cuCtxEnablePeerAccess {first} 0"));
    owner.spin(0, at);
    let mut asker = press(stage);
    wait_for("draining", || owner.swap_on(0).phase, |&phase| phase == Phase::Draining);
    std::thread::sleep(WHILE);
    assert_eq!(away(&owner), [0; 2]);
    owner.hazard("raise");
    asker.end_load().unwrap();
    asker.leave();
    assert_eq!(owner.word(at), 1);
    owner.end();
}

fn work_on_one_device_waits_for_memory_of_the_other(stage: &Stage) {
    let (mut owner, first, at) = on_both(stage);
    owner.call(&format!("cuCtxEnablePeerAccess {first} 0"));
    let mut asker = press(stage);
    asker.end_load().unwrap();
    owner.child.send(&format!("hazard launch raise_flag 0 1 {at}"));
    assert_eq!(owner.child.line_within(WHILE), None);
    asker.leave();
    owner.child.expect("0");
    assert_eq!(owner.word(at), 1);
    owner.end();
}

fn only_the_device_that_is_asked_for_gives(stage: &Stage) {
    let (mut owner, ..) = on_both(stage);
    let far = owner.alloc(BLOCK);
    owner.mark(far, BLOCK, 1);
    let mut asker = press(stage);
    asker.end_load().unwrap();
    wait_for("out", || away(&owner), |&now| now == [2 * BLOCK, 0]);
    asker.leave();
    owner.assert_marked(far, BLOCK, 1);
    owner.end();
}
