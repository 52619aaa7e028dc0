//! The table of hooks against NVIDIA's `cuda.h`.

use std::collections::BTreeSet;
use std::env;

use xsched_tests::headers::{Header, Row, rows};
use xsched_tests::skip;

use crate::lookups::submits_work;

const HOOKS: &str = include_str!("../../../shim/src/cuda/hooks.rs");
const DRIVER: &str = include_str!("../../../shim/src/cuda/driver.rs");
/// With this the header declares every version and form of a function under its exported name.
const PRELUDE: &str = "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n";

const TYPES: [(&str, &str); 5] = [
    ("Device", "IS(T, CUdevice)"),
    ("DevicePointer", "IS(T, CUdeviceptr)"),
    ("Stream", "IS(T, CUstream)"),
    ("Location", "IS(T, CUmemLocation) && sizeof(T) == 8"),
    ("Handle", "IS_POINTER(T) && !IS(T, CUstream)"),
];

fn header() -> Option<Header> {
    env::var("XSCHED_TEST_CUDA_INCLUDE").ok().map(|include| Header::read(PRELUDE, &include))
}

#[test]
fn each_hook_has_the_signature_in_the_header() {
    let Some(header) = header() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
    let hooks = rows(HOOKS, "hooks");
    header.assert_signatures(&hooks, &TYPES);
    header.assert_signatures(&rows(DRIVER, "driver"), &TYPES);
    for Row { arguments, names, parameters, .. } in hooks.iter().filter(|row| submits_work(&row.names[0])) {
        if let Some((stream, _)) = parameters.iter().find(|(_, kind)| kind == "Stream") {
            assert!(arguments.contains(stream), "{} is not scheduled in its own stream", names[0]);
        }
    }
}

#[test]
fn nothing_that_submits_work_lacks_a_hook_in_either_form() {
    let Some(header) = header() else { skip!("XSCHED_TEST_CUDA_INCLUDE is not set") };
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
