//! Signatures, constants and layouts.

use xsched_tests::Api;
use xsched_tests::headers::{PassedOver, Row, rows};

use crate::vendor::{HIP, Vendor, waits};

for_both! {
    each_function_has_the_signature_in_the_header,
    each_constant_has_the_value_in_the_header,
    nothing_that_submits_or_waits_lacks_a_hook,
    each_function_that_takes_a_stream_is_hooked_or_passed_over_for_a_reason,
    each_function_for_memory_is_hooked_or_passed_over_for_a_reason,
}

const HIP_PASSED_OVER: PassedOver = &[
    (
        "they read what no command changes",
        "hipExtStreamGetCUMask hipGetStreamDeviceId hipKernelNameRefByPtr hipStreamGetAttribute
         hipStreamGetCaptureInfo hipStreamGetDevice hipStreamGetFlags hipStreamGetId hipStreamGetPriority
         hipStreamIsCapturing",
    ),
    (
        "they keep the stream for a launch that is hooked",
        "__hipPopCallConfiguration __hipPushCallConfiguration",
    ),
];
const ACL_PASSED_OVER: PassedOver = &[
    (
        "they read what no command changes",
        "aclmdlRICaptureGetInfo aclmdlRIGetStreams aclrtAllocatorGetByStream aclrtCtxGetCurrentDefaultStream
         aclrtGetStreamAttribute aclrtGetStreamOverflowSwitch aclrtGetStreamResLimit aclrtStreamGetFlags
         aclrtStreamGetId aclrtStreamGetPriority",
    ),
    (
        "they change only the calling thread",
        "aclrtUnuseStreamResInCurrentThread aclrtUseStreamResInCurrentThread",
    ),
    ("it stops the running task, and is meant to act at once", "aclrtStreamStop"),
];

fn each_function_that_takes_a_stream_is_hooked_or_passed_over_for_a_reason(vendor: &Vendor) {
    let in_hip = [
        "hipStream_t",
        "hipLaunchParams",
        "hipFunctionLaunchParams",
        "hipLaunchConfig_t",
        "HIP_LAUNCH_CONFIG",
        "hipGraphInstantiateParams",
    ];
    let (types, passed_over): (&[_], _) =
        if vendor.api == Api::Hip { (&in_hip, HIP_PASSED_OVER) } else { (&["aclrtStream"], ACL_PASSED_OVER) };
    header!(vendor).assert_streams_are_hooked(types, &vendor.hooks(), passed_over);
}

const HIP_MEMORY_PASSED_OVER: PassedOver = &[
    ("they take the host's memory", "hipHostAlloc hipHostMalloc hipMallocHost hipMemAllocHost"),
    (
        "the memory counts for its owner",
        "hipImportExternalMemory hipIpcOpenMemHandle hipMemImportFromShareableHandle
         hipMemPoolImportFromShareableHandle hipMemPoolImportPointer",
    ),
    ("the graphs' memory is asked for after a launch", "hipDrvGraphAddMemFreeNode hipGraphAddMemFreeNode"),
    (
        "they neither take memory nor give it back",
        "hipGraphMemAllocNodeGetParams hipGraphMemFreeNodeGetParams hipMemAddressFree
         hipMemGetAllocationGranularity hipMemGetAllocationPropertiesFromHandle",
    ),
];
const ACL_MEMORY_PASSED_OVER: PassedOver = &[
    ("they are for the host's memory", "aclrtFreeHost aclrtMallocHost aclrtMallocHostWithCfg"),
    (
        "the memory counts for its owner",
        "aclrtIpcMemImportByKey aclrtMemImportFromShareableHandle aclrtMemImportFromShareableHandleV2",
    ),
    ("the program has allocated the model's memory", "aclmdlLoadFromFileWithMem aclmdlLoadFromMemWithMem"),
    (
        "the graph engine allocates below ACL, which docs/backends.md names as a limit",
        "aclmdlLoadFromFile aclmdlLoadFromFileWithQ aclmdlLoadFromMem aclmdlLoadFromMemWithQ
         aclmdlLoadWithConfig",
    ),
    ("the buffers of queues are from a pool that processes share", "aclrtAllocBuf aclrtFreeBuf"),
    (
        "they describe an allocator of the program's, whose own calls are counted",
        "aclrtAllocatorCreateDesc aclrtAllocatorDestroyDesc aclrtAllocatorGetByStream
         aclrtAllocatorSetAllocAdviseFuncToDesc aclrtAllocatorSetAllocFuncToDesc
         aclrtAllocatorSetFreeFuncToDesc aclrtAllocatorSetGetAddrFromBlockFuncToDesc
         aclrtAllocatorSetObjToDesc",
    ),
    (
        "they take no memory, and tell neither the device's total nor what is free",
        "aclrtGetMemUsageInfo aclrtHostMemMapCapabilities aclrtIpcMemImportPidInterServer
         aclrtMemGetAllocationGranularity aclrtMemGetAllocationPropertiesFromHandle aclrtMemMapSelectedLink",
    ),
];

