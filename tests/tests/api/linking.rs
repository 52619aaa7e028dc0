//! The ways in which the library gets into a program.

use std::fs;

use xsched_tests::{Program, library};

use crate::bench::Device::{Cuda, OpenCl};
use crate::bench::{Bench, ours};
use crate::needs;

const NEEDS_HOOKS: &str = "a_plain_launch_on_a_suspended_queue_returns_and_is_held";
const ASKS: &str = "says_whether_it_is_preloaded";

#[track_caller]
fn assert_has_hooks(bench: &Bench, program: &Program) {
    assert_eq!(program.clone().arg(ASKS).run().assert_clean().stdout, "1\n");
    bench.assert_passes(&program.clone().arg(NEEDS_HOOKS));
}

#[test]
fn a_library_that_is_linked_after_the_driver_has_no_hooks() {
    for device in [Cuda, OpenCl] {
        needs!(device);
        let bench = Bench::new(device);
        assert_eq!(bench.scenario(ASKS).unloaded().run().assert_clean().stdout, "0\n");
    }
}

#[test]
fn a_library_that_is_linked_before_the_driver_is_as_good_as_a_preload() {
    for device in [Cuda, OpenCl] {
        needs!(device);
        let bench = Bench::new(device);
        let path = bench.link("ahead", &[bench.object(), ours(), bench.driver()]);
        assert_has_hooks(&bench, &bench.program(&path, None));
    }
}

#[test]
fn a_preloaded_copy_takes_the_place_of_the_linked_library() {
    for device in [Cuda, OpenCl] {
        needs!(device);
        let bench = Bench::new(device);
        let copy = bench.domain.scratch().join("another-name.so");
        fs::copy(library(), &copy).expect("the scratch folder is writable");
        let path = bench.link("both", &[bench.object(), bench.driver(), ours()]);
        assert_has_hooks(&bench, &bench.program(&path, Some(&copy)));
    }
}

#[test]
fn the_preload_gives_the_api_to_a_plugin_that_does_not_link_it() {
    let bench = Bench::new(Cuda);
    let host = "#include <dlfcn.h>
        int main(int argc, char **argv) {
            int (*plugin)(int, char **) = dlsym(dlopen(\"./plugin.so\", RTLD_NOW), \"main\");
            return plugin(argc, argv);
        }";
    let host = xsched_tests::compile_c(bench.domain.scratch(), "host", host, &["-ldl"]);
    bench.link("plugin.so", &[vec!["-shared".into()], bench.object(), bench.driver()]);
    assert_has_hooks(&bench, &bench.program(&host, Some(&library())).current_dir(bench.domain.scratch()));
}
