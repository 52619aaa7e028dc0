//! The fence against NVIDIA's headers: no function may reach memory that is away.

use std::collections::BTreeSet;
use std::{env, fs};

use xsched_tests::headers::{Header, PassedOver, Prototype, Row, rows};
use xsched_tests::skip;

const HOOKS: &str = include_str!("../../../../shim/src/cuda/hooks.rs");
const FENCED: &str = include_str!("../../../../shim/src/cuda/fenced.rs");

/// The functions that share one hook, which takes six words.
fn fenced() -> Vec<Row> {
    let table = FENCED.split_once("\nfenced! {").expect("a table").1.lines();
    let names = table.filter(|line| line.trim_start().starts_with("cu")).flat_map(str::split_whitespace);
    names
        .map(|name| Row {
            arguments: vec![],
            names: vec![name.into()],
            parameters: vec![],
            answer: "Status".into(),
        })
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The types of device pointers and allocation handles, and all that contain one.
fn types_with_memory() -> BTreeSet<String> {
    // The later ones have their pointers as `void *`.
    const FIRST: &str = "CUdeviceptr_v1 CUdeviceptr_v2 CUmemGenericAllocationHandle_v1 CUtensorMap CUaccessPolicyWindow
        CUDA_KERNEL_NODE_PARAMS_v1 CUDA_KERNEL_NODE_PARAMS_v2 CUDA_KERNEL_NODE_PARAMS_v3 CUmemDecompressParams";
    let source = fs::read_to_string(env::var("XSCHED_TEST_CUDA_INCLUDE").unwrap() + "/cuda.h").unwrap();
    let code: String = source.split("/*").map(|part| part.split_once("*/").map_or(part, |it| it.1)).collect();
    let definition = |text: &'_ str| {
        let mut depth = 0;
        let end = text.find(|letter| {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            letter == ';' && depth == 0
        })?;
        let all: Vec<_> = words(&text[..end]).map(String::from).collect();
        // A function's type ends in its parameters.
        Some((all.last().filter(|_| !text[..end].ends_with(')'))?.clone(), all))
    };
    let definitions: Vec<_> = code.split("typedef ").skip(1).filter_map(definition).collect();
    let mut types: BTreeSet<_> = words(FIRST).map(String::from).collect();
    while let Some((name, _)) = definitions
        .iter()
        .find(|(name, all)| !types.contains(name) && all.iter().any(|it| types.contains(it)))
    {
        types.insert(name.clone());
    }
    types
}

const PASSED_OVER: PassedOver = &[
    (
        "they only hand back an address that the driver was given, or has mapped",
        "cuGraphBatchMemOpNodeGetParams cuGraphKernelNodeGetAttribute cuGraphKernelNodeGetParams
         cuGraphKernelNodeGetParams_v2 cuGraphMemAllocNodeGetParams cuGraphMemFreeNodeGetParams cuGraphMemcpyNodeGetParams
         cuGraphMemsetNodeGetParams cuGraphNodeGetParams cuGraphicsResourceGetMappedPointer
         cuGraphicsResourceGetMappedPointer_v2 cuMemHostGetDevicePointer cuMemHostGetDevicePointer_v2 cuStreamGetAttribute
         cuSurfObjectGetResourceDesc cuTexObjectGetResourceDesc cuTexRefGetAddress cuTexRefGetAddress_v2",
    ),
    ("their pointers are to a mapping that the driver makes for a checkpoint", "cuCheckpointProcessCheckpoint cuCheckpointProcessRestore"),
    ("it gives out addresses, and ours stay reserved while their memory is away", "cuMemAddressReserve"),
    ("it makes a handle that has no memory, and is none of ours", "cuMulticastCreate"),
    ("their addresses have 32 bits, as no mapping's has", "cuMemAlloc cuMemAllocPitch cuMemGetAddressRange"),
];

#[test]
fn each_function_with_a_device_pointer_or_an_allocation_handle_is_hooked_or_passed_over_for_a_reason() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let types = types_with_memory();
    for nested in ["CUDA_MEMCPY3D", "CUarrayMapInfo", "CUDA_RESOURCE_DESC", "CUgraphNodeParams"] {
        assert!(types.contains(nested), "the header was not understood: {types:?}");
    }
    let has_memory = |name: &str, it: &Prototype| {
        name.starts_with("cu")
            && it.parameters.iter().flat_map(|it| words(it)).any(|word| types.contains(word))
    };
    header.assert_hooked(
        ("have a device pointer or an allocation handle", 200),
        has_memory,
        &all_hooks(),
        PASSED_OVER,
    );
}

fn all_hooks() -> Vec<Row> {
    rows(HOOKS, "hooks").into_iter().chain(fenced()).collect()
}

#[test]
fn the_functions_that_share_a_hook_have_their_arguments_in_its_registers() {
    let Some(header) = Header::of_cuda() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let mut claims = Vec::new();
    for name in fenced().iter().map(|row| &row.names[0]) {
        let Prototype { answer, parameters } = header.prototype(name);
        assert!(parameters.len() <= 6 && answer == "CUresult", "{name}");
        assert!(
            !["_ptsz", "_ptds"].iter().any(|twin| header.prototypes.contains_key(&format!("{name}{twin}"))),
            "{name}"
        );
        claims.extend(parameters.iter().map(|kind| {
            let claim =
                "sizeof(T) <= 8 && (IS_POINTER(T) || IS_INTEGER(T, sizeof(T)) || IS(T, CUmemLocation))";
            (format!("{name}: {kind}"), format!("({{ typedef typeof({kind}) T; {claim}; }})"))
        }));
    }
    header.assert_all(claims);
}

/// `exit` runs these.
#[test]
fn nothing_that_frees_unloads_or_destroys_waits_at_the_fence() {
    let ends = |text: &str| {
        let name = words(text).next().unwrap_or_default();
        let parts = [
            "Free",
            "Unload",
            "Destroy",
            "Release",
            "Close",
            "Unmap",
            "Unbind",
            "Unregister",
            "Detach",
            "Reset",
        ];
        name != "cuGraphAddMemFreeNode" && parts.iter().any(|part| name.contains(part))
    };
    let table = HOOKS.split_once("guarded by guards;").expect("a table").1.split(';');
    let ending: Vec<_> = table.filter(|row| row.split_once("fn ").is_some_and(|it| ends(it.1))).collect();
    assert!(ending.len() > 20, "the table was not understood: {ending:?}");
    assert_eq!(ending.iter().find(|row| !row.contains("#[unfenced]")), None);
    assert_eq!(fenced().iter().map(|row| &row.names[0]).find(|name| ends(name)), None);
}
