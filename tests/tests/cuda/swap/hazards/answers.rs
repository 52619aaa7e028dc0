//! With the setting a program gets the answers that it gets without the library, whatever the driver lacks.

use super::*;
use crate::memory::kinds::on_device;
use crate::memory::stage::Mode;

in_each_mode! {
    bad_calls_get_the_drivers_answers,
}

fn bad_calls_get_the_drivers_answers(stage: &Stage) {
    let play = |caller: &mut Model, round_trip: &dyn Fn(&Model)| {
        let (block, handle) = (caller.alloc(BLOCK), caller.try_create(BLOCK).unwrap());
        let (mapped, spare) =
            (caller.map_open(handle), caller.get(&format!("cuMemAddressReserve {OUT} {BLOCK} 0 0 0")));
        let (freed, released) = (caller.alloc(BLOCK), caller.try_create(BLOCK).unwrap());
        caller.free(freed);
        caller.call(&format!("cuMemRelease {released}"));
        caller.mark(block, BLOCK, 1);
        caller.mark(mapped, BLOCK, 2);
        let (device, here, most) = (on_device(0), location(0), usize::MAX);
        let calls = [
            format!("cuMemAlloc_v2 0 {BLOCK}"),
            format!("cuMemAlloc_v2 {OUT} {most}"),
            format!("cuMemAlloc_v2 {OUT} {}", most / 2),
            format!("cuMemAlloc_v2 {OUT} {}", 2 * stage.capacity),
            format!("cuMemFree_v2 {freed}"),
            format!("cuMemFree_v2 {}", block + 256),
            format!("cuMemFree_v2 {}", block + PAGE),
            format!("cuMemFree_v2 {mapped}"),
            format!("cuMemFreeAsync {block} 12345"),
            format!("cuMemUnmap {block} {BLOCK}"),
            format!("cuMemUnmap {block} {PAGE}"),
            format!("cuMemAddressFree {block} {BLOCK}"),
            format!("cuMemSetAccess {block} {BLOCK} [{here},0] 1"),
            format!("cuMemGetAccess {OUT} [{here}] {block}"),
            format!("cuMemRetainAllocationHandle {OUT} {block}"),
            format!("cuMemCreate 0 {BLOCK} {device} 0"),
            format!("cuMemCreate {OUT} {BLOCK} 0 0"),
            format!("cuMemCreate {OUT} {BLOCK} {device} 1"),
            format!("cuMemCreate {OUT} {} {device} 0", BLOCK + 1),
            format!("cuMemCreate {OUT} 0 {device} 0"),
            format!("cuMemCreate {OUT} {BLOCK} {} 0", on_device(99)),
            format!("cuMemMap {mapped} {BLOCK} 0 {handle} 0"),
            format!("cuMemMap {spare} {PAGE} 0 {handle} 0"),
            format!("cuMemMap {spare} {BLOCK} {PAGE} {handle} 0"),
            format!("cuMemMap {spare} {BLOCK} 0 {handle} 1"),
            format!("cuMemMap {spare} {BLOCK} 0 {released} 0"),
            format!("cuMemMap {spare} {BLOCK} 0 0 0"),
            format!("cuMemMap 0 {BLOCK} 0 {handle} 0"),
            format!("cuMemUnmap {mapped} 0"),
            format!("cuMemUnmap {mapped} {PAGE}"),
            format!("cuMemUnmap {mapped} {most}"),
            format!("cuMemUnmap {spare} {BLOCK}"),
            format!("cuMemAddressFree {mapped} {BLOCK}"),
            format!("cuMemRelease {released}"),
            "cuMemRelease 0".into(),
            format!("cuMemSetAccess {mapped} {BLOCK} 0 1"),
            format!("cuMemSetAccess {mapped} {BLOCK} [{here},2] 1"),
            format!("cuMemSetAccess {mapped} {BLOCK} [{},0] 1", location(99)),
            format!("cuMemRetainAllocationHandle 0 {mapped}"),
            format!("cuMemRetainAllocationHandle {OUT} {spare}"),
            format!("cuMemGetAllocationPropertiesFromHandle 0 {handle}"),
            format!("cuMemGetAllocationPropertiesFromHandle [0,0,0,0] {released}"),
            format!("cuMemcpyDtoH_v2 [0] {} 8", block + BLOCK - 4),
            format!("cuCtxEnablePeerAccess {} 0", caller.context()),
            "cuCtxEnablePeerAccess 0 0".into(),
            "cuCtxDisablePeerAccess 0".into(),
            "cuCtxDestroy_v2 0".into(),
            "cuDevicePrimaryCtxReset_v2 99".into(),
        ];
        let mut answers = Vec::new();
        for _ in 0..2 {
            let answer = |(index, call): (usize, &String)| {
                (format!("{index} {}", call.split(' ').next().unwrap()), caller.try_call(call).map(drop))
            };
            answers.extend(calls.iter().enumerate().map(answer));
            round_trip(caller);
        }
        caller.assert_marked(block, BLOCK, 1);
        caller.assert_marked(mapped, BLOCK, 2);
        answers
    };
    let expected = play(&mut stage.loaded(&stage.outsider(), BLOCK), &|_| ());
    let mut owner = stage.owner();
    let found = play(&mut owner, &|owner| owner.round_trip(3 * BLOCK));
    let differing: Vec<_> = found.iter().zip(&expected).filter(|(a, b)| a != b).collect();
    assert!(differing.is_empty(), "(loaded, unloaded): {differing:?}");
    owner.end();
}

#[test]
fn memory_moves_although_it_cannot_be_pinned_or_given_to_a_network_card() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let program =
        stage.owners().env("STANDIN_CUDA_FLAWS", "no-rdma").env("STANDIN_CUDA_FAIL", "cuMemHostRegister");
    let owner = stage.loaded(&program, BLOCK);
    owner.round_trip(BLOCK);
    assert!(stage.domain.scratch().join("failures").exists());
    owner.leave();
}

#[track_caller]
fn assert_runs_and_stays(stage: &Stage, program: &Program) {
    let mut owner = stage.loaded(program, BLOCK);
    let (before, at) = (owner.resident(), owner.alloc(BLOCK));
    owner.free(at);
    let mut asker = stage.small(&stage.fixed("asker", 10));
    assert_eq!(asker.overload(PAGE), Err(crate::memory::OUT_OF_MEMORY));
    assert_eq!((owner.resident(), owner.swap().stock.movable), (before, 0));
    owner.end().assert_one_warning(&["XSCHED_SWAP", "driver"]);
}

#[test]
fn on_a_device_that_cannot_map_or_share_the_job_is_told_that_its_memory_stays() {
    not_on_gpu!();
    for flaw in ["no-mappings", "no-descriptors"] {
        let stage = Stage::new(Mode::Heard);
        assert_runs_and_stays(&stage, &stage.owners().env("STANDIN_CUDA_FLAWS", flaw));
    }
}

#[test]
fn on_a_driver_without_events_for_a_context_the_job_is_told_that_its_memory_stays() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    // The link to the driver becomes a copy in which the function has another name.
    let rename = Program::new("sed").args(["-i", "s/cuCtxRecordEvent/cuCtxRecordEvenT/g"]).env("LC_ALL", "C");
    rename.arg(stage.domain.scratch().join("libcuda.so.1")).run().assert_success();
    assert_runs_and_stays(&stage, &stage.owners());
}
