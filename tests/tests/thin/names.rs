//! Whatever names and copies of the library a process links, preloads or opens, one instance does the work.

use xsched_tests::opencl::{C, LINK_TO_LOADER, on_pocl};
use xsched_tests::{Program, compile_c, library};

use crate::cuda::client;
use crate::{Installed, standin_kernel, text};

#[test]
fn each_of_xscheds_shims_may_be_preloaded_also_beside_another_copy() {
    let installed = Installed::new();
    let domain = &installed.domain;
    let shim = |platform| installed.lib.join(format!("libshim{platform}.so"));
    let all = ["cuda", "opencl", "levelzero", "hip", "ascend"].map(shim).to_vec();
    let client = domain.adopt(client(&installed)).env("LD_LIBRARY_PATH", installed.standin_folder());
    let client = client.arg("run kernel route=nested steps=2 micros=10");
    let programs = [on_pocl(C::Echo.linked(domain)), on_pocl(C::Echo.opening(domain, "libOpenCL.so.1"))];
    for preloads in [all, vec![library(), shim("opencl")], vec![shim("cuda"), library()]] {
        for echo in &programs {
            installed.assert_commands(&echo.clone().preloads(&preloads), 2);
        }
        let client = client.clone().preloads(preloads.into_iter().chain([standin_kernel()]));
        assert_eq!(installed.assert_commands(&client, 2), 3);
    }
}

#[test]
fn a_program_that_links_several_names_needs_one_library_which_a_preload_supplies() {
    let installed = Installed::new();
    let lib = text(&installed.lib);
    let names = ["-Wl,--no-as-needed", "-L", lib, "-lpreempt", "-lhalopencl", "-lshimopencl", LINK_TO_LOADER];
    let echo = Program::new(C::Echo.compile(&installed.domain, "linked", &names));
    let echo = installed.domain.adopt(on_pocl(echo));
    installed.assert_commands(&echo, 2);
    installed.assert_commands(&echo.unloaded().env("LD_LIBRARY_PATH", lib), 2);
}

#[test]
fn a_program_that_was_linked_against_xsched_itself_runs() {
    let installed = Installed::new();
    let scratch = installed.domain.scratch();
    let original = compile_c(scratch, "original.so", "", &["-Wl,-soname,libshimopencl.so"]);
    let flags = ["-Wl,--no-as-needed", text(&original), LINK_TO_LOADER];
    let echo = Program::new(C::Echo.compile(&installed.domain, "linked", &flags));
    let echo = installed.domain.adopt(on_pocl(echo)).env("LD_LIBRARY_PATH", &installed.lib);
    installed.assert_commands(&echo, 2);
    installed.assert_commands(&echo.unloaded(), 2);
}

/// Opens the libraries given. Sets the priority through each in turn, and reads it back through the last.
const OPENER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    void *opened[argc];
    int priority, is_in_front;
    for (int i = 1; i < argc; i++)
        if (!(opened[i] = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL)))
            return puts(dlerror()), 1;
    for (int i = 1; i < argc; i++) {
        ((int (*)(int))dlsym(opened[i], "XSetProcessPriority"))(i);
        ((int (*)(int *))dlsym(opened[argc - 1], "XGetProcessPriority"))(&priority);
        printf("%d ", priority);
    }
    ((int (*)(int *))dlsym(opened[1], "XIsPreloaded"))(&is_in_front);
    printf("in front: %d", is_in_front);
    return 0;
}
"#;

#[test]
fn every_name_that_is_opened_leads_to_the_same_api() {
    let installed = Installed::new();
    let opener = installed.domain.program(compile_c(installed.domain.scratch(), "opener", OPENER, &["-ldl"]));
    // Cargo's own library path has a copy too.
    let opener = opener.env("LD_LIBRARY_PATH", "");
    let names = ["libpreempt.so", "libhalcuda.so"].map(|name| installed.lib.join(name));
    let thin = installed.thin.join("libOpenCL.so.1");
    for (program, expected) in [
        (opener.unloaded().args(&names), "1 2 in front: 0"),
        (opener.clone().args(&names).arg(library()), "1 2 3 in front: 1"),
        (opener.unloaded().arg(library()).arg(&thin), "1 2 in front: 1"),
        (opener.unloaded().arg(&thin).args(&names), "1 2 3 in front: 1"),
    ] {
        assert_eq!(program.run().assert_clean().stdout, expected, "{program}");
    }
}
