//! Other libraries that replace functions: allocators and profilers.

use std::path::PathBuf;

use xsched_tests::opencl::{C, LINK_TO_LOADER, on_pocl, start_echo};
use xsched_tests::{Domain, compile_c, library};

use crate::loaders::assert_two_commands;

fn both_orders(other: impl Into<PathBuf>) -> [[PathBuf; 2]; 2] {
    let other = other.into();
    [[other.clone(), library()], [library(), other]]
}

#[test]
fn other_allocators_may_be_linked_or_preloaded() {
    let domain = Domain::new();
    let opening = C::Echo.opening(&domain, "libOpenCL.so.1");
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let flags = ["-Wl,--no-as-needed", &format!("-l:{allocator}"), LINK_TO_LOADER];
        assert_two_commands(&domain, &on_pocl(domain.program(C::Echo.compile(&domain, "echo", &flags))));
        for preloads in both_orders(allocator) {
            assert_two_commands(&domain, &opening.clone().preloads(preloads));
        }
    }
}

#[test]
fn a_profiler_and_the_library_both_see_each_launch_once() {
    let domain = Domain::new();
    let (linked, opening) = (C::Commands.linked(&domain), C::Commands.opening(&domain, "libOpenCL.so.1"));
    let alone = domain.assert_scheduled(linked.clone().arg("in-order").run().pid).commands;
    for (flags, program, traced) in [
        (&[][..], &linked, 1),
        (&[], &opening, 0),
        (&["-DWRAP_DLSYM"], &linked, 1),
        (&["-DWRAP_DLSYM"], &opening, 1),
        (&["-DWRAP_DLSYM", "-DBY_VERSION"], &linked, 1),
        (&["-DWRAP_DLSYM", "-DBY_VERSION"], &opening, 1),
    ] {
        let tracer = compile_c(domain.scratch(), "tracer.so", include_str!("../../c/tracer.c"), flags);
        for preloads in both_orders(&tracer) {
            let outcome = program.clone().arg("in-order").preloads(preloads).run_same_as_unloaded();
            assert_eq!(outcome.assert_clean().stdout.matches("traced a launch").count(), traced, "{outcome}");
            assert_eq!(domain.assert_scheduled(outcome.pid).commands, alone, "{flags:?}: {outcome}");
        }
    }
}

#[test]
fn the_environment_is_not_read_for_each_command() {
    let domain = Domain::new();
    let spy = compile_c(domain.scratch(), "getenv.so", include_str!("../../c/getenv.c"), &["-ldl"]);
    let program = C::Echo.linked(&domain).preloads([spy, library()]);
    let [few, many] = [0, 200].map(|requests| {
        let mut echo = start_echo(&program);
        (0..requests).for_each(|_| assert_eq!(echo.ask("again"), "ok"));
        echo.finish().assert_clean().stderr.clone()
    });
    assert!(few.contains("getenv XSCHED_PRIORITY"), "{few}");
    assert_eq!(few, many);
}