fn each_function_for_memory_is_hooked_or_passed_over_for_a_reason(vendor: &Vendor) {
    let passed_over = if vendor.api == Api::Hip { HIP_MEMORY_PASSED_OVER } else { ACL_MEMORY_PASSED_OVER };
    header!(vendor).assert_memory_is_hooked(&vendor.hooks(), passed_over);
}

const HIP_TYPES: [(&str, &str); 9] = [
    ("Device", "IS(T, int)"),
    ("Ordinal", "IS(T, int)"),
    ("Status", "IS(T, hipError_t)"),
    ("Stream", "IS(T, hipStream_t)"),
    ("Handle", "IS_POINTER(T) && !IS(T, hipStream_t)"),
    ("Dim3", "IS(T, dim3) && sizeof(T) == 12"),
    ("Pitched", "IS(T, hipPitchedPtr) && sizeof(T) == 32"),
    ("Extent", "IS(T, hipExtent) && sizeof(T) == 24"),
    ("Location", "IS(T, hipMemLocation) && sizeof(T) == 8"),
];
const ACL_TYPES: [(&str, &str); 6] = [
    ("Location", "IS(T, aclrtMemManagedLocation) && sizeof(T) == 8"),
    ("Branches", "IS(T, aclmdlRICondTaskParams) && sizeof(T) == 24"),
    ("Device", "IS(T, int32_t)"),
    ("Status", "IS(T, aclError)"),
    ("Stream", "IS(T, aclrtStream)"),
    ("Text", "IS(T, const char *)"),
];

fn each_function_has_the_signature_in_the_header(vendor: &Vendor) {
    let (header, hooks) = (header!(vendor), vendor.hooks());
    let types: &[_] = if vendor.api == Api::Hip { &HIP_TYPES } else { &ACL_TYPES };
    header.assert_signatures(&hooks, types);
    header.assert_signatures(&rows(vendor.driver, "driver"), types);
    for Row { arguments, names, parameters, .. } in
        hooks.iter().filter(|row| vendor.submits_work(&row.names[0]))
    {
        // To the compiler, ACL's stream is like any other pointer.
        let declared = &header.prototype(&names[0]).parameters;
        if let Some(at) = declared.iter().position(|c_type| c_type.ends_with(vendor.stream)) {
            assert!(arguments.contains(&parameters[at].0), "{} is not scheduled in its own stream", names[0]);
        }
    }
}

fn each_constant_has_the_value_in_the_header(vendor: &Vendor) {
    let names: &[_] = match vendor.api {
        Api::Hip => &[
            ("SUCCESS", "hipSuccess"),
            ("INVALID_VALUE", "hipErrorInvalidValue"),
            ("OUT_OF_MEMORY", "hipErrorOutOfMemory"),
            ("NOT_READY", "hipErrorNotReady"),
            ("CAPTURE_UNMATCHED", "hipErrorStreamCaptureUnmatched"),
            ("CAPTURE_WRONG_THREAD", "hipErrorStreamCaptureWrongThread"),
        ],
        _ => &[("SUCCESS", "ACL_SUCCESS")],
    };
    header!(vendor).assert_constants(vendor.driver, names);
}

