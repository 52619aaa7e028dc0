//! Without the library: the stand-in driver punishes what the other tests rely on it to notice.

use std::fs;

use super::*;
use crate::memory::stage::Mode;

fn stage() -> Stage {
    Stage::new(Mode::Heard)
}

/// Forgets the violations so far, which must tell of `what`.
#[track_caller]
fn pardon(stage: &Stage, what: &str) {
    assert!(stage.machine().violations().contains(what));
    fs::remove_file(stage.domain.scratch().join("violations")).unwrap();
}

fn with_mapping(stage: &Stage) -> (Caller<'_>, usize) {
    let mut caller = stage.open(&stage.outsider());
    let handle = caller.try_create(BLOCK).unwrap();
    let at = caller.map_open(handle);
    caller.call(&format!("cuMemRelease {handle}"));
    (caller, at)
}

#[test]
fn unmapping_under_a_kernel_is_a_lasting_fault() {
    not_on_gpu!();
    let stage = stage();
    let (mut caller, at) = with_mapping(&stage);
    caller.spin(0, at);
    caller.call(&format!("cuMemUnmap {at} {BLOCK}"));
    assert_eq!(caller.try_call("cuCtxSynchronize"), Err(ILLEGAL_ADDRESS));
    assert_eq!(caller.try_alloc(PAGE), Err(ILLEGAL_ADDRESS));
    pardon(&stage, "unmapped before");
}

#[test]
fn work_on_unmapped_memory_fails() {
    not_on_gpu!();
    let stage = stage();
    let (mut caller, at) = with_mapping(&stage);
    caller.call(&format!("cuMemUnmap {at} {BLOCK}"));
    for call in [format!("cuMemcpyDtoH_v2 {OUT} {at} 4"), format!("cuMemsetD32_v2 {at} 1 1")] {
        assert_eq!(caller.try_call(&call), Err(INVALID_VALUE));
    }
    caller.multiply(0, at);
    assert_eq!(caller.try_call("cuCtxSynchronize"), Err(ILLEGAL_ADDRESS));
    pardon(&stage, "not mapped");
}

#[test]
fn rights_are_those_of_each_device() {
    not_on_gpu!();
    let stage = stage();
    for (device, rights, outcome) in
        [(0, READ, Err(ILLEGAL_ADDRESS)), (1, 0, Err(ILLEGAL_ADDRESS)), (1, READ_WRITE, Ok(vec![]))]
    {
        let (mut caller, at) = with_mapping(&stage);
        caller.enter(device);
        caller.allow(at, BLOCK, device, rights);
        assert_eq!(caller.rights(at + PAGE, device), rights);
        caller.multiply(0, at);
        assert_eq!(caller.try_call("cuCtxSynchronize"), outcome);
    }
}

#[test]
fn a_kernel_needs_leave_to_use_a_peers_memory() {
    not_on_gpu!();
    let stage = stage();
    let mut caller = stage.open(&stage.outsider());
    let (at, peer) = (caller.alloc(BLOCK), caller.context());
    caller.enter(1);
    caller.call(&format!("cuCtxEnablePeerAccess {peer} 0"));
    caller.multiply(0, at);
    caller.call("cuCtxSynchronize");
    caller.call(&format!("cuCtxDisablePeerAccess {peer}"));
    caller.multiply(0, at);
    assert_eq!(caller.try_call("cuCtxSynchronize"), Err(ILLEGAL_ADDRESS));
}

#[test]
fn a_contexts_event_waits_for_a_destroyed_stream_and_spoils_a_capture() {
    not_on_gpu!();
    let stage = stage();
    let mut caller = stage.open(&stage.outsider());
    let (context, event) = (caller.context(), caller.get(&format!("cuEventCreate {OUT} 2")));
    let stream = caller.new_stream();
    assert_eq!(caller.count(&format!("callback {stream}")), 0);
    caller.call(&format!("cuStreamDestroy_v2 {stream}"));
    caller.call(&format!("cuCtxRecordEvent {context} {event}"));
    assert_eq!(caller.try_call(&format!("cuEventQuery {event}")), Err(NOT_READY));
    caller.detach(&format!("cuEventSynchronize {event}"));
    caller.hazard("raise");
    assert_eq!(caller.collect(), Ok(vec![]));

    let stream = caller.new_stream();
    caller.call(&format!("cuStreamBeginCapture_v2 {stream} 2"));
    assert_eq!(caller.try_call(&format!("cuCtxRecordEvent {context} {event}")), Err(900));
    assert_eq!(caller.try_call(&format!("cuStreamEndCapture {stream} {OUT}")), Err(901));
}

#[test]
fn shared_memory_is_one_and_takes_room_until_its_last_user_is_gone() {
    not_on_gpu!();
    let stage = stage();
    let [mut owner, mut guest, mut watcher] = [(); 3].map(|()| stage.open(&stage.outsider()));
    let with_owner = watcher.info().0;
    let at = owner.alloc(BLOCK);
    owner.mark(at, BLOCK, 1);
    let exported =
        format!("{:?}", owner.call(&format!("cuIpcGetMemHandle [0,0,0,0,0,0,0,0] {at}"))).replace(' ', "");
    let opened = guest.get(&format!("cuIpcOpenMemHandle_v2 {OUT} {exported} 1"));
    guest.assert_marked(opened, BLOCK, 1);
    guest.mark(opened, BLOCK, 2);
    owner.assert_marked(at, BLOCK, 2);
    assert_eq!(watcher.info().0, with_owner - BLOCK);
    owner.child.kill();
    guest.assert_marked(opened, BLOCK, 2);
    let with_block = watcher.info().0;
    guest.call(&format!("cuIpcCloseMemHandle {opened}"));
    assert_eq!(watcher.info().0, with_block + BLOCK);
}

#[test]
fn a_descriptor_keeps_the_memory_of_a_mapping() {
    not_on_gpu!();
    let stage = stage();
    let (mut caller, at) = with_mapping(&stage);
    assert_eq!(caller.try_call(&format!("cuIpcGetMemHandle [0,0,0,0,0,0,0,0] {at}")), Err(INVALID_VALUE));
    let (free, handle) = (caller.info().0, caller.get(&format!("cuMemRetainAllocationHandle {OUT} {at}")));
    let descriptor = caller.get(&format!("cuMemExportToShareableHandle {OUT} {handle} 1 0"));
    caller.mark(at, BLOCK, 1);
    caller.call(&format!("cuMemRelease {handle}"));
    caller.call(&format!("cuMemUnmap {at} {BLOCK}"));
    assert_eq!(caller.info().0, free);
    let imported = caller.get(&format!("cuMemImportFromShareableHandle {OUT} {descriptor} 1"));
    assert_eq!(imported, handle, "the value is given out again");
    let at = caller.map_open(imported);
    caller.assert_marked(at, BLOCK, 1);
}
