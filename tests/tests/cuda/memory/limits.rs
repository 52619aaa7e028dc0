//! `XSCHED_MEMORY`.

use standin_device::heap::PAGE;
use xsched_tests::on_gpu;

use super::caller::OUT;
use super::kinds::{KINDS, Kind};
use super::stage::{CAPACITY, Mode, Stage};
use super::{GIB, MIB, OUT_OF_MEMORY};

in_each_mode! {
    every_kind_gets_cudas_own_error_past_the_limit on_gpu,
    all_that_is_shown_as_free_can_be_had_and_no_more on_gpu,
    the_limit_is_for_the_whole_job_and_no_other on_gpu,
    racing_threads_fill_the_limit_and_never_pass_it on_gpu,
    racing_processes_fill_the_limit_and_never_pass_it on_gpu,
    a_lowered_limit_takes_nothing_away_and_a_raised_one_gives_room on_gpu,
    what_a_pool_keeps_can_be_used_again_at_the_limit on_gpu,
    a_graphs_allocations_must_fit_together on_gpu,
    each_device_has_the_whole_limit,
    a_percentage_is_of_the_device,
    a_limit_over_the_devices_size_changes_nothing,
    the_limit_holds_on_a_release_with_other_layouts,
}

fn every_kind_gets_cudas_own_error_past_the_limit(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("2g"));
    let filler = caller.info().0 - 256 * MIB;
    caller.alloc(filler);
    for kind in KINDS {
        assert_eq!(caller.take(kind, 512 * MIB), Err(OUT_OF_MEMORY), "{kind:?}");
        caller.assert_balanced(&format!("after {kind:?} was refused"));
        // Driver 580 keeps for good what it had got for a launch that fails, as it does on a full card.
        if on_gpu() && kind == Kind::Graph {
            break;
        }
        // As a framework does that has freed its cache.
        let taken = caller.take(kind, 128 * MIB).unwrap_or_else(|status| panic!("{kind:?} got {status}"));
        assert_eq!(caller.try_alloc(192 * MIB), Err(OUT_OF_MEMORY), "beside {kind:?}");
        caller.give_back(taken);
    }
    assert!(stage.account(caller.pid(), 0).peak as usize <= 2 * GIB);
    assert!(on_gpu() || stage.machine().peak(0) <= 2 * GIB);
    caller.finish().assert_one_warning(&["out of memory", "limit of 2 GiB", "XSCHED_MEMORY"]);
}

fn all_that_is_shown_as_free_can_be_had_and_no_more(stage: &Stage) {
    // It is no multiple of a page.
    let mut caller = stage.open(&stage.limited("1500000000B"));
    caller.alloc(3 * MIB + 1);
    let (free, total) = caller.info();
    assert_eq!(total, 1_500_000_000);
    assert!(total - caller.held() - free < PAGE, "only {free} bytes are free");
    assert_eq!(caller.try_alloc(free + 1), Err(OUT_OF_MEMORY));
    caller.alloc(free);
    assert_eq!(caller.info().0, 0);
    caller.assert_balanced("when it is full");
}

fn the_limit_is_for_the_whole_job_and_no_other(stage: &Stage) {
    let [mut one, mut other] = [(); 2].map(|()| stage.open(&stage.limited("2g")));
    let free = other.info().0;
    assert_eq!(free, 2 * GIB - one.held() - other.held());
    let at = one.alloc(free - 64 * MIB);
    assert_eq!(other.info().0, 64 * MIB);
    assert_eq!(other.try_alloc(128 * MIB), Err(OUT_OF_MEMORY));
    let mut stranger = stage.open(&stage.of_job("another").env("XSCHED_MEMORY", "2g"));
    stranger.alloc(GIB);
    one.free(at);
    other.alloc(free);
    assert_eq!(stage.account(one.pid(), 0).peak as usize, 2 * GIB, "the peak is the job's");
}

/// So many processes of one job race with so many threads each.
fn race(stage: &Stage, processes: usize, threads: usize) {
    const BLOCK: usize = 4 * MIB;
    let mut racers: Vec<_> = (0..processes).map(|_| stage.open(&stage.limited("3g"))).collect();
    let filler = racers[0].info().0 - 40 * BLOCK - PAGE;
    racers[0].alloc(filler);
    let before: usize = racers.iter().map(|racer| racer.held()).sum();
    let request =
        format!("race {threads} {} {BLOCK} plain physical managed", if on_gpu() { 20 } else { 200 });
    racers.iter_mut().for_each(|racer| racer.child.send(&request));
    let blocks: usize = racers.iter_mut().map(|racer| racer.child.line().parse::<usize>().unwrap()).sum();

    let held: usize = racers.iter().map(|racer| racer.held()).sum();
    assert!(3 * GIB - BLOCK < held && held <= 3 * GIB, "it holds {held} in {blocks} blocks");
    racers.iter().for_each(|racer| racer.assert_balanced("after the race"));
    // A real driver may take some for itself.
    if !on_gpu() {
        assert_eq!((blocks, held, stage.machine().peak(0)), (40, before + 40 * BLOCK, held));
    }
    for racer in racers {
        racer.finish().assert_one_warning(&["limit of 3 GiB"]);
    }
}

fn racing_threads_fill_the_limit_and_never_pass_it(stage: &Stage) {
    race(stage, 1, 8);
}

fn racing_processes_fill_the_limit_and_never_pass_it(stage: &Stage) {
    race(stage, 3, 3);
}