#[test]
fn sizes_and_places_lie_in_hips_structures_where_the_hooks_look() {
    let claims = [
        "offsetof(hipPitchedPtr, ptr) == 0 && offsetof(hipPitchedPtr, pitch) == 8",
        "offsetof(hipMemPoolProps, location) == 8 && offsetof(hipMemAllocationProp, location) == 8",
        "offsetof(hipMemLocation, id) == 4 && hipMemLocationTypeDevice == 1",
        "offsetof(hipMemAllocNodeParams, poolProps) == 0 && offsetof(hipGraphNodeParams, type) == 0",
        "offsetof(hipChannelFormatDesc, f) == 16 && hipChannelFormatKindFloat == 2",
        "sizeof(HIP_ARRAY_DESCRIPTOR) == 24 && offsetof(HIP_ARRAY_DESCRIPTOR, NumChannels) == 20",
        "sizeof(HIP_ARRAY3D_DESCRIPTOR) == 40 && offsetof(HIP_ARRAY3D_DESCRIPTOR, Flags) == 32",
        "hipArrayLayered == 1 && hipArrayCubemap == 4 && hipMemAttachGlobal == 1 && hipMemAttachHost == 2",
    ];
    header!(HIP).assert_all(claims.map(|claim| (claim.into(), claim.into())));
}

#[test]
fn streams_lie_in_hips_structures_where_the_hooks_look() {
    let header = header!(HIP);
    let shared = include_str!("../../../shim/src/streams/driver.rs");
    header.assert_constants(shared, &[("PER_THREAD", "hipStreamPerThread")]);
    let calls = include_str!("../../../shim/src/hip/calls.rs");
    let structures = [
        ("LAUNCH", "hipLaunchParams", "stream"),
        ("MODULE_LAUNCH", "hipFunctionLaunchParams", "hStream"),
        ("CONFIG", "hipLaunchConfig_t", "stream"),
        ("CONFIG", "HIP_LAUNCH_CONFIG", "hStream"),
        ("UPLOAD", "hipGraphInstantiateParams", "uploadStream"),
    ];
    let (_, flags) = calls.split_once("layout: UPLOAD, flags_at: ").expect("the place of the flags");
    let (at, flag) = flags.split_once(" }").and_then(|it| it.0.split_once(", uploads: ")).expect("the flag");
    let claim = format!(
        "offsetof(hipGraphInstantiateParams, flags) == {at} && hipGraphInstantiateFlagUpload == {flag}"
    );
    header.assert_all([("the flag for an upload".into(), claim)]);
    header.assert_all(structures.map(|(ours, theirs, field)| {
        let line = calls.lines().find(|line| line.contains(&format!("const {ours}: Layout"))).expect(ours);
        let numbers: Vec<usize> = line.split([' ', ',']).filter_map(|word| word.parse().ok()).collect();
        let claim =
            format!("sizeof({theirs}) == {} && offsetof({theirs}, {field}) == {}", numbers[0], numbers[1]);
        (format!("{ours} is not {theirs}"), claim)
    }));
}

fn nothing_that_submits_or_waits_lacks_a_hook(vendor: &Vendor) {
    let declared = header!(vendor).prototypes;
    for Row { names, .. } in vendor.hooks() {
        let twin = Some(format!("{}_spt", names[0])).filter(|twin| declared.contains_key(twin));
        assert_eq!(names.get(1), twin.as_ref(), "the per-thread form of {}", names[0]);
    }
    let needed: Vec<_> = declared.keys().filter(|name| vendor.submits_work(name) || waits(name)).collect();
    assert!(needed.len() > 40, "the header was not understood: {needed:?}");
    let hooked = vendor.hooked();
    let missing: Vec<_> = needed.into_iter().filter(|name| !hooked.contains(name)).collect();
    assert!(missing.is_empty(), "no hook for {missing:?}");
}
