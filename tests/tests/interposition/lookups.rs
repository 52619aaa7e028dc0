//! `dlsym` answers as it does unloaded, but for the calls that we schedule.

use xsched_tests::{Domain, compile_c, library};

use crate::bench::Bench;
use crate::{layer, lookups, open, output_as_unloaded};

#[test]
fn the_library_is_what_answers_for_a_scheduled_call() {
    let domain = Domain::new();
    let outcome = lookups(&domain).args(["open:libOpenCL.so.1", "find:clEnqueueNDRangeKernel"]).run();
    assert_eq!(outcome.assert_clean().stdout, "clEnqueueNDRangeKernel: libxsched.so, no error\n");
}

#[test]
fn the_next_definition_is_the_one_after_the_caller() {
    let domain = Domain::new();
    let lookups = lookups(&domain);
    for name in ["layered", "cuLayered", "clLayered"] {
        let [first, second] = [1, 2].map(|digit| layer(&domain, &format!("{name}{digit}.so"), name, digit));
        for place in 0..=2 {
            let mut preloads = vec![first.clone(), second.clone()];
            preloads.insert(place, library());
            let program = lookups.clone().preloads(preloads).arg(format!("call:{name}"));
            assert_eq!(output_as_unloaded(&program), format!("{name}: 122\n"));
        }
    }
}

#[test]
fn a_local_plugin_finds_its_own_dependency_in_the_default_scope() {
    let domain = Domain::new();
    let lookups = lookups(&domain);
    for name in ["dependency", "cuDependency", "clDependency"] {
        let dependency = layer(&domain, &format!("{name}.so"), name, 7);
        let flags = [&format!("-DNAME={name:?}"), "-Wl,--no-as-needed", dependency.to_str().unwrap(), "-ldl"];
        let plugin = compile_c(domain.scratch(), "plugin.so", include_str!("../../c/plugin.c"), &flags);
        let program = lookups.clone().arg(open(&plugin)).arg("call:call_dependency");
        assert_eq!(output_as_unloaded(&program), "call_dependency: 7\n");
    }
}

#[test]
fn dlerror_tells_of_the_programs_own_last_lookup() {
    let domain = Domain::new();
    let program = lookups(&domain).args(["find:puts", "find:missing", "find:puts"]);
    let (good, bad) = ("puts: libc.so.6, no error\n", "missing: not found, an error that names it\n");
    assert_eq!(output_as_unloaded(&program), [good, bad, good].concat());
}

#[test]
fn first_calls_leave_errno_dlerror_and_a_pending_cancellation_alone() {
    let bench = Bench::new();
    let program = bench.program(&bench.compile("traces", include_str!("c/traces.c"), &["driver"]));
    bench.assert_commands(&program.run_same_as_unloaded(), 2);
}

#[test]
fn names_that_only_look_like_ours_load_no_driver() {
    let domain = Domain::new();
    let names =
        ["curl_easy_init", "cublasCreate_v2", "cudnnCreate", "clock_gettime", "close", "cu", "cl", ""];
    let program = lookups(&domain).args(names.map(|name| format!("find:{name}"))).arg("drivers");
    let output = output_as_unloaded(&program);
    assert!(output.contains("clock_gettime: libc.so.6") && !output.contains("loaded:"), "{output}");
}

#[test]
fn without_a_driver_its_calls_are_not_found() {
    let domain = Domain::new();
    let lookups = lookups(&domain);
    for name in ["clEnqueueNDRangeKernel", "clFinish", "cuLaunchKernel", "cuGetProcAddress_v2"] {
        let find = format!("find:{name}");
        let program = lookups.clone().args([&find, "next", &find, "open:libm.so.6", &find, "drivers"]);
        assert_eq!(
            output_as_unloaded(&program),
            format!("{name}: not found, an error that names it\n").repeat(3)
        );
    }
}

#[test]
fn a_call_that_the_driver_lacks_is_not_found() {
    let domain = Domain::new();
    let old_loader = layer(&domain, "libOpenCL.so.1", "clGetPlatformIDs", 0);
    let program = lookups(&domain).arg(open(&old_loader)).arg("find:clEnqueueSVMFree");
    assert_eq!(output_as_unloaded(&program), "clEnqueueSVMFree: not found, an error that names it\n");
}

#[test]
fn a_call_that_we_do_not_know_reaches_the_driver_untouched() {
    let domain = Domain::new();
    let new_loader = layer(&domain, "libOpenCL.so.1", "clEnqueueNovelty", 7);
    let program =
        lookups(&domain).arg(open(&new_loader)).args(["find:clEnqueueNovelty", "call:clEnqueueNovelty"]);
    assert_eq!(
        output_as_unloaded(&program),
        "clEnqueueNovelty: libOpenCL.so.1, no error\nclEnqueueNovelty: 7\n"
    );
}

#[test]
fn programs_that_use_no_device_leave_no_trace() {
    let domain = Domain::new();
    let script =
        "echo b a | tr ' ' '\\n' | sort; ls /proc/self/task /proc/self/fd | wc -l; (exit 3); echo $?; exit 7";
    let outcome = domain.program("sh").args(["-c", script]).run_same_as_unloaded();
    assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(7), ""), "{outcome}");
    assert!(!domain.path().exists() && !domain.report_file().exists());
}
