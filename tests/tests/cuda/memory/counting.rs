//! What is in an account, and for how long.

use serde_json::Value;
use xsched_tests::on_gpu;

use super::MIB;
use super::caller::{Caller, OUT};
use super::kinds::{FLOATS, KINDS, Kind, on_device};
use super::stage::{Mode, Stage};
use crate::rig::WARM_UP;

const BYTES: usize = 128 * MIB;

in_each_mode! {
    every_kind_counts_until_it_is_freed on_gpu,
    the_peak_stays_and_ps_shows_what_is_held on_gpu,
    a_mapping_keeps_its_memory_until_handles_and_mappings_are_gone on_gpu,
    a_pool_counts_with_what_it_keeps on_gpu,
    an_allocation_that_outlives_its_pool_counts,
    a_graphs_memory_counts_from_its_launch_until_it_is_trimmed on_gpu,
    imported_memory_counts_for_its_owner_only on_gpu,
    the_hosts_memory_does_not_count on_gpu,
    mip_levels_and_layers_count,
    each_device_has_its_own_account,
    memory_counts_at_every_level,
}

/// It holds `bytes` more than `base`. A real driver takes a little for itself when a feature is first used.
#[track_caller]
fn assert_holds(caller: &Caller, base: usize, bytes: usize, when: &str) {
    let (held, slack) = (caller.held(), if on_gpu() { 40 * MIB } else { 0 });
    assert!((base + bytes..=base + bytes + slack).contains(&held), "{when}: {held} is not {base} + {bytes}");
    caller.assert_balanced(when);
}

fn every_kind_counts_until_it_is_freed(stage: &Stage) {
    for route in ["dlsym", "proc2"] {
        let mut caller = stage.open(&stage.plain());
        caller.route = route;
        assert_eq!(caller.held() > 0, stage.mode == Mode::Heard, "a context counts where it is heard");
        for kind in KINDS {
            let base = caller.held();
            let taken = caller.take(kind, BYTES).unwrap();
            assert_holds(&caller, base, BYTES, &format!("with {kind:?} by {route}"));
            caller.give_back(taken);
            assert_holds(&caller, base, 0, &format!("after {kind:?} by {route}"));
        }
        caller.finish().assert_clean();
    }
}

fn the_peak_stays_and_ps_shows_what_is_held(stage: &Stage) {
    let mut caller = stage.open(&stage.plain());
    let blocks = [caller.alloc(BYTES), caller.alloc(BYTES)];
    let most = caller.held();
    caller.free(blocks[0]);
    let account = stage.account(caller.pid(), 0);
    assert_eq!((account.held as usize, account.peak as usize), (most - BYTES, most));
    assert_eq!(account.total as usize, caller.total(0));
    let rows: Value = serde_json::from_str(&stage.xsched("ps --json").run().assert_success().stdout).unwrap();
    assert_eq!((&rows[0]["pid"], &rows[0]["memory_bytes"]), (&caller.pid().into(), &account.held.into()));
}

fn a_mapping_keeps_its_memory_until_handles_and_mappings_are_gone(stage: &Stage) {
    let mut caller = stage.open(&stage.plain());
    let base = caller.held();
    let handles = [(); 2].map(|()| caller.try_create(BYTES).unwrap());
    assert_holds(&caller, base, 2 * BYTES, "before any mapping");
    let (both, again) = (caller.map(&handles, BYTES), caller.map(&handles[..1], BYTES));
    handles.iter().for_each(|handle| _ = caller.call(&format!("cuMemRelease {handle}")));
    assert_holds(&caller, base, 2 * BYTES, "with mappings alone");
    caller.call(&format!("cuMemUnmap {both} {}", 2 * BYTES));
    assert_holds(&caller, base, BYTES, "after one call has ended two mappings");
    let retained = caller.get(&format!("cuMemRetainAllocationHandle {OUT} {}", again + MIB));
    caller.call(&format!("cuMemUnmap {again} {BYTES}"));
    assert_holds(&caller, base, BYTES, "with a retained handle alone");
    caller.call(&format!("cuMemRelease {retained}"));
    assert_holds(&caller, base, 0, "in the end");
}

fn a_pool_counts_with_what_it_keeps(stage: &Stage) {
    const RELEASE_THRESHOLD: u32 = 4;
    let mut caller = stage.open(&stage.plain());
    let base = caller.held();
    let pool = caller.get(&format!("cuDeviceGetDefaultMemPool {OUT} 0"));
    caller.call(&format!("cuMemPoolSetAttribute {pool} {RELEASE_THRESHOLD} [{}]", usize::MAX));
    for round in ["first", "second"] {
        let taken = caller.take(Kind::DefaultPool, BYTES).unwrap();
        caller.give_back(taken);
        assert_holds(&caller, base, BYTES, &format!("after the {round} free"));
    }
    caller.call(&format!("cuMemPoolTrimTo {pool} 0"));
    assert_holds(&caller, base, 0, "after a trim");
}

fn an_allocation_that_outlives_its_pool_counts(stage: &Stage) {
    let mut caller = stage.open(&stage.plain());
    let base = caller.held();
    let own = caller.get(&format!("cuMemPoolCreate {OUT} {}", on_device(0)));
    let at = caller.get(&format!("cuMemAllocFromPoolAsync_ptsz {OUT} {BYTES} {own} 0"));
    caller.call("cuCtxSynchronize");
    caller.call(&format!("cuMemPoolDestroy {own}"));
    assert_holds(&caller, base, BYTES, "while an allocation outlives its pool");
    caller.free(at);
    assert_holds(&caller, base, 0, "in the end");
}

