//! XSched's variables that have no effect here. Each says so, unless it asks for what happens anyway.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::values::switch;

/// Those of `XSCHED_<N>_LIB` that name a library that xsched never loads.
const LIBRARIES: &[&str] = &[
    "CUPTI",
    "HIP_COMGR",
    "ACL_OP_COMPILER",
    "ACL_CBLAS",
    "ACL_NNOP_BASE",
    "ACL_OP_API",
    "CUDLA",
    "CUDART",
    "VPI",
    "COREX",
    "COREX_RT",
];

fn reason(name: &str) -> Option<&'static str> {
    Some(match name.strip_prefix("XSCHED_")? {
        "SCHEDULER_SUSPEND_SYNC_HWQ" | "SCHEDULER_SUSPEND_WAIT_ALL" | "SCHEDULER_SUSPEND_WAIT_IDLE" => {
            "a hold begins at once, and the scheduler itself waits for what it cannot interrupt"
        }
        "CUDA_SINGLE_STREAM_PER_PROCESS" => "the streams of a process are held together anyway",
        "LEVELZERO_SLICE_CNT" => "command lists are executed whole",
        "CUDA_LV3_IMPL" => "level 3 always uses the GPU's time slices, the same as with TSG",
        "AUTO_XQUEUE" => "every stream and queue is scheduled. XSCHED_DISABLE=1 turns that off",
        other if LIBRARIES.contains(&other.strip_suffix("_LIB")?) => {
            "xsched uses the library that the program loads"
        }
        _ => return None,
    })
}

pub fn is_known(name: &str) -> bool {
    let vendor = name.strip_prefix("XSCHED_").and_then(|rest| rest.strip_suffix("_LIB"));
    reason(name).is_some() || matches!(vendor, Some("CUDA" | "OPENCL" | "LEVELZERO" | "HIP" | "ASCEND"))
}

pub fn remark(name: &str, value: &OsStr) -> Option<String> {
    let value = OsStr::from_bytes(value.as_bytes().trim_ascii());
    let is_in_vain = match name {
        "XSCHED_CUDA_LV3_IMPL" => !value.eq_ignore_ascii_case("TSG"),
        "XSCHED_AUTO_XQUEUE" => switch(value) == Ok(false),
        _ => switch(value) != Ok(false),
    };
    let reason = reason(name).filter(|_| is_in_vain && !value.is_empty())?;
    Some(format!(
        "{name}={} has no effect: {reason}.",
        value.to_string_lossy().chars().take(200).collect::<String>()
    ))
}