fn a_lowered_limit_takes_nothing_away_and_a_raised_one_gives_room(stage: &Stage) {
    let set = |limit| _ = stage.xsched(&format!("set grower --memory {limit}")).run().assert_success();
    let mut caller = stage.open(&stage.launched("--name grower --memory 2g"));
    let at = caller.alloc(GIB + 64 * MIB);
    let held = caller.held();

    set("1g");
    assert_eq!((caller.info(), caller.held()), ((0, GIB), held));
    assert_eq!(caller.try_alloc(4 * MIB), Err(OUT_OF_MEMORY));
    let [old, new] = caller.nvml(0);
    assert_eq!((old.free, new.free, old.used), (0, 0, old.total));
    caller.call(&format!("cuMemsetD32_v2 {at} 7 1"));
    assert_eq!(caller.get(&format!("cuMemcpyDtoH_v2 {OUT} {at} 4")), 7);

    set("3g");
    assert_eq!(caller.info(), (3 * GIB - caller.held(), 3 * GIB));
    caller.alloc(GIB);
    assert_eq!(caller.try_alloc(GIB), Err(OUT_OF_MEMORY));

    set("none");
    caller.alloc(GIB);
    assert_eq!(caller.total(0) as u64, stage.account(caller.pid(), 0).total);
    let outcome = caller.finish();
    let is_told = matches!(outcome.warnings()[..], [a, b] if a.contains("limit of 1 GiB") && b.contains("limit of 3 GiB"));
    assert!(is_told, "{outcome}");
}

fn what_a_pool_keeps_can_be_used_again_at_the_limit(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("2g"));
    let pool = caller.get(&format!("cuDeviceGetDefaultMemPool {OUT} 0"));
    caller.call(&format!("cuMemPoolSetAttribute {pool} 4 [{}]", usize::MAX));
    let (graph, _) = caller.capture(256 * MIB, true).unwrap();
    for is_full in [false, true] {
        let taken = caller.take(Kind::DefaultPool, 256 * MIB).unwrap();
        caller.give_back(taken);
        caller.call(&format!("cuGraphLaunch {graph} 0"));
        caller.call("cuCtxSynchronize");
        if !is_full {
            let free = caller.info().0;
            caller.alloc(free);
        }
    }
    assert_eq!(caller.held(), 2 * GIB);
    caller.finish().assert_clean();
}

fn a_graphs_allocations_must_fit_together(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("2g"));
    let (stream, most) = (caller.get(&format!("cuStreamCreate {OUT} 1")), caller.info().0 / 3 * 2);
    let allocate = format!("cuMemAllocAsync {OUT} {most} {stream}");
    for frees_the_first in [true, false] {
        caller.call(&format!("cuStreamBeginCapture_v2 {stream} 2"));
        let first = caller.get(&allocate);
        if frees_the_first {
            caller.call(&format!("cuMemFreeAsync {first} {stream}"));
        }
        let second = caller.try_get(&allocate);
        let graph = caller.call(&format!("cuStreamEndCapture {stream} {OUT}"))[0];
        if frees_the_first {
            assert!(second.is_ok());
        } else {
            let executable = caller.get(&format!("cuGraphInstantiateWithFlags {OUT} {graph} 0"));
            let launched = second.and_then(|_| caller.try_call(&format!("cuGraphLaunch {executable} 0")));
            assert_eq!(launched, Err(OUT_OF_MEMORY));
        }
    }
    assert!(caller.held() <= 2 * GIB);
}

fn each_device_has_the_whole_limit(stage: &Stage) {
    let mut caller = stage.start(&stage.limited("1g"));
    for device in 0..2 {
        caller.enter(device);
        let free = caller.info().0;
        caller.alloc(free);
        assert_eq!(caller.try_alloc(MIB), Err(OUT_OF_MEMORY));
    }
    assert_eq!([caller.held_of(0), caller.held_of(1)], [GIB; 2]);
}

fn a_percentage_is_of_the_device(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("25%"));
    let (free, total) = caller.info();
    assert_eq!((total, caller.total(1), caller.nvml(0)[1].free), (CAPACITY / 4, CAPACITY / 4, free));
    assert_eq!(caller.try_alloc(free + 1), Err(OUT_OF_MEMORY));
    caller.alloc(free);
}

fn a_limit_over_the_devices_size_changes_nothing(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("1t"));
    let free = CAPACITY - caller.held();
    assert_eq!((caller.info(), caller.total(0)), ((free, CAPACITY), CAPACITY));
    assert_eq!(caller.nvml(0), stage.start(&stage.plain().unloaded()).nvml(0));
    caller.alloc(free);
}

fn the_limit_holds_on_a_release_with_other_layouts(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("1g").env("STANDIN_CUDA_RELEASE", "525.60.13"));
    caller.alloc(768 * MIB);
    for kind in KINDS {
        assert_eq!(caller.take(kind, 512 * MIB), Err(OUT_OF_MEMORY), "{kind:?}");
    }
    assert!(stage.machine().peak(0) <= GIB);
}

#[test]
fn a_context_that_does_not_fit_gets_cudas_own_error() {
    let stage = Stage::new(Mode::Heard);
    let mut caller = stage.start(&stage.limited("4m"));
    caller.call("cuInit 0");
    assert_eq!(caller.try_call(&format!("cuDevicePrimaryCtxRetain {OUT} 0")), Err(OUT_OF_MEMORY));
    assert_eq!(caller.try_call(&format!("cuCtxCreate_v3 {OUT} 0 0 0 0")), Err(OUT_OF_MEMORY));
    caller.assert_balanced("with no context");
    caller.finish().assert_one_warning(&["out of memory", "limit of 4 MiB"]);
}

#[test]
fn a_small_allocation_fits_in_a_page_that_is_held_already() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let mut caller = stage.open(&stage.limited("1g"));
    caller.alloc(1000);
    let free = caller.info().0;
    caller.alloc(free);
    caller.alloc(1000);
    assert_eq!(caller.held(), GIB);
    caller.finish().assert_clean();
}
