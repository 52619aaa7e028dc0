//! The table of hooks against NVIDIA's `cuda.h`.

use std::collections::BTreeSet;

use xsched_tests::headers::{Header, PassedOver, Row, rows};
use xsched_tests::skip;

use crate::lookups::submits_work;

const HOOKS: &str = include_str!("../../../shim/src/cuda/hooks.rs");
const DRIVER: &str = include_str!("../../../shim/src/cuda/driver.rs");

const TYPES: [(&str, &str); 8] = [
    ("SharedEvent", "IS(T, CUipcEventHandle) && sizeof(T) == 64"),
    ("Exported", "IS(T, CUipcMemHandle) && sizeof(T) == 64"),
    ("Frame", "IS(T, CUeglFrame) && sizeof(T) == 64"),
    ("Device", "IS(T, CUdevice)"),
    ("DevicePointer", "IS(T, CUdeviceptr)"),
    ("Stream", "IS(T, CUstream)"),
    ("Location", "IS(T, CUmemLocation) && sizeof(T) == 8"),
    ("Handle", "IS_POINTER(T) && !IS(T, CUstream)"),
];

const PASSED_OVER: PassedOver = &[
    (
        "they read what no command changes",
        "cuStreamGetAttribute cuStreamGetCaptureInfo cuStreamGetCtx cuStreamGetCtx_v2 cuStreamGetDevResource
         cuStreamGetDevice cuStreamGetFlags cuStreamGetGreenCtx cuStreamGetId cuStreamGetPriority
         cuStreamIsCapturing",
    ),
    (
        "they only compute something from a launch's configuration",
        "cuOccupancyMaxActiveClusters cuOccupancyMaxPotentialClusterSize",
    ),
];

#[test]
fn each_function_that_takes_a_stream_is_hooked_or_passed_over_for_a_reason() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let types = ["CUstream", "CUlaunchConfig", "CUDA_LAUNCH_PARAMS", "CUDA_GRAPH_INSTANTIATE_PARAMS"];
    header.assert_streams_are_hooked(&types, &rows(HOOKS, "hooks"), PASSED_OVER);
}

const MEMORY_PASSED_OVER: PassedOver = &[
    ("they take the host's memory", "cuMemAllocHost cuMemAllocHost_v2 cuMemHostAlloc"),
    (
        "the memory counts for its owner",
        "cuImportExternalMemory cuMemImportFromShareableHandle
         cuMemPoolImportFromShareableHandle cuMemPoolImportPointer",
    ),
    (
        "they have sizes of 32 bits, and the header has given their names to the second versions since CUDA 3.2",
        "cuArray3DCreate cuArrayCreate cuDeviceTotalMem cuMemAlloc cuMemAllocPitch cuMemGetInfo",
    ),
    ("the graphs' memory is heard, or asked for after a launch", "cuGraphAddMemFreeNode"),
    (
        "they take no memory, and do not tell how much the device has",
        "cuDeviceGetProperties cuGraphMemAllocNodeGetParams cuGraphMemFreeNodeGetParams
         cuMemGetAllocationGranularity cuTensorMapSetAllocationClass",
    ),
];

#[test]
fn each_function_for_memory_is_hooked_or_passed_over_for_a_reason() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    header.assert_memory_is_hooked(&rows(HOOKS, "hooks"), MEMORY_PASSED_OVER);
}

#[test]
fn the_thin_library_has_each_function_of_the_header() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let listed: BTreeSet<_> = include_str!("../../../shim/thin/cuda.exports").lines().collect();
    let lacks = |name: &&String| name.starts_with("cu") && !listed.contains(name.as_str());
    assert_eq!(header.prototypes.keys().filter(lacks).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_hook_has_the_signature_in_the_header() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let hooks = rows(HOOKS, "hooks");
    header.assert_signatures(&hooks, &TYPES);
    header.assert_signatures(&rows(DRIVER, "driver"), &TYPES);
    for Row { arguments, names, parameters, .. } in hooks.iter().filter(|row| submits_work(&row.names[0])) {
        if let Some((stream, _)) = parameters.iter().find(|(_, kind)| kind == "Stream") {
            assert!(
                arguments.contains(stream) || arguments.contains(&format!("Some({stream})")),
                "{} is not scheduled in its own stream",
                names[0]
            );
        }
    }
}

#[test]
fn nothing_that_submits_work_lacks_a_hook_in_either_form() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let (declared, rows) = (header.prototypes, rows(HOOKS, "hooks"));
    for Row { names, .. } in &rows {
        let twins = ["_ptsz", "_ptds"].map(|suffix| format!("{}{suffix}", names[0]));
        let twins: Vec<_> = twins.into_iter().filter(|twin| declared.contains_key(twin)).collect();
        assert_eq!(names[1..], twins, "the per-thread form of {}", names[0]);
    }
    let hooked: BTreeSet<_> = rows.iter().flat_map(|row| &row.names).collect();
    let needed: BTreeSet<_> = declared.keys().filter(|name| submits_work(name)).collect();
    assert!(needed.len() > 90, "the header was not understood: {needed:?}");
    assert!(needed.is_subset(&hooked), "no hook for {:?}", needed.difference(&hooked).collect::<Vec<_>>());
}
