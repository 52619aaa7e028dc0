//! Answers that are the driver's own.

use xsched_tests::{Program, on_gpu};

use super::caller::{NVML_V2, OUT};
use super::kinds::{FLOATS, KINDS, on_device};
use super::stage::Stage;
use super::{GIB, MIB};

in_each_mode! {
    bad_calls_get_the_drivers_answers_even_past_a_limit on_gpu,
    sizes_that_overflow_fail_and_count_for_nothing on_gpu,
    with_no_limit_or_reserve_all_figures_are_the_drivers,
}

/// Each asks for more than the limit, if it asks for anything. A real driver survives them all.
fn mistakes(card: usize) -> Vec<String> {
    let (bytes, device) = (3 * GIB, on_device(0));
    vec![
        format!("cuMemAlloc_v2 0 {bytes}"),
        format!("cuMemAlloc_v2 {OUT} 0"),
        format!("cuMemAllocPitch_v2 0 {OUT} 65536 49152 4"),
        format!("cuMemAllocPitch_v2 {OUT} 0 65536 49152 4"),
        format!("cuMemAllocPitch_v2 {OUT} {OUT} 65536 49152 3"),
        format!("cuMemAllocManaged 0 {bytes} 1"),
        format!("cuMemAllocManaged {OUT} {bytes} 0"),
        format!("cuMemAllocAsync 0 {bytes} 0"),
        format!("cuMemAllocFromPoolAsync {OUT} {bytes} 0 0"),
        format!("cuArrayCreate_v2 {OUT} 0"),
        format!("cuArrayCreate_v2 0 [16384,49152,{FLOATS}]"),
        format!("cuArrayCreate_v2 {OUT} [16384,49152,{}]", 0x20_usize | 3 << 32),
        format!("cuArray3DCreate_v2 {OUT} 0"),
        format!("cuArray3DCreate_v2 {OUT} [0,0,0,{FLOATS},0]"),
        format!("cuMipmappedArrayCreate {OUT} 0 1"),
        format!("cuMemCreate 0 {bytes} {device} 0"),
        format!("cuMemCreate {OUT} {bytes} 0 0"),
        format!("cuMemCreate {OUT} {bytes} {device} 1"),
        format!("cuMemCreate {OUT} {} {device} 0", bytes + 1),
        format!("cuMemCreate {OUT} {bytes} {} 0", on_device(99)),
        format!("cuMemPoolCreate {OUT} 0"),
        format!("cuMemRetainAllocationHandle {OUT} 4096"),
        format!("cuMemUnmap 4096 {}", usize::MAX),
        "cuMemFree_v2 0".into(),
        "cuMemFree_v2 4096".into(),
        "cuMemFreeAsync 4096 0".into(),
        "cuMemGetInfo_v2 0 0".into(),
        "cuDeviceTotalMem_v2 0 0".into(),
        format!("cuDeviceTotalMem_v2 {OUT} 99"),
        "cuDeviceGraphMemTrim 99".into(),
        format!("nvmlDeviceGetMemoryInfo {card} 0"),
        "nvmlDeviceGetMemoryInfo 0 [0,0,0]".into(),
        format!("nvmlDeviceGetMemoryInfo_v2 {card} 0"),
        format!("nvmlDeviceGetMemoryInfo_v2 {card} [{},0,0,0,0]", NVML_V2 + 1),
    ]
}

fn bad_calls_get_the_drivers_answers_even_past_a_limit(stage: &Stage) {
    let answers = |program: &Program, is_loaded| {
        let mut caller = stage.start(program);
        let card = caller.card(0);
        let too_early = [format!("cuMemAlloc_v2 {OUT} {}", 3 * GIB), format!("cuMemGetInfo_v2 {OUT} {OUT}")];
        // Before the driver has started, and then with no context.
        too_early.iter().for_each(|call| _ = caller.try_call(call));
        caller.call("cuInit 0");
        too_early.iter().for_each(|call| _ = caller.try_call(call));
        caller.enter(0);
        caller.alloc(64 * MIB);
        let held = caller.held();
        mistakes(card).iter().for_each(|call| _ = caller.try_call(call));
        assert_eq!(held >= 64 * MIB, is_loaded);
        assert!(on_gpu() || caller.held() == held);
        (caller.statuses.clone(), caller.finish())
    };
    let (unloaded, _) = answers(&stage.plain().unloaded(), false);
    for program in [stage.plain(), stage.limited("2g")] {
        let (loaded, outcome) = answers(&program, true);
        let differing: Vec<_> =
            loaded.iter().zip(&unloaded).enumerate().filter(|(_, (a, b))| a != b).collect();
        assert!(differing.is_empty(), "(call, (loaded, unloaded)): {differing:?} from {outcome}");
        outcome.assert_clean();
    }
}

fn sizes_that_overflow_fail_and_count_for_nothing(stage: &Stage) {
    let (most, pages) = (usize::MAX, usize::MAX - (2 * MIB - 1));
    let mut caller = stage.open(&stage.limited("2g"));
    for call in [
        format!("cuMemAlloc_v2 {OUT} {most}"),
        format!("cuMemAllocManaged {OUT} {most} 1"),
        format!("cuMemAllocPitch_v2 {OUT} {OUT} {most} {most} 4"),
        format!("cuMemAllocAsync {OUT} {pages} 0"),
        format!("cuMemCreate {OUT} {pages} {} 0", on_device(0)),
        format!("cuArray3DCreate_v2 {OUT} [{most},{most},{most},{FLOATS},0]"),
        format!("cuMipmappedArrayCreate {OUT} [{most},{most},{most},{FLOATS},0] {}", u32::MAX),
    ] {
        assert!(caller.try_call(&call).is_err(), "{call} succeeded");
        caller.assert_balanced(&format!("after {call}"));
    }
    let free = caller.info().0;
    assert_eq!(free, 2 * GIB - caller.held());
    caller.alloc(free);
    let outcome = caller.finish();
    assert!(
        outcome.assert_success().warnings().iter().all(|line| line.contains("out of memory")),
        "{outcome}"
    );
}

fn with_no_limit_or_reserve_all_figures_are_the_drivers(stage: &Stage) {
    let [mut member, mut outsider] = [stage.plain(), stage.plain().unloaded()].map(|it| stage.open(&it));
    let mut monitor = stage.start(&stage.plain());
    // Another's limit is nothing to them.
    let _limited = stage.open(&stage.limited("1g"));
    for kind in KINDS {
        _ = member.take(kind, 64 * MIB).unwrap();
        outsider.alloc(12_345_678);
        assert_eq!((member.info(), member.total(0)), (outsider.info(), outsider.total(0)), "with {kind:?}");
        assert_eq!([member.nvml(0), monitor.nvml(0)], [outsider.nvml(0); 2], "with {kind:?}");
    }
    member.assert_balanced("in the end");
    member.finish().assert_clean();
}
