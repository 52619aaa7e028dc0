//! However the library and the OpenCL loader get into a program, each command is scheduled once.

use std::fs;
use std::os::unix::fs::symlink;

use xsched_tests::opencl::{C, LINK_TO_LOADER, on_pocl, on_rusticl};
use xsched_tests::{Domain, Program, library};

use crate::{lookups, open};

/// `program` makes one round trip, which is two commands.
#[track_caller]
pub fn assert_two_commands(domain: &Domain, program: &Program) {
    let outcome = program.run();
    assert!(outcome.assert_clean().stdout.starts_with("ok\n"), "{outcome}");
    assert_eq!(domain.assert_scheduled(outcome.pid).commands, 2, "{outcome}");
}

#[test]
fn the_loader_may_be_linked_or_opened_over_either_driver() {
    let domain = Domain::new();
    for echo in [C::Echo.linked(&domain), C::Echo.opening(&domain, "libOpenCL.so.1")] {
        assert_two_commands(&domain, &echo);
        assert_two_commands(&domain, &on_rusticl(echo));
    }
}

#[test]
fn a_local_extension_may_bring_the_loader() {
    let domain = Domain::new();
    let extension = C::Echo.compile(&domain, "extension.so", &["-Dmain=entry", LINK_TO_LOADER]);
    assert_two_commands(&domain, &on_pocl(lookups(&domain)).arg(open(&extension)).arg("call:entry"));
}

/// A copy of the loader, named as Python wheels name theirs.
fn private_loader(domain: &Domain) -> String {
    let found = Program::new("cc").arg("-print-file-name=libOpenCL.so.1").run();
    let copy = domain.scratch().join("libOpenCL-0123abcd.so.1.0.0");
    fs::copy(found.assert_success().stdout.trim_end(), &copy).unwrap();
    copy.display().to_string()
}

#[test]
fn a_private_copy_of_the_loader_works() {
    let domain = Domain::new();
    assert_two_commands(&domain, &C::Echo.opening(&domain, &private_loader(&domain)));
}

#[test]
fn loaders_may_be_closed_opened_again_and_used_side_by_side() {
    let domain = Domain::new();
    let linked = C::Echo.compile(&domain, "linked.so", &["-Dmain=entry", LINK_TO_LOADER]);
    let loader = format!("-DLOADER={:?}", private_loader(&domain));
    let private = C::Echo.compile(&domain, "private.so", &["-Dmain=entry", &loader]);
    let steps =
        [&linked, &linked, &private, &linked].map(|file| [open(file), "call:entry".into(), "close".into()]);
    let outcome = on_pocl(lookups(&domain)).args(steps.concat()).run_same_as_unloaded();
    assert_eq!(domain.assert_scheduled(outcome.assert_clean().pid).commands, 4 * 2);
}

#[test]
fn the_library_may_be_copied_renamed_linked_to_or_listed_twice() {
    let domain = Domain::new();
    let [copy, link] = ["copy.so", "link.so"].map(|name| domain.scratch().join(name));
    fs::copy(library(), &copy).unwrap();
    symlink(library(), &link).unwrap();
    for echo in [C::Echo.linked(&domain), C::Echo.opening(&domain, "libOpenCL.so.1")] {
        for preloads in [vec![&copy], vec![&link], vec![&link, &library()]] {
            assert_two_commands(&domain, &echo.clone().preloads(preloads));
        }
    }
}

#[test]
fn the_library_needs_only_the_public_c_library_and_exports_no_unwinder() {
    let flags = ["--wide", "--dynamic", "--version-info", "--dyn-syms"];
    let dump = Program::new("readelf").args(flags).arg(library()).run();
    let needed: Vec<_> =
        dump.assert_success().stdout.lines().filter(|line| line.contains("(NEEDED)")).collect();
    let runtime = ["[libc.so", "[libm.so", "[libdl.so", "[libpthread.so", "[librt.so", "[ld-linux"];
    let is_runtime = |line: &&str| runtime.iter().any(|name| line.contains(name));
    assert!(!needed.is_empty() && needed.iter().all(is_runtime), "{needed:#?}");
    for word in ["GLIBC_PRIVATE", "_Unwind_", " unw_", "register_frame"] {
        assert!(!dump.stdout.contains(word), "{word} in {dump}");
    }
}