fn a_graphs_memory_counts_from_its_launch_until_it_is_trimmed(stage: &Stage) {
    let mut caller = stage.open(&stage.plain());
    let base = caller.held();
    let (executable, _) = caller.capture(BYTES, true).unwrap();
    assert_holds(&caller, base, 0, "before a launch");
    for call in ["cuGraphUpload", "cuGraphLaunch", "cuGraphLaunch_ptsz"] {
        for _ in 0..2 {
            caller.call(&format!("{call} {executable} 0"));
            caller.call("cuCtxSynchronize");
            assert_holds(&caller, base, BYTES, &format!("after {call}"));
        }
        caller.call("cuDeviceGraphMemTrim 0");
        assert_holds(&caller, base, 0, &format!("after {call} and a trim"));
    }
}

fn imported_memory_counts_for_its_owner_only(stage: &Stage) {
    let [mut owner, mut guest] = [(); 2].map(|()| stage.open(&stage.plain()));
    let (base, guests_base) = (owner.held(), guest.held());
    let at = owner.alloc(BYTES);
    let exported =
        format!("{:?}", owner.call(&format!("cuIpcGetMemHandle [0,0,0,0,0,0,0,0] {at}"))).replace(' ', "");
    let opened = guest.get(&format!("cuIpcOpenMemHandle_v2 {OUT} {exported} 1"));
    assert_holds(&guest, guests_base, 0, "with another's memory open");
    guest.call(&format!("cuIpcCloseMemHandle {opened}"));
    assert_holds(&guest, guests_base, 0, "after closing it");
    assert_holds(&owner, base, BYTES, "after lending it");
    owner.free(at);

    let handle = owner.try_create(BYTES).unwrap();
    let descriptor = owner.get(&format!("cuMemExportToShareableHandle {OUT} {handle} 1 0"));
    let imported = owner.get(&format!("cuMemImportFromShareableHandle {OUT} {descriptor} 1"));
    let at = owner.map(&[imported], BYTES);
    assert_holds(&owner, base, BYTES, "with a second handle mapped");
    owner.call(&format!("cuMemUnmap {at} {BYTES}"));
    owner.call(&format!("cuMemRelease {imported}"));
    assert_holds(&owner, base, BYTES, "with the first handle alone");
}

fn the_hosts_memory_does_not_count(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("2g"));
    let base = caller.held();
    caller.call(&format!("cuMemHostAlloc {OUT} {BYTES} 0"));
    // `CU_MEM_LOCATION_TYPE_HOST_NUMA`, of the first node.
    let on_host = "[1,3,0,0,0,0,0,0,0,0,0]";
    caller.call(&format!("cuMemCreate {OUT} {BYTES} {on_host} 0"));
    let pool = caller.get(&format!("cuMemPoolCreate {OUT} {on_host}"));
    caller.call(&format!("cuMemAllocFromPoolAsync {OUT} {BYTES} {pool} 0"));
    assert_holds(&caller, base, 0, "with the host's memory");
    caller.alloc(BYTES);
    assert_holds(&caller, base, BYTES, "with the device's too");
}

fn mip_levels_and_layers_count(stage: &Stage) {
    let mut caller = stage.open(&stage.plain());
    let base = caller.held();
    for (shape, flags, levels, mebibytes) in
        [("4096,4096,0", 0, 3, 64 + 16 + 4), ("512,512,128", 0, 2, 128 + 16), ("2048,2048,4", 1, 2, 64 + 16)]
    {
        let array = caller.get(&format!("cuMipmappedArrayCreate {OUT} [{shape},{FLOATS},{flags}] {levels}"));
        assert_holds(&caller, base, mebibytes * MIB, &format!("{shape} with {levels} levels"));
        caller.call(&format!("cuMipmappedArrayDestroy {array}"));
    }
}

fn each_device_has_its_own_account(stage: &Stage) {
    // Its first device is the second GPU.
    let mut caller = stage.open(&stage.plain().env("CUDA_VISIBLE_DEVICES", "1,0"));
    let base = caller.held_of(1);
    let first = caller.alloc(BYTES);
    // Both are of a device that has no context.
    caller.call(&format!("cuMemCreate {OUT} {BYTES} {} 0", on_device(1)));
    let pool = caller.get(&format!("cuDeviceGetDefaultMemPool {OUT} 1"));
    caller.call(&format!("cuMemAllocFromPoolAsync {OUT} {BYTES} {pool} 0"));
    assert_eq!([caller.held_of(0), caller.held_of(1)], [2 * BYTES, base + BYTES]);
    caller.enter(1);
    caller.free(first);
    assert_eq!([caller.held_of(0), caller.held_of(1)], [base + 2 * BYTES, base]);
    caller.assert_balanced("in the end");
}

fn memory_counts_at_every_level(stage: &Stage) {
    for level in 1..=3 {
        let mut caller = stage.start(&stage.plain().max_level(level));
        assert!(caller.child.ask(WARM_UP).starts_with("ok "));
        caller.enter(0);
        caller.alloc(BYTES + 1);
        assert!(caller.held() > BYTES);
        caller.assert_balanced(&format!("at level {level}"));
        assert_eq!(stage.domain.assert_scheduled(caller.finish().assert_clean().pid).level, level);
    }
}
