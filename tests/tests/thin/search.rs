//! Which library is the real one: the search, and `XSCHED_<N>_LIB`.

use std::fs;
use std::path::Path;

use xsched_tests::opencl::{C, on_pocl};
use xsched_tests::{Program, compile_c, library, skip};

use crate::cuda::client;
use crate::opencl::system_loader;
use crate::{Installed, folder_with, standin, text};

const JOB: &str = "run kernel route=nested steps=2 micros=10";

#[test]
fn the_search_passes_over_all_that_is_no_driver() {
    let installed = Installed::new();
    let domain = &installed.domain;
    let other = Installed::new();
    let shim = folder_with(domain, "shim", "libcuda.so.1", &library());
    let junk = folder_with(domain, "junk", "libcuda.so.1", Path::new("/etc/passwd"));
    let unrelated = folder_with(domain, "unrelated", "libcuda.so.1", &system_loader());
    let folders = [&installed.thin, &other.thin, &shim, &junk, &unrelated, &installed.standin_folder()];
    installed.assert_commands(&installed.thinly(client(&installed), &folders.map(|it| &**it)).arg(JOB), 2);
}

#[test]
fn the_named_file_is_used_whatever_it_is_called() {
    let installed = Installed::new();
    let client = installed.thinly(client(&installed), &[]).env("XSCHED_CUDA_LIB", standin()).arg(JOB);
    let loader = installed.domain.scratch().join("my loader");
    fs::copy(system_loader(), &loader).unwrap();
    let echo = installed.thinly(on_pocl(C::Echo.opening(&installed.domain, "libOpenCL.so.1")), &[]);
    let echo = echo.current_dir(installed.domain.scratch()).env("XSCHED_OPENCL_LIB", "my loader");
    for preloads in [vec![], vec![library()]] {
        installed.assert_commands(&client.clone().preloads(&preloads), 2);
        installed.assert_commands(&echo.clone().preloads(&preloads), 2);
    }
    let told = echo.env("XSCHED_LOG", "info").run();
    assert!(told.stderr.contains(text(&loader)), "{told}");
}

#[test]
fn cudas_variable_may_name_the_opencl_loader_as_in_xsched() {
    let installed = Installed::new();
    let folder = folder_with(&installed.domain, "chosen", "libOpenCL.so.1", &system_loader());
    let echo = installed.thinly(on_pocl(C::Echo.linked(&installed.domain)), &[]);
    let told = echo.env("XSCHED_CUDA_LIB", folder.join("libOpenCL.so.1")).env("XSCHED_LOG", "info").run();
    assert!(told.assert_success().stderr.contains(text(&folder)), "{told}");
}

#[test]
fn a_named_file_that_is_no_driver_gets_one_warning_and_the_search_goes_on() {
    let installed = Installed::new();
    let client = installed.thinly(client(&installed), &[&installed.standin_folder()]).arg(JOB);
    for (file, cause) in [
        ("/no/such/libcuda.so".into(), "no such file"),
        (installed.thin.join("libcuda.so"), "xsched's own"),
        (installed.lib.join("libshimcuda.so"), "xsched's own"),
        (system_loader(), "cuInit"),
        ("/etc/passwd".into(), "ELF"),
    ] {
        let outcome = client.clone().env("XSCHED_CUDA_LIB", &file).run();
        outcome.assert_one_warning(&["XSCHED_CUDA_LIB", text(&file), cause]);
        assert_eq!(installed.domain.assert_scheduled(outcome.pid).commands, 2);
    }
}

#[test]
fn a_named_file_that_is_loaded_but_is_no_driver_leaves_the_program_scheduled() {
    let installed = Installed::new();
    let domain = &installed.domain;
    let other = compile_c(domain.scratch(), "other.so", "int other;", &[]);
    let preloaded = C::Echo.linked(domain).preloads([library(), other.clone()]);
    for echo in [preloaded, installed.thinly(C::Echo.linked(domain), &[])] {
        let outcome = on_pocl(echo).env("XSCHED_OPENCL_LIB", &other).run();
        outcome.assert_one_warning(&["ignoring XSCHED_OPENCL_LIB"]);
        domain.assert_scheduled(outcome.pid);
    }
}

#[test]
fn under_the_preload_the_variable_points_out_a_driver_but_replaces_none() {
    let installed = Installed::new();
    let domain = &installed.domain;
    let loader = domain.scratch().join("renamed.so");
    fs::copy(system_loader(), &loader).unwrap();
    let named = |echo| on_pocl(echo).env("XSCHED_OPENCL_LIB", &loader);
    installed.assert_commands(&named(C::Echo.opening(domain, text(&loader))), 2);
    let outcome = named(C::Echo.linked(domain)).run();
    outcome.assert_one_warning(&["XSCHED_OPENCL_LIB", "has loaded another"]);
    domain.assert_scheduled(outcome.pid);
}

#[test]
fn without_a_driver_there_is_no_device() {
    let installed = Installed::new();
    let client = client(&installed).arg("devices");
    if !client.run().stderr.contains("libcuda.so.1") {
        skip!("a CUDA driver is installed");
    }
    for preloads in [vec![], vec![library()]] {
        let outcome = installed.thinly(client.clone(), &[]).preloads(preloads).run();
        assert!(outcome.stderr.contains("returned 100") && outcome.status.code().is_some(), "{outcome}");
        assert!(matches!(outcome.warnings()[..], [line] if line.contains("XSCHED_CUDA_LIB")), "{outcome}");
    }
    assert!(!installed.domain.path().exists());
}

/// In place of `libxsched.so`, since a machine that runs these tests has a loader.
const FINDS_NOTHING: &str = "int xsched_thin_attach(void) { return 0; }";

const PROBE: &str = r#"
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
int main(void) {
    cl_uint count = 7;
    cl_int error = 0, status = clGetPlatformIDs(0, NULL, &count);
    cl_context context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, &error);
    void *function = clGetExtensionFunctionAddressForPlatform(NULL, "clCreateCommandBufferKHR");
    printf("%d %u %d %d %d\n", status, count, error, !context, !function);
    return 0;
}
"#;

#[test]
fn without_a_loader_a_program_hears_what_a_loader_without_drivers_says() {
    let installed = Installed::new();
    let scratch = installed.domain.scratch();
    let probe = Program::new(compile_c(scratch, "probe", PROBE, &["-l:libOpenCL.so.1"]));
    let finds_nothing = compile_c(scratch, "nothing.so", FINDS_NOTHING, &["-Wl,-soname,libxsched.so"]);
    let thin = installed.thinly(probe.clone(), &[]).preloads([finds_nothing]).run();
    thin.assert_same_as(probe.env("OCL_ICD_VENDORS", installed.standin_folder()).run().assert_success());
}
