//! The hooks against Khronos's headers, which `scripts/fetch-vendors` downloads.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use xsched_tests::headers::{Header, rows};
use xsched_tests::skip;

const HOOKS: &str = include_str!("../../../shim/src/opencl/hooks.rs");
const DRIVER: &str = include_str!("../../../shim/src/opencl/driver.rs");
const VARIABLE: &str = "XSCHED_TEST_OPENCL_INCLUDE";

const DIRECT3D: &str = "it shares surfaces with Direct3D, which only Windows has";
/// The enqueues that have no hook, and why.
const PASSED_OVER: [(&str, &str); 8] = [
    ("clEnqueueAcquireD3D10ObjectsKHR", DIRECT3D),
    ("clEnqueueAcquireD3D11ObjectsKHR", DIRECT3D),
    ("clEnqueueAcquireDX9MediaSurfacesKHR", DIRECT3D),
    ("clEnqueueAcquireDX9ObjectsINTEL", DIRECT3D),
    ("clEnqueueReleaseD3D10ObjectsKHR", DIRECT3D),
    ("clEnqueueReleaseD3D11ObjectsKHR", DIRECT3D),
    ("clEnqueueReleaseDX9MediaSurfacesKHR", DIRECT3D),
    ("clEnqueueReleaseDX9ObjectsINTEL", DIRECT3D),
];

/// The functions in any header of the folder. They are read as text, since not all can be compiled here.
fn enqueues(include: &str) -> BTreeSet<String> {
    let files = fs::read_dir(Path::new(include).join("CL")).unwrap();
    let text: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let is_type = |word: &str| word.ends_with("_t") || word.ends_with("_fn");
    words.filter(|word| word.starts_with("clEnqueue") && !is_type(word)).map(String::from).collect()
}

#[test]
fn every_enqueue_is_hooked_or_passed_over_for_a_reason() {
    let Ok(include) = env::var(VARIABLE) else { skip!("{VARIABLE} is not set") };
    let names = rows(HOOKS, "hooks").into_iter().flat_map(|row| row.names);
    let hooked: BTreeSet<_> = names.filter(|name| name.starts_with("clEnqueue")).collect();
    let declared = enqueues(&include);
    assert_eq!(Vec::from_iter(hooked.difference(&declared)), [""; 0], "hooks that no header has");
    assert_eq!(Vec::from_iter(declared.difference(&hooked)), PASSED_OVER.map(|(name, _)| name));
}

#[test]
fn each_function_has_the_signature_in_the_headers() {
    let Ok(include) = env::var(VARIABLE) else { skip!("{VARIABLE} is not set") };
    let mut header = Header::read(
        "#define CL_TARGET_OPENCL_VERSION 300\n#define CL_ENABLE_BETA_EXTENSIONS\n\
         #include <CL/opencl.h>\n#include <CL/cl_egl.h>\n",
        &include,
    );
    // The enqueues that share VA-API's surfaces need none of its types.
    let video = fs::read_to_string(Path::new(&include).join("CL/cl_va_api_media_sharing_intel.h")).unwrap();
    header.add_prototypes(&video.replace("#include <va/va.h>", ""));
    header.prototypes.values_mut().for_each(|found| found.answer = found.answer.replace("extern", ""));
    let mut rows: Vec<_> =
        [(HOOKS, "hooks"), (DRIVER, "driver")].iter().flat_map(|(text, table)| rows(text, table)).collect();
    // The parser of headers does not follow a parameter that is a function.
    let takes_function = [
        "clCreateContext",
        "clCreateContextFromType",
        "clEnqueueNativeKernel",
        "clEnqueueSVMFree",
        "clSetContextDestructorCallback",
        "clSetEventCallback",
        "clSetMemObjectDestructorCallback",
    ];
    rows.retain(|row| !takes_function.contains(&row.names[0].as_str()));
    let types = [
        ("Address", "IS_POINTER(T)"),
        ("Nothing", "IS(T, void)"),
        ("*const ImageFormat", "IS(T, const cl_image_format *)"),
        ("*const ImageDesc", "IS(T, const cl_image_desc *)"),
    ];
    header.assert_signatures(&rows, &types);

    // Numbers and handles all look alike in Rust, so those that a hook acts on are checked by name.
    let meant = [
        ("queue", "cl_command_queue"),
        ("blocking", "cl_bool"),
        ("list", "constcl_event*"),
        ("event", "cl_event*"),
    ];
    let enqueues = rows.iter().filter(|row| row.names[0].starts_with("clEnqueue"));
    for (row, name) in enqueues.flat_map(|row| row.names.iter().map(move |name| (row, name))) {
        for ((parameter, _), theirs) in row.parameters.iter().zip(&header.prototype(name).parameters) {
            let theirs = theirs.replace(' ', "");
            let is_it = |(ours, wanted): &(&str, &str)| (ours == parameter) == (*wanted == theirs);
            assert!(meant.iter().all(is_it), "{name}: {parameter} is {theirs}");
        }
    }
}
